apiVersion: v1
kind: Pod
metadata:
  name: {{.Name}}
  labels: {app: monitored-operator}
spec:
  terminationGracePeriodSeconds: 1
  containers:
  - name: operator
    image: localhost/plimsoll-operator:dev
    imagePullPolicy: Never
    args: ["--metrics-address=:8080", "--lease-duration=0", "--bug={{DefaultParam .Bug ""}}"]
    ports: [{name: metrics, containerPort: 8080}]
