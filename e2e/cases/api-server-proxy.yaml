# The API server has HTTPS_PROXY, and its NO_PROXY has the cluster's domain but neither .svc nor the
# cluster's address ranges, so its calls go to the proxy.
apiVersion: v1
kind: Service
metadata: {name: proxied, namespace: hooks}
spec: {selector: {app: proxied}, ports: [{port: 443, targetPort: 9443}]}
---
apiVersion: v1
kind: Pod
metadata: {name: proxied, namespace: hooks, labels: {app: proxied}}
spec:
  containers:
  - name: hook
    image: example.com/hook:1
    args: ["--listen=0.0.0.0:9443"]
    readinessProbe: {tcpSocket: {port: 9443}, periodSeconds: 1, timeoutSeconds: 5}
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
