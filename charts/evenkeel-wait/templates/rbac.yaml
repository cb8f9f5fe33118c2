{{- $account := include "evenkeel-wait.name" . }}
{{- $role := printf "evenkeel:%s:%s" .Release.Namespace $account }}
{{- $annotations := include "evenkeel-wait.annotations" (sub .Values.weight 1) | nindent 4 }}
{{- $namespaces := .Values.serviceNamespaces | default (list .Release.Namespace) | uniq }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ quote $account }}
  namespace: {{ .Release.Namespace | quote }}
  annotations: {{- $annotations }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ quote $role }}
  annotations: {{- $annotations }}
rules:
  {{- range .Values.targets }}
  {{- $target := splitn "/" 2 (tpl . $) }}
  {{- if and (has $target._0 (list "validating" "mutating")) $target._1 }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [{{ $target._0 }}webhookconfigurations]
    resourceNames: [{{ quote $target._1 }}]
    verbs: [get]
  {{- else if and (eq $target._0 "crd") (contains "." (toString $target._1)) }}
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [{{ quote $target._1 }}]
    verbs: [get]
  {{- $crd := splitn "." 2 $target._1 }}
  # A conversion is tested by reading an object.
  - apiGroups: [{{ quote $crd._1 }}]
    resources: [{{ quote $crd._0 }}]
    verbs: [get, list]
  {{- else }}
  {{- fail (printf "the target %q is not validating/NAME, mutating/NAME or crd/PLURAL.GROUP" .) }}
  {{- end }}
  {{- end }}
  {{- with .Values.dryRunRules }}
  # To find a namespace that the webhook takes, and to see the call of one that fails open.
  - {apiGroups: [""], resources: [namespaces], verbs: [list]}
  - {nonResourceURLs: [/metrics], verbs: [get]}
  {{- range . }}
  - {{ toJson . }}
  {{- end }}
  {{- end }}
{{- range $namespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ quote $role }}
  namespace: {{ quote . }}
  annotations: {{- $annotations }}
rules:
  - {apiGroups: [""], resources: [services], verbs: [list]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list]}
{{- end }}
{{- range prepend $namespaces "" }}
{{- $kind := empty . | ternary "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ quote $role }}
  {{- with . }}
  namespace: {{ quote . }}
  {{- end }}
  annotations: {{- $annotations }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ quote $role }}
subjects:
  - kind: ServiceAccount
    name: {{ quote $account }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
