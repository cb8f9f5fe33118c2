# A sound install of the mock: a mutator, a validator and a conversion.
apiVersion: v1
kind: Service
metadata: {name: hook, namespace: hooks}
spec: {selector: {app: hook}, ports: [{port: 443, targetPort: 9443}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: hook, namespace: hooks}
spec:
  replicas: 2
  selector: {matchLabels: {app: hook, role: server}}
  template:
    metadata: {labels: {app: hook, role: server}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
      - name: hook
        image: example.com/hook:1
        args: ["--listen=0.0.0.0:9443"]
        ports: [{name: https, containerPort: 9443}]
        readinessProbe: {tcpSocket: {port: 9443}, periodSeconds: 1, timeoutSeconds: 5}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: mark}
webhooks:
- name: mark.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: POLICY
  timeoutSeconds: 4
  clientConfig:
    service: {namespace: hooks, name: hook, path: /mark}
    caBundle: CA_BUNDLE
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: apps}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: check}
webhooks:
- name: check.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: POLICY
  timeoutSeconds: 4
  clientConfig:
    service: {namespace: hooks, name: hook, path: /check}
    caBundle: CA_BUNDLE
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: apps}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: crates.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: crates, kind: Crate}
  versions:
  - {name: v1alpha1, served: true, storage: false, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {size: {type: integer}}}}}}}
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {size: {type: integer}}}}}}}
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig:
        service: {namespace: hooks, name: hook, path: /convert}
        caBundle: CA_BUNDLE
