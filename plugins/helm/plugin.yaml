apiVersion: v1
type: postrenderer/v1
name: evenkeel
version: 0.1.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    - command: ${HELM_PLUGIN_DIR}/post-render
