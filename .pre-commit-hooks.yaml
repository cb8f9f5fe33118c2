# Both take the evenkeel on the PATH. Each is given its files in `args`, since a webhook is judged with
# the objects around it, and not file by file.
- id: evenkeel-lint
  name: evenkeel lint
  description: Finds faults in the webhooks of rendered manifests.
  entry: evenkeel lint
  language: system
  pass_filenames: false
  files: \.(ya?ml|json)$
- id: evenkeel-check
  name: evenkeel inject --check
  description: Fails when a stored component is no longer what inject would print.
  entry: evenkeel inject
  language: system
  pass_filenames: false
  files: \.(ya?ml|json)$
