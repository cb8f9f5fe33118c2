apiVersion: v1
kind: ServiceAccount
metadata: {name: operator, namespace: widgets}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: operator}
rules:
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  verbs: [create, patch]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [namespaces]
  verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: operator}
subjects: [{kind: ServiceAccount, namespace: widgets, name: operator}]
---
apiVersion: v1
kind: Service
metadata: {name: widget-operator, namespace: widgets}
spec:
  selector: {app: operator}
  ports: [{port: 443, targetPort: https}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: widget-operator, namespace: widgets}
spec:
  replicas: 2
  selector:
    matchLabels: {app: operator}
  template:
    metadata:
      labels: {app: operator}
    spec:
      serviceAccountName: operator
      # The node has no DNS.
      hostAliases: [{ip: 10.202.0.1, hostnames: [kubernetes.default.svc]}]
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: manager
        image: evenkeel.invalid/kopf:1
        args: [-m, kopf, run, --standalone, --all-namespaces, --quiet, /app/webhooks.py]
        env:
        - {name: PYTHONPATH, value: /packages}
        - {name: POD_ID, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        ports: [{name: https, containerPort: 9443}]
        readinessProbe: {tcpSocket: {port: https}, periodSeconds: 2, timeoutSeconds: 5}
        resources: {requests: {cpu: 50m}}
        securityContext:
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
        volumeMounts: [{name: certs, mountPath: /certs}]
      volumes:
      - name: certs
        secret: {secretName: theirs}
