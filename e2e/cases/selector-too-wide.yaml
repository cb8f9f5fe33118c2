# The webhook's Service also selects the pods of an unrelated Deployment, so some connections are
# refused.
apiVersion: v1
kind: Service
metadata: {name: wide, namespace: hooks}
spec: {selector: {app: wide}, ports: [{port: 443, targetPort: 9443}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: wide, namespace: hooks}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: wide}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: wide, namespace: hooks}
spec:
  replicas: 2
  selector: {matchLabels: {app: wide}}
  template:
    metadata: {labels: {app: wide}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
      - name: hook
        image: example.com/hook:1
        args: ["--listen=0.0.0.0:9443"]
        ports: [{name: https, containerPort: 9443}]
        readinessProbe: {tcpSocket: {port: 9443}, periodSeconds: 3}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: worker, namespace: hooks}
spec:
  replicas: 2
  selector: {matchLabels: {app: wide, role: worker}}
  template:
    metadata: {labels: {app: wide, role: worker}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
      - name: main
        image: example.com/hook:1
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: wide}
webhooks:
- name: wide.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Fail
  clientConfig:
    service: {namespace: hooks, name: wide, path: /allow}
    caBundle: CA_BUNDLE
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: apps}}
