# Once another manager has written a caBundle, no server-side apply can take this conversion out.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: tins.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: tins, kind: Tin}
  versions:
  - {name: v2, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig: {service: {namespace: hooks, name: hook, path: /convert}}
