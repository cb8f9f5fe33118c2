# The certificate has the right Common Name and no subjectAltName.
apiVersion: v1
kind: Service
metadata: {name: cn, namespace: hooks}
spec: {ports: [{name: https, port: 443, targetPort: 9002}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: cn, namespace: hooks, labels: {kubernetes.io/service-name: cn}}
addressType: IPv4
ports: [{name: https, port: 9002}]
endpoints: [{addresses: [NODE_IP], conditions: {ready: true}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: cn}
webhooks:
- name: cn.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Fail
  clientConfig:
    service: {namespace: hooks, name: cn, path: /allow}
    caBundle: CA_BUNDLE
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: apps}}
