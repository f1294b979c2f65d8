apiVersion: plimsoll/v1
name: daemonset-node-churn
description: Cordons, adds, removes and taints nodes, and checks that a DaemonSet follows each change.

#   plimsoll run daemonset-node-churn --nodes 50 --set Added=20
{{$added := MaxInt 2 (DefaultParam .Added 3)}}
{{$prefix := Concat "daemons-" (Lowercase (RandData 5))}}

clusters:
- nodes: 4
namespace:
  prefix: {{$prefix}}

steps:
- name: deploy
  apply:
    manifest:
      apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: agent}
      spec:
        selector: {matchLabels: {app: agent}}
        template:
          metadata: {labels: {app: agent}}
          spec:
            # On kind, added nodes are simulated, and a workload must opt into them.
            tolerations: [{key: plimsoll.dev/simulated, operator: Exists}]
            containers: [{name: agent, image: "{{DefaultParam .Image "registry.k8s.io/pause:3.10"}}"}]

# `expected` is worked out from the nodes' labels and taints, not read from the DaemonSet's status.
# Each gather waits until every such node, and no other, has a ready pod.
- name: one pod on each node
  measurements:
  - method: ReplicaExpectations
    action: gather
    params: {kind: DaemonSet, namespace: {{$prefix}}-1, name: agent, timeout: 3m}
    expect: [expected == {{.Nodes}}]

# A fault with no duration lasts until the run ends, and is undone then.
- fault: {type: cordonNodes, count: 1}
- name: a cordoned node keeps its pod
  measurements:
  - method: ReplicaExpectations
    action: gather
    expect: [expected == {{.Nodes}}]

- fault: {type: addNodes, count: {{$added}}, labels: {pool: burst}}
- name: new nodes get pods
  measurements:
  - method: ReplicaExpectations
    action: gather
    expect: [expected == {{AddInt .Nodes $added}}]

- fault: {type: removeNodes, count: 1, selector: pool=burst}
- name: a removed node needs none
  measurements:
  - method: ReplicaExpectations
    action: gather
    expect: [expected == {{AddInt .Nodes $added -1}}]

- fault: {type: taintNodes, count: 1, selector: pool=burst, taint: "maintenance:NoExecute"}
- name: a tainted node loses its pod
  measurements:
  - method: ReplicaExpectations
    action: gather
    expect: [expected == {{AddInt .Nodes $added -2}}]
