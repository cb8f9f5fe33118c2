# A webhook gates the binding of its own pods, and they are all down.
apiVersion: v1
kind: Service
metadata: {name: self, namespace: hooks}
spec: {selector: {app: self}, ports: [{port: 443, targetPort: 9443}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: self, namespace: hooks}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: self}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: self, namespace: hooks}
spec:
  replicas: 2
  selector: {matchLabels: {app: self}}
  template:
    metadata: {labels: {app: self}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
      - name: hook
        image: example.com/hook:1
        args: ["--listen=0.0.0.0:9443"]
        ports: [{name: https, containerPort: 9443}]
        readinessProbe: {tcpSocket: {port: 9443}, periodSeconds: 3}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: self}
webhooks:
- name: self.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Fail
  clientConfig:
    service: {namespace: hooks, name: self, path: /allow}
    caBundle: CA_BUNDLE
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/binding]}]
