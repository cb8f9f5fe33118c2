# Three denying webhooks are never called. One has a wrong plural, one a version that the CRD
# lacks, and one a built-in version that has been removed.
apiVersion: v1
kind: Service
metadata: {name: typo, namespace: hooks}
spec: {ports: [{name: https, port: 443, targetPort: 9001}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: typo, namespace: hooks, labels: {kubernetes.io/service-name: typo}}
addressType: IPv4
ports: [{name: https, port: 9001}]
endpoints: [{addresses: [NODE_IP], conditions: {ready: true}}]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: policies.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: policies, kind: Policy}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: typo}
webhooks:
- name: plural.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Fail
  clientConfig:
    service: {namespace: hooks, name: typo, path: /deny}
    caBundle: CA_BUNDLE
  rules: [{apiGroups: [example.com], apiVersions: [v1], operations: [CREATE], resources: [policys]}]
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: apps}}
- name: version.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Fail
  clientConfig:
    service: {namespace: hooks, name: typo, path: /deny}
    caBundle: CA_BUNDLE
  rules: [{apiGroups: [example.com], apiVersions: [v1alpha1], operations: [CREATE], resources: [policies]}]
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: apps}}
- name: removed.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Fail
  clientConfig:
    service: {namespace: hooks, name: typo, path: /deny}
    caBundle: CA_BUNDLE
  rules: [{apiGroups: [networking.k8s.io], apiVersions: [v1beta1], operations: [CREATE], resources: [ingresses]}]
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: apps}}
