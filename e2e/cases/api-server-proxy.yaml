# The API server has HTTPS_PROXY, and its NO_PROXY has the cluster's domain but not .svc, so its
# calls go to the proxy.
apiVersion: v1
kind: Service
metadata: {name: proxied, namespace: hooks}
spec: {ports: [{name: https, port: 443, targetPort: 9001}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: proxied, namespace: hooks, labels: {kubernetes.io/service-name: proxied}}
addressType: IPv4
ports: [{name: https, port: 9001}]
endpoints: [{addresses: [NODE_IP], conditions: {ready: true}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: proxied}
webhooks:
- name: proxied.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Fail
  clientConfig:
    service: {namespace: hooks, name: proxied, path: /allow}
    caBundle: CA_BUNDLE
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: apps}}
