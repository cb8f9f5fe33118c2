# The server's CA was made afresh under the same name, so it differs from the bundle's only in its
# key.
apiVersion: v1
kind: Service
metadata: {name: twins, namespace: hooks}
spec: {ports: [{name: https, port: 443, targetPort: 9004}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: twins, namespace: hooks, labels: {kubernetes.io/service-name: twins}}
addressType: IPv4
ports: [{name: https, port: 9004}]
endpoints: [{addresses: [NODE_IP], conditions: {ready: true}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: twins}
webhooks:
- name: twins.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Fail
  clientConfig:
    service: {namespace: hooks, name: twins, path: /allow}
    caBundle: CA_BUNDLE
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: apps}}
