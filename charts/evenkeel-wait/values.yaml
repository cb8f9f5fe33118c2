# An image whose entrypoint is the evenkeel binary. Required.
image: ""
imagePullSecrets: []

# Configurations or CRDs, such as validating/NAME, mutating/NAME or crd/NAME. Required. Each is a
# template, so "validating/{{ .Release.Name }}-admission" works. Of a parent chart it sees
# only .Release and .Values.global.
targets: []
# Where their Services are. The default is the release's namespace.
serviceNamespaces: []
# Keep it under Helm's own --timeout, so that the Job's log can say what it waited for.
timeout: 4m
# RBAC rules for dry runs, by which the API server itself calls a webhook, if it takes a made-up
# object. They last as long as the hook.
# RBAC cannot tell a dry run from a real write, so grant only what is harmless. For example:
#   - {apiGroups: [example.com], resources: [widgets], verbs: [create]}
dryRunRules: []

# Above that of any hook which writes the bundles, and below that of any which needs the webhooks.
weight: 100

# With none, it is the image's, or the one that OpenShift assigns.
runAsUser: null
podAnnotations: {}
nodeSelector: {}
tolerations: []
resources:
  requests:
    cpu: 20m
    memory: 64Mi
