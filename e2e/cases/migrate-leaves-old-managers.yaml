# A migration to v2 leaves managedFields that name v1.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: trays.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: trays, kind: Tray}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {size: {type: integer}}}}}}}
  - {name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {size: {type: integer}}}}}}}
