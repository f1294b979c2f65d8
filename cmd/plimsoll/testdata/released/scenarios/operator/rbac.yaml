apiVersion: v1
kind: ServiceAccount
metadata: {name: widget-operator}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: widget-operator}
rules:
- {apiGroups: [example.plimsoll.dev], resources: [widgets], verbs: [list, watch]}
- {apiGroups: [example.plimsoll.dev], resources: [widgets/status], verbs: [patch]}
- {apiGroups: [""], resources: [configmaps], verbs: [create, patch]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: widget-operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: widget-operator}
subjects:
- {kind: ServiceAccount, name: widget-operator}
