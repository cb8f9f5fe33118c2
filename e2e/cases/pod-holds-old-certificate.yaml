# The program reads its certificate once, and the Secret has changed since.
apiVersion: v1
kind: Service
metadata: {name: hook, namespace: hooks}
spec: {selector: {app: hook}, ports: [{port: 443, targetPort: https}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: hook, namespace: hooks}
spec:
  selector: {matchLabels: {app: hook}}
  template:
    metadata: {labels: {app: hook}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
      - name: hook
        image: example.com/hook:1
        ports: [{name: https, containerPort: 9443}]
        args: ["--listen=0.0.0.0:9443", --pem=/tls/cert, --key=/tls/key]
        readinessProbe: {tcpSocket: {port: 9443}, periodSeconds: 1, timeoutSeconds: 5}
        volumeMounts: [{name: certs, mountPath: /tls}]
      volumes: [{name: certs, secret: {secretName: hook-tls}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: hook}
webhooks:
- name: check.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {service: {namespace: hooks, name: hook, path: /allow}, caBundle: CA_BUNDLE}
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: apps}}
