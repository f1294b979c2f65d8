apiVersion: v1
kind: Pod
metadata:
  labels: {group: bare}
spec:
  containers:
  - {name: idle, image: registry.k8s.io/pause:3.10.1}
