# spec.replicas, written in v2, is pruned on its way to storage.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: urns.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: urns, kind: Urn}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {size: {type: integer}}}}}}}
  - {name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {replicas: {type: integer}}}}}}}
