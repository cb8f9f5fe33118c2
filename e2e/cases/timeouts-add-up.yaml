# Four mutators on one resource hang. Each fails open after 10 s, but they run in turn, so the
# request dies at 34 s.
apiVersion: v1
kind: Service
metadata: {name: stall, namespace: hooks}
spec: {ports: [{name: https, port: 443, targetPort: 9001}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: stall, namespace: hooks, labels: {kubernetes.io/service-name: stall}}
addressType: IPv4
ports: [{name: https, port: 9001}]
endpoints: [{addresses: [NODE_IP], conditions: {ready: true}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: stall}
webhooks:
- name: stall-1.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  clientConfig:
    service: {namespace: hooks, name: stall, path: /hang}
    caBundle: CA_BUNDLE
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: apps}}
  timeoutSeconds: 10
- name: stall-2.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  clientConfig:
    service: {namespace: hooks, name: stall, path: /hang}
    caBundle: CA_BUNDLE
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: apps}}
  timeoutSeconds: 10
- name: stall-3.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  clientConfig:
    service: {namespace: hooks, name: stall, path: /hang}
    caBundle: CA_BUNDLE
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: apps}}
  timeoutSeconds: 10
- name: stall-4.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  clientConfig:
    service: {namespace: hooks, name: stall, path: /hang}
    caBundle: CA_BUNDLE
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: apps}}
  timeoutSeconds: 10
