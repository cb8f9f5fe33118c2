# A sidecar injector is also registered for UPDATE of pods, so a pod that is older than it cannot
# even be labelled.
apiVersion: v1
kind: Service
metadata: {name: inject, namespace: hooks}
spec: {ports: [{name: https, port: 443, targetPort: 9001}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: inject, namespace: hooks, labels: {kubernetes.io/service-name: inject}}
addressType: IPv4
ports: [{name: https, port: 9001}]
endpoints: [{addresses: [NODE_IP], conditions: {ready: true}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: inject}
webhooks:
- name: inject.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Fail
  clientConfig:
    service: {namespace: hooks, name: inject, path: /sidecar}
    caBundle: CA_BUNDLE
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}]
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: apps}}
