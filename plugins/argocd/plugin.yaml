apiVersion: argoproj.io/v1alpha1
kind: ConfigManagementPlugin
metadata:
  name: evenkeel
spec:
  # With no `discover`, it renders only the applications that name it.
  generate:
    command: [evenkeel-generate]
  parameters:
    static:
      - name: policy
        title: The policy's file, from the application's folder. The default is /etc/evenkeel/policy.yaml.
      - name: flags
        title: More flags of evenkeel inject
        collectionType: array
      - name: release-name
        title: A chart's release. The default is the application's name.
      - name: values-files
        title: A chart's files of values
        collectionType: array
      - name: values
        title: A chart's values, as YAML
