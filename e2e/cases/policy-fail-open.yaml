# A NetworkPolicy opens the Service's port (443), not the pod's (9443). The webhook denies
# everything but fails open, so every request is let in.
apiVersion: v1
kind: Service
metadata: {name: guard, namespace: hooks}
spec: {selector: {app: guard}, ports: [{port: 443, targetPort: 9443}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: guard, namespace: hooks}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: guard}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: guard, namespace: hooks}
spec:
  replicas: 2
  selector: {matchLabels: {app: guard}}
  template:
    metadata: {labels: {app: guard}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
      - name: hook
        image: example.com/hook:1
        args: ["--listen=0.0.0.0:9443"]
        ports: [{name: https, containerPort: 9443}]
        readinessProbe: {tcpSocket: {port: 9443}, periodSeconds: 3}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: guard, namespace: hooks}
spec:
  podSelector: {matchLabels: {app: guard}}
  policyTypes: [Ingress]
  ingress: [{ports: [{port: 443}]}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: guard}
webhooks:
- name: guard.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  clientConfig:
    service: {namespace: hooks, name: guard, path: /deny}
    caBundle: CA_BUNDLE
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: apps}}
  timeoutSeconds: 3
