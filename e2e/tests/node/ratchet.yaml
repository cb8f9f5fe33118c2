# A Deployment may gain replicas and field managers, but lose neither.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: ratchet}
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [apps], apiVersions: [v1], operations: [UPDATE], resources: [deployments]}
  validations:
  - expression: object.spec.replicas >= oldObject.spec.replicas
  - expression: size(object.metadata.managedFields) >= size(oldObject.metadata.managedFields)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: ratchet}
spec: {policyName: ratchet, validationActions: [Deny]}
