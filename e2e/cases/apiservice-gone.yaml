# An uninstalled webhook left its APIService behind. Discovery fails, so a deleted namespace stays
# Terminating.
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.admission.example.com}
spec:
  group: admission.example.com
  version: v1
  groupPriorityMinimum: 1000
  versionPriority: 15
  caBundle: CA_BUNDLE
  service: {namespace: hooks, name: removed}
