apiVersion: v1
kind: Pod
metadata:
  name: bare-{{.Iteration}}
  labels:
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
