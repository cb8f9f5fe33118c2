# A webhook in the shell, over plain HTTP, under the default ServiceAccount, with no probe. Its
# preStop hook ends the server, so calls are lost if that runs before the drain.
apiVersion: v1
kind: ConfigMap
metadata:
  name: script
  namespace: widgets
data:
  review: |
    #!/busybox sh
    body=$(/busybox head -c "$CONTENT_LENGTH")
    uid=${body#*'"uid":"'}
    case $body in
      *forbidden*) verdict='"allowed":false,"status":{"message":"no forbidden words"}' ;;
      # The patch sets /data/seen to "yes".
      *) verdict='"allowed":true,"patchType":"JSONPatch","patch":"W3sib3AiOiJhZGQiLCJwYXRoIjoiL2RhdGEvc2VlbiIsInZhbHVlIjoieWVzIn1d"' ;;
    esac
    printf 'Content-Type: application/json\r\n\r\n'
    printf '{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":"%s",%s}}' \
      "${uid%%\"*}" "$verdict"
---
apiVersion: v1
kind: Service
metadata:
  name: widget-operator
  namespace: widgets
spec:
  selector: {app: shell}
  ports: [{port: 443, targetPort: 8080}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: widget-operator
  namespace: widgets
spec:
  replicas: 2
  selector:
    matchLabels: {app: shell}
  template:
    metadata:
      labels: {app: shell}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: webhook
          image: evenkeel.invalid/busybox:1
          args: [sh, -c, "trap exit TERM; /busybox httpd -f -p 127.0.0.1:8080 -h /www & echo $! >/dev/shm/pid; wait; /busybox sleep 90 & wait"]
          lifecycle:
            preStop:
              exec:
                command: [/busybox, sh, -c, "echo its own hook ran >/proc/1/fd/1; kill $(/busybox cat /dev/shm/pid)"]
          resources: {requests: {cpu: 50m}}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: script, mountPath: /www/cgi-bin}]
      volumes:
        - name: script
          configMap: {name: script, defaultMode: 0755}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: shell
webhooks:
  - name: shell.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {namespace: widgets, name: widget-operator, path: /cgi-bin/review}
    objectSelector:
      matchLabels: {reviewed: "yes"}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}
