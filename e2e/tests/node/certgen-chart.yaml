# A chart's hooks for kube-webhook-certgen, as Helm renders them, with the least RBAC that charts grant.
apiVersion: v1
kind: ServiceAccount
metadata: {name: certgen, namespace: shop, annotations: {helm.sh/hook: "pre-install,post-install"}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: certgen, namespace: shop, annotations: {helm.sh/hook: "pre-install,post-install"}}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [get, create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: certgen, namespace: shop, annotations: {helm.sh/hook: "pre-install,post-install"}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: certgen}
subjects: [{kind: ServiceAccount, name: certgen, namespace: shop}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: certgen, annotations: {helm.sh/hook: "pre-install,post-install"}}
rules:
  - {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: certgen, annotations: {helm.sh/hook: "pre-install,post-install"}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: certgen}
subjects: [{kind: ServiceAccount, name: certgen, namespace: shop}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: create, namespace: shop, annotations: {helm.sh/hook: pre-install}}
spec:
  template:
    spec:
      serviceAccountName: certgen
      restartPolicy: OnFailure
      securityContext: {runAsNonRoot: true}
      containers:
        - name: create
          image: example.com/kube-webhook-certgen:1
          args: [create, "--host=hook,hook.$(HERE).svc", --namespace=$(HERE), --secret-name=hook]
          env: [{name: HERE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}]
          securityContext: {readOnlyRootFilesystem: true}
---
apiVersion: batch/v1
kind: Job
metadata: {name: patch, namespace: shop, annotations: {helm.sh/hook: post-install}}
spec:
  template:
    spec:
      serviceAccountName: certgen
      restartPolicy: OnFailure
      securityContext: {runAsNonRoot: true, runAsUser: 2000}
      containers:
        - name: patch
          image: example.com/kube-webhook-certgen:1
          command: [/kube-webhook-certgen]
          args: [patch, --webhook-name=shop, --namespace=shop, --secret-name=hook, --patch-mutating=false]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: shop}
webhooks:
  - name: orders.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {namespace: shop, name: hook, path: /orders}
    rules:
      - {apiGroups: [example.com], apiVersions: [v1], operations: [CREATE], resources: [orders]}
