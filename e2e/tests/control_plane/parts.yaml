# v2 calls the size a count. The rest is the same in both.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: parts.example.com}
spec:
  group: example.com
  names: {kind: Part, plural: parts}
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        required: [spec]
        properties:
          spec:
            type: object
            required: [size]
            properties:
              size: &size {type: integer, minimum: 0, maximum: 1000}
              <<: &same
                title: {type: string}
                serial: {type: integer, format: int64}
                color: {type: string, enum: [red, blue, green]}
                code: {type: string, pattern: '^[A-Z]{2}-\d+$', maxLength: 8}
                since: {type: string, format: date-time}
                grade: {type: string, default: plain}
                share: {x-kubernetes-int-or-string: true}
                extra: {type: object, x-kubernetes-preserve-unknown-fields: true}
                tags: {type: array, items: {type: string}}
                ports:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name]
                    properties: {name: {type: string}, number: {type: integer}}
                range:
                  type: object
                  required: [low, high]
                  properties: {low: {type: integer}, high: {type: integer}}
                  x-kubernetes-validations: [{rule: self.low < self.high}]
                source:
                  type: object
                  oneOf: [{required: [file]}, {required: [url]}]
                  properties: {file: {type: string}, url: {type: string, format: uri}}
                never: {type: integer, x-kubernetes-validations: [{rule: self < 0 && self > 0}]}
          status: &status {type: object, properties: {phase: {type: string}}}
  - name: v2
    served: true
    storage: false
    schema:
      openAPIV3Schema:
        type: object
        required: [spec]
        properties:
          spec:
            type: object
            required: [count]
            properties:
              count: *size
              <<: *same
          status: *status
