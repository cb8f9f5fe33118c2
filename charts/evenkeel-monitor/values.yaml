# An image whose entrypoint is the evenkeel binary. Required.
image: ""
imagePullSecrets: []

# Configurations or CRDs to probe, such as validating/NAME. The default is all.
targets: []
interval: 10s
# How many rounds running must agree before a webhook counts as down, or as up again.
threshold: 3
# Also send a dry-run review to each webhook that declares no side effects.
review: false
# RBAC rules for dry runs, which test the API server's route even while nothing else calls a webhook.
# RBAC cannot tell a dry run from a real write, so grant only what is harmless. For example:
#   - {apiGroups: [example.com], resources: [widgets], verbs: [create, get, list]}
dryRunRules: []
# With a duration such as 1h, it also looks that often for pods that slipped past a webhook. That takes dry runs of
# pods, so the account may then create any pod in any namespace, and read workloads.
auditEvery: ""

# With none, it is the image's, or the one that OpenShift assigns.
runAsUser: null
# More environment variables, such as HTTPS_PROXY and NO_PROXY.
env: []
resources:
  requests:
    cpu: 20m
    memory: 64Mi

# A PodMonitor and alert rules are installed where the Prometheus Operator's kinds exist.
prometheus:
  enabled: true
  # The labels by which your Prometheus selects them.
  labels: {}
