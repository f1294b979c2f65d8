apiVersion: plimsoll/v1
name: prometheus-setup
clusters:
- {name: main, provider: kind, images: ["localhost/plimsoll-operator:dev"]}
steps:
- apply: {path: ../../../../scenarios/bundled/operator/crd.yaml}
- apply:
    manifest:
      apiVersion: rbac.authorization.k8s.io/v1
      kind: ClusterRole
      metadata: {name: monitored-operator}
      rules:
      - {apiGroups: [example.plimsoll.dev], resources: [widgets, widgets/status], verbs: [list, watch, patch]}
      - {apiGroups: [""], resources: [configmaps], verbs: [create, patch]}
