apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: policy
webhooks:
  - name: pods.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {namespace: policy, name: hook, port: 443, path: /validate}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [kube-node-lease, kube-system, policy]
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/ephemeralcontainers]}
---
apiVersion: v1
kind: Service
metadata:
  name: hook
  namespace: policy
spec:
  selector: {app: hook}
  ports:
    - {port: 443, targetPort: https}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hook
  namespace: policy
spec:
  replicas: 2
  selector:
    matchLabels: {app: hook}
  template:
    metadata:
      labels: {app: hook}
    spec:
      containers:
        - name: hook
          image: example.com/hook:1
          ports:
            - {name: https, containerPort: 9443}
          lifecycle: {preStop: {sleep: {seconds: 10}}}
          readinessProbe:
            tcpSocket: {port: https}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: hook
  namespace: policy
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: hook}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: issuer
rules:
  - {apiGroups: ['*'], resources: [validatingwebhookconfigurations], verbs: [patch]}
