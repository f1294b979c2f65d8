# What the scenario in job.yaml needs, and no more. docs/kind.md lists what other scenarios add.
apiVersion: v1
kind: Namespace
metadata:
  name: plimsoll
---
# The load has a namespace of its own, so the Job has no right in the one where it runs.
apiVersion: v1
kind: Namespace
metadata:
  name: plimsoll-load-1
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: plimsoll, namespace: plimsoll}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: plimsoll, namespace: plimsoll-load-1}
rules:
- apiGroups: [""]
  resources: [namespaces] # in a Role, only this one
  verbs: [get]
- apiGroups: [apps]
  resources: [deployments]
  verbs: [get, list, watch, create, delete]
- apiGroups: [apps]
  resources: [replicasets]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: plimsoll, namespace: plimsoll-load-1}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: plimsoll}
subjects:
- {kind: ServiceAccount, name: plimsoll, namespace: plimsoll}
---
# The report says how many nodes there are, and whether any is simulated.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: plimsoll}
rules:
- apiGroups: [""]
  resources: [nodes]
  verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: plimsoll}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: plimsoll}
subjects:
- {kind: ServiceAccount, name: plimsoll, namespace: plimsoll}
