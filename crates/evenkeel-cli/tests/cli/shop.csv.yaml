apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  name: shop.v1.0.0
  namespace: placeholder
spec:
  version: 1.0.0
  installModes: [{type: AllNamespaces, supported: true}]
  customresourcedefinitions:
    owned: [{name: orders.shop.example, kind: Order, version: v1}]
  install:
    strategy: deployment
    spec:
      permissions:
      - serviceAccountName: manager
        rules: [{apiGroups: [""], resources: [configmaps], verbs: [get]}]
      deployments:
      # The operator itself.
      - name: shop
        spec:
          replicas: 2
          selector: {matchLabels: {app: shop}}
          template:
            metadata: {labels: {app: shop}}
            spec:
              serviceAccountName: manager
              containers:
              - name: manager
                image: example.com/shop:1
                ports: [{name: webhook-server, containerPort: 9443}]
                readinessProbe: {httpGet: {path: /readyz, port: 8081}}
  webhookdefinitions:
  - type: ConversionWebhook
    generateName: convert.shop.example
    deploymentName: shop
    targetPort: 9443
    webhookPath: /convert
    conversionCRDs: [orders.shop.example]
    admissionReviewVersions: [v1]
    sideEffects: None
  - type: ValidatingAdmissionWebhook
    generateName: validate.shop.example
    deploymentName: shop
    targetPort: 9443
    webhookPath: /validate
    rules: [{apiGroups: [shop.example], apiVersions: [v1], resources: [orders], operations: [CREATE]}]
    admissionReviewVersions: [v1]
    sideEffects: None
