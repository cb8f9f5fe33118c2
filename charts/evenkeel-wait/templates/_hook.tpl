{{/* One release can have this chart more than once, with other targets. */}}
{{- define "evenkeel-wait.name" -}}
{{ .Release.Name | trunc 43 | trimSuffix "-" }}-webhook-wait-{{ toJson .Values.targets | sha256sum | trunc 6 }}
{{- end }}

{{/* Helm goes by weight and then by name, so the Job's RBAC needs a lower weight than the Job. */}}
{{- define "evenkeel-wait.annotations" -}}
helm.sh/hook: post-install,post-upgrade,post-rollback
helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
helm.sh/hook-weight: {{ quote . }}
{{- end }}
