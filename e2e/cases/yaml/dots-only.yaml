# Documents are separated only by '...'. kubectl takes the first object alone.
# An install in the shape that kubebuilder scaffolds.
apiVersion: v1
kind: ServiceAccount
metadata:   {name: manager,   namespace: "shop"}  # odd spacing
...
apiVersion: v1
kind: Service
metadata:
  name: hook
  namespace: shop
spec:
  ports:
  - port: 443 # the API server's default
    targetPort: 9443
  selector:
    app: hook
...
# Source: shop/templates/deployment.yaml
kind: Deployment
apiVersion: apps/v1
metadata:
  name: hook
  namespace: shop
spec:
  replicas: 2
  selector:
    matchLabels:
      app: hook
  template:
    metadata:
      labels:
        app: hook
    spec:
      serviceAccountName: manager
      containers:
      # The manager.
      - name: manager
        image: example.com/hook:1
        args: [--leader-elect]
        ports:
        - name: webhook-server
          containerPort: 9443
        livenessProbe:
          tcpSocket:
            port: webhook-server
        volumeMounts:
        - name: metrics-certs
          mountPath: /tmp/k8s-metrics-server/metrics-certs
        - name: webhook-certs
          mountPath: /tmp/k8s-webhook-server/serving-certs
      volumes:
      - name: metrics-certs
        secret:
          secretName: metrics-server-cert
      - name: webhook-certs
        secret:
          secretName: webhook-server-cert
...
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: shop
  annotations:
    cert-manager.io/inject-ca-from: shop/serving-cert
webhooks:
- name: orders.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig:
    service: {namespace: shop, name: hook, path: /validate}
  rules:
  - {apiGroups: [example.com], apiVersions: [v1], operations: [CREATE], resources: [orders]}
