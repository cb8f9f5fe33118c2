apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name | quote }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [list, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [namespaces, services]
    verbs: [list]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
  - nonResourceURLs: [/metrics]
    verbs: [get]
  {{- if .Values.auditEvery }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list]
  - apiGroups: [apps, batch]
    resources: [controllerrevisions, daemonsets, deployments, jobs, replicasets, statefulsets]
    verbs: [get]
  {{- end }}
  {{- range .Values.dryRunRules }}
  - {{ toJson . }}
  {{- end }}
---
# Events about cluster-scoped objects go in the default namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .Release.Name | quote }}
  namespace: default
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
{{- range list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ . }}Binding
metadata:
  name: {{ $.Release.Name | quote }}
  {{- if eq . "Role" }}
  namespace: default
  {{- end }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ . }}
  name: {{ $.Release.Name | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ $.Release.Name | quote }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
