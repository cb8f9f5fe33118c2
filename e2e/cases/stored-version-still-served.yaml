# status.storedVersions still lists v1alpha1, which is served but no longer the storage version.
# The release that drops it is refused.
apiVersion: v1
kind: Service
metadata: {name: conv, namespace: hooks}
spec: {ports: [{name: https, port: 443, targetPort: 9001}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: conv, namespace: hooks, labels: {kubernetes.io/service-name: conv}}
addressType: IPv4
ports: [{name: https, port: 9001}]
endpoints: [{addresses: [NODE_IP], conditions: {ready: true}}]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: pallets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: pallets, kind: Pallet}
  versions:
  - {name: v1alpha1, served: true, storage: false, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig:
        service: {namespace: hooks, name: conv, path: /convert}
        caBundle: CA_BUNDLE
