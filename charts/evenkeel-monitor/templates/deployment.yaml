apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  # A second replica would double every Event.
  replicas: 1
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: evenkeel-monitor
      app.kubernetes.io/instance: {{ .Release.Name | quote }}
  template:
    metadata:
      labels: *labels
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      securityContext:
        runAsNonRoot: true
        {{- with .Values.runAsUser }}
        runAsUser: {{ int64 . }}
        {{- end }}
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: monitor
          image: {{ required "set image to one whose entrypoint is the evenkeel binary" .Values.image | quote }}
          args:
            - monitor
            - {{ print "--interval=" .Values.interval | quote }}
            - {{ print "--threshold=" .Values.threshold | quote }}
            {{- if .Values.review }}
            - --review
            {{- end }}
            {{- with .Values.auditEvery }}
            - {{ print "--audit-every=" . | quote }}
            {{- end }}
            {{- range .Values.targets }}
            - {{ quote . }}
            {{- end }}
          env: {{ toJson .Values.env }}
          ports:
            - name: metrics
              containerPort: 8081
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
