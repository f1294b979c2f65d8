apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "{{.Name}}"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: monitored-operator}
subjects:
- {kind: ServiceAccount, name: default}
