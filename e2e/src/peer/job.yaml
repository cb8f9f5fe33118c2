---
apiVersion: v1
kind: ServiceAccount
metadata: {name: certify, namespace: widgets}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: certify}
rules:
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, create]
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: certify}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: certify}
subjects: [{kind: ServiceAccount, namespace: widgets, name: certify}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: certify, namespace: widgets}
spec:
  ttlSecondsAfterFinished: 0
  template:
    spec:
      serviceAccountName: certify
      restartPolicy: OnFailure
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: certify
        image: evenkeel.invalid/peer:1
        args: [-namespace=widgets, -job=theirs]
        resources: {requests: {cpu: 50m}}
        securityContext:
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
