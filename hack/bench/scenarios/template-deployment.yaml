apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{.Name}}
  labels:
    suite: measured
spec:
  selector:
    matchLabels:
      app: {{.Name}}
  replicas: {{.Size}}
  template:
    metadata:
      labels:
        app: {{.Name}}
        suite: measured
    spec:
      containers:
      - image: registry.k8s.io/pause:3.10
        name: idle
        resources:
          requests:
            cpu: 1m
            memory: 1Mi
      terminationGracePeriodSeconds: 1
