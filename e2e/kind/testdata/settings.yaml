apiVersion: plimsoll/v1
name: settings
clusters:
- name: main
  provider: kind
  nodes: 1
  simulatedNodes: 3
  podsPerNode: 300
  controllerQPS: 123
  images: [../../../bin/operator-image.tar]
steps:
- exec:
    command: [sh, -c, 'cp "$KUBECONFIG" "$0.new" && mv "$0.new" "$0"', "{{.KUBECONFIG_COPY}}"]
- sleep: 10m
