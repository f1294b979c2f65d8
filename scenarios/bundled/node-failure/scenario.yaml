apiVersion: plimsoll/v1
name: node-failure
description: Cuts the power to a node, and checks that its lease expires, its pods move, and it comes back.

# It needs two nodes or more. With Kubernetes' own patience:
#   plimsoll run node-failure --set NodeGrace=50s --set Downtime=70s
{{$podsPerNode := DefaultParam .PodsPerNode 2}}
{{$replicas := MultiplyInt .Nodes $podsPerNode}}
{{$prefix := Concat "failure-" (Lowercase (RandData 5))}}

clusters:
- nodes: 4
  nodeGracePeriod: {{DefaultParam .NodeGrace "10s"}}    # how long a silent node stays Ready
namespace:
  prefix: {{$prefix}}

setup:
- name: deploy, evenly over the nodes
  apply:
    manifest:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web}
      spec:
        replicas: {{$replicas}}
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
            # By default a pod stays on a lost node for five minutes.
            tolerations:
            - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 1}
            containers: [{name: web, image: "{{DefaultParam .Image "registry.k8s.io/pause:3.10"}}"}]
- name: wait for the rollout
  measurements:
  - method: ReplicaExpectations
    identifier: rollout
    params: {kind: Deployment, namespace: {{$prefix}}-1, name: web}

measurements:
# Each kubelet renews a lease in this namespace. It is the first sign of a dead node.
- method: LeaseCount
  identifier: nodes
  params: {namespace: kube-node-lease}
  expect:
  - expirations == 1
  - expired == 0
- method: PodStartupLatency
  identifier: replacements
  params: {namespace: {{$prefix}}-1}
  expect:
  - started == {{$podsPerNode}}
  - startup.max < 30s

steps:
- name: follow the Deployment
  measurements:
  - method: ReplicaExpectations
    identifier: survival
    action: start
    params: {kind: Deployment, namespace: {{$prefix}}-1, name: web}

# With a duration, the step lasts that long and then brings the node back.
# It must outlast the grace period by enough for a busy controller manager to evict the pods.
- fault: {type: stopNodes, count: 1, duration: {{DefaultParam .Downtime "30s"}}}

- name: wait for the node and the Deployment to recover
  measurements:
  - method: ReplicaExpectations
    identifier: survival
    action: gather
    expect:
    # The pods of one node were lost: no more, and no fewer.
    - ready.min == {{SubtractInt $replicas $podsPerNode}}
  - method: ConditionLatency
    identifier: nodes-ready
    params: {apiVersion: v1, kind: Node, timeout: 2m}
