---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: ca}
rules:
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: ca}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: ca}
subjects: [{kind: ServiceAccount, namespace: widgets, name: manager}]
