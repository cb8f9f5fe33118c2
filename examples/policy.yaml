# yaml-language-server: $schema=../schemas/policy.json
image: example.com/evenkeel:1
defaults:
  requests: {cpu: 100m}
workloads:
  # Leave these as they are.
  - match: {name: gatekeeper-*}
    set: {mode: none}
  # Its certificate is only in memory, and is signed by the CA in this Secret.
  - match: {namespace: istio-system, name: istiod}
    set: {secrets: [istio-ca-secret]}
