apiVersion: v1
kind: ServiceAccount
metadata:
  name: manager
  namespace: widgets
---
apiVersion: v1
kind: Service
metadata:
  name: widget-operator
  namespace: widgets
spec:
  selector:
    control-plane: controller-manager
  ports:
  - port: 9443
    targetPort: 9443
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: widget-operator
  namespace: widgets
spec:
  replicas: 2
  selector:
    matchLabels:
      control-plane: controller-manager
  template:
    metadata:
      labels:
        control-plane: controller-manager
    spec:
      serviceAccountName: manager
      terminationGracePeriodSeconds: 10
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile:
          type: RuntimeDefault
      containers:
      - name: manager
        image: evenkeel.invalid/peer:1
        args: []
        ports:
        - containerPort: 9443
          name: webhook-server
        readinessProbe:
          httpGet:
            path: /readyz
            port: 8081
          periodSeconds: 2
          timeoutSeconds: 5
        resources:
          requests:
            cpu: 50m
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop: [ALL]
        volumeMounts:
        - mountPath: /tmp/k8s-webhook-server/serving-certs
          name: webhook-certs
          readOnly: true
      volumes:
      - name: webhook-certs
        secret:
          secretName: theirs
