apiVersion: plimsoll/v1
name: density
description: Fills every node with pods at a steady rate, and measures how fast they are scheduled and started.

#   plimsoll run density --nodes 100 --set PodsPerNode=30 --set PodsPerSecond=200
{{$podsPerNode := DefaultParam .PodsPerNode 10}}
{{$podsPerSecond := DefaultParam .PodsPerSecond 50}}
{{$pods := MultiplyInt .Nodes $podsPerNode}}
{{$prefix := Concat "density-" (Lowercase (RandData 5))}}

clusters:
- nodes: 10
namespace:
  prefix: {{$prefix}}

# A tuning set is a pace. The report sets the rate reached against the rate asked for.
tuningSets:
- name: steady
  qpsLoad: {qps: {{DivideFloat $podsPerSecond $podsPerNode}}}
- name: at-once
  parallelismLimitedLoad: {parallelismLimit: 16}

measurements:
- method: PodStartupLatency
  params: {namespace: {{$prefix}}-1}
  expect:
  # A pod that never starts is not left out: it counts as at least as slow as its age.
  - startup.p99 < {{DefaultParam .StartupLimit "30s"}}
  - started == {{$pods}}
- method: SchedulingThroughput
  params: {namespace: {{$prefix}}-1, measurmentInterval: 1s}   # spelt as in ClusterLoader2
  expect: [scheduled == {{$pods}}]

steps:
# Start once, and gather after each phase.
- name: follow the Deployments
  measurements:
  - method: ReplicaExpectations
    action: start
    params: {kind: Deployment, namespace: {{$prefix}}-1, labelSelector: group=density, timeout: {{DefaultParam .Timeout "10m"}}}

# A phase says how many copies there should be, and creates or deletes the difference.
- name: create one Deployment for each node
  phases:
  - namespaceRange: {min: 1, max: 1}
    replicasPerNamespace: {{.Nodes}}
    tuningSet: steady
    objectBundle:
    - basename: filler
      objectTemplatePath: deployment.yaml
      templateFillMap: {Replicas: {{$podsPerNode}}}

- name: wait until all pods are ready
  measurements:
  - method: ReplicaExpectations
    action: gather
    expect: [ready == {{$pods}}]

- name: delete the Deployments
  phases:
  - namespaceRange: {min: 1, max: 1}
    replicasPerNamespace: 0
    tuningSet: at-once
    objectBundle:
    - {basename: filler, objectTemplatePath: deployment.yaml}

- name: wait until all pods are gone
  measurements:
  - method: ReplicaExpectations
    action: gather
    expect: [ready == 0]
