# The program serves the conversion, and ends if its cache has not synced in time, which needs that conversion.
apiVersion: v1
kind: Service
metadata: {name: hook, namespace: hooks}
spec: {selector: {app: hook}, ports: [{port: 443, targetPort: https}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: hook, namespace: hooks}
spec:
  selector: {matchLabels: {app: hook}}
  template:
    metadata: {labels: {app: hook}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
      - name: hook
        image: example.com/hook:1
        ports: [{name: https, containerPort: 9443}]
        args: ["--listen=0.0.0.0:9443", --sync=/apis/example.com/v2/boxes]
        readinessProbe: {tcpSocket: {port: 8081}, periodSeconds: 1, timeoutSeconds: 5}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: boxes.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: boxes, kind: Box}
  versions:
  - {name: v1, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}
  - {name: v2, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig: {service: {namespace: hooks, name: hook, path: /convert}, caBundle: CA_BUNDLE}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: boxes}
rules: [{apiGroups: [example.com], resources: [boxes], verbs: [list]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: boxes}
roleRef: {kind: ClusterRole, name: boxes}
subjects: [{kind: ServiceAccount, name: default, namespace: hooks}]
