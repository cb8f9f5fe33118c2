name: evenkeel
description: Lints the webhooks in rendered manifests, and checks that a stored component is not stale.
inputs:
  manifests:
    description: The rendered manifests. With a component, they must be one file, as it is before the component.
    required: true
  namespace:
    description: The namespace of the objects that name none.
  fail-on:
    description: The least severity that fails the step, which is warning, error or never.
    default: error
  component:
    description: The kustomization.yaml that inject --emit patches has printed for those manifests.
  config:
    description: The policy that it was made with.
  image:
    description: The image that it was made with, unless the policy names that.
  helm-release:
    description: The HelmRelease that it was made for.
runs:
  using: composite
  steps:
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/plugins/github/run"'
      env:
        RELEASES: ${{ github.server_url }}/${{ github.action_repository }}/releases/download
        MANIFESTS: ${{ inputs.manifests }}
        NAMESPACE: ${{ inputs.namespace }}
        FAIL_ON: ${{ inputs.fail-on }}
        COMPONENT: ${{ inputs.component }}
        CONFIG: ${{ inputs.config }}
        IMAGE: ${{ inputs.image }}
        HELM_RELEASE: ${{ inputs.helm-release }}
