# A ReplicaSet with no Deployment, whose pods its own webhook blocks.
apiVersion: v1
kind: Service
metadata: {name: gate, namespace: hooks}
spec:
  selector: {app: gate}
  ports: [{port: 443, targetPort: 9443}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: gate}
webhooks:
  - name: pods.gate.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {namespace: hooks, name: gate, path: /allow}
      caBundle: CA_BUNDLE
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: [hooks, apps]}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: gate-5d9f, namespace: hooks}
spec:
  replicas: 2
  selector: {matchLabels: {app: gate}}
  template:
    metadata: {labels: {app: gate}}
    spec:
      containers:
        - name: gate
          image: example.com/hook:1
          args: ["--listen=0.0.0.0:9443"]
          ports: [{containerPort: 9443}]
          resources: {requests: {cpu: 10m}}
