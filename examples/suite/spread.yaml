apiVersion: plimsoll/v1
name: spread
description: Runs a custom measurement beside a built-in one.
clusters:
- nodes: 3
namespace: {prefix: spread}

measurements:
- method: PodSpread
  params: {namespace: spread-1, maxPerNode: {{DefaultParam .MaxPerNode 2}}}

steps:
- apply:
    manifest:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web}
      spec:
        replicas: {{MultiplyInt .Nodes 2}}
        selector: {matchLabels: {app: web}}
        template:
          metadata: {labels: {app: web}}
          spec:
            topologySpreadConstraints:
            - topologyKey: kubernetes.io/hostname
              maxSkew: 1
              whenUnsatisfiable: DoNotSchedule
              nodeTaintsPolicy: Honor
              labelSelector: {matchLabels: {app: web}}
            containers: [{name: web, image: "registry.k8s.io/pause:3.10"}]
- measurements:
  - method: ReplicaExpectations
    params: {kind: Deployment, namespace: spread-1, name: web}
