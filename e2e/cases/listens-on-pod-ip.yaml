# A healthy webhook listens on its pod's address only. The API server's calls succeed, but a port-
# forward, which dials loopback, does not.
apiVersion: v1
kind: Service
metadata: {name: podip, namespace: hooks}
spec: {selector: {app: podip}, ports: [{port: 443, targetPort: 9443}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: podip, namespace: hooks}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: podip}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: podip, namespace: hooks}
spec:
  replicas: 2
  selector: {matchLabels: {app: podip}}
  template:
    metadata: {labels: {app: podip}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
      - name: hook
        image: example.com/hook:1
        args: ["--listen=$(POD_IP):9443"]
        env: [{name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]
        ports: [{name: https, containerPort: 9443}]
        readinessProbe: {tcpSocket: {port: 9443}, periodSeconds: 3}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: podip}
webhooks:
- name: podip.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Fail
  clientConfig:
    service: {namespace: hooks, name: podip, path: /allow}
    caBundle: CA_BUNDLE
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: apps}}
