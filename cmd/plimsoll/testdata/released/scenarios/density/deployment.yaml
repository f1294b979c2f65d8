# Rendered for each copy, with its Name, Index and Namespace, the phase's templateFillMap, and the --set variables.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{.Name}}
  labels: {group: density}
spec:
  replicas: {{.Replicas}}
  selector:
    matchLabels:
      name: {{.Name}}
  template:
    metadata:
      labels:
        name: {{.Name}}
    spec:
      containers:
      - name: filler
        image: {{DefaultParam .Image "registry.k8s.io/pause:3.10"}}
        resources:
          requests: {cpu: 1m, memory: 4Mi}
