apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "evenkeel-wait.name" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  annotations:
    {{- include "evenkeel-wait.annotations" (int64 .Values.weight) | nindent 4 }}
spec:
  # It has waited long enough by the time that it fails.
  backoffLimit: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: evenkeel-wait
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ include "evenkeel-wait.name" . | quote }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      securityContext:
        runAsNonRoot: true
        {{- with .Values.runAsUser }}
        runAsUser: {{ int64 . }}
        {{- end }}
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: probe
          image: {{ required "set image to one whose entrypoint is the evenkeel binary" .Values.image | quote }}
          args:
            - probe
            - {{ print "--wait=" .Values.timeout | quote }}
            {{- if .Values.dryRunRules }}
            - --dry-runs
            {{- end }}
            {{- range .Values.targets }}
            - {{ tpl . $ | quote }}
            {{- else }}
            {{- fail "set targets to what to wait for, such as validating/NAME" }}
            {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
