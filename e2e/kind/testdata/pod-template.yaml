# It is as rich as a pod, and nobody else writes to it.
apiVersion: v1
kind: PodTemplate
metadata:
  labels: {release: "{{.Release}}"}
template:
  spec:
    containers:
    - name: pause
      image: "{{.ImageRegistry}}/pause:3.10"
      env: [{name: RANDOM, value: "{{RandData 8}}"}, {name: INDEX, value: "{{.Index}}"}]
      resources: {requests: {cpu: 10m, memory: 1.5Mi}}
      readinessProbe: {httpGet: {port: http}}
