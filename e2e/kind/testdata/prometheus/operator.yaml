apiVersion: v1
kind: Pod
metadata:
  name: {{.Name}}
  labels: {app: monitored-operator}
spec:
  terminationGracePeriodSeconds: 1
  # The test's node image has no routes between the nodes' pods, so the API server reaches only those beside it.
  nodeSelector: {node-role.kubernetes.io/control-plane: ""}
  tolerations: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
  containers:
  - name: operator
    image: localhost/plimsoll-operator:dev
    imagePullPolicy: Never
    args: ["--metrics-address=:8080", "--lease-duration=0", "--bug={{DefaultParam .Bug ""}}"]
    ports: [{name: metrics, containerPort: 8080}]
