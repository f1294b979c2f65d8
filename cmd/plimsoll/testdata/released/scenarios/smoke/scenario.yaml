apiVersion: plimsoll/v1
name: smoke
description: Rolls out a small Deployment behind a Service, scales it, and checks that the cluster keeps up.

# A scenario is a Go template. Set its variables from the command line:
#   plimsoll run smoke --nodes 20 --set Replicas=100
{{$replicas := DefaultParam .Replicas (MultiplyInt .Nodes 2)}}
{{$image := DefaultParam .Image "registry.k8s.io/pause:3.10"}}
{{$prefix := Concat "smoke-" (Lowercase (RandData 5))}}

# By default the control plane is real and the nodes are simulated.
# --cluster kind gives real nodes, and --kubeconfig your own cluster.
clusters:
- nodes: 3

# The run makes the namespace PREFIX-1, puts its objects there, and removes it at the end.
namespace:
  prefix: {{$prefix}}

# These watch from before the first step until after the last.
# `plimsoll explain METHOD` lists the params and metrics of each.
measurements:
- method: PodStartupLatency
  params: {namespace: {{$prefix}}-1}
  expect:
  - startup.p99 < {{DefaultParam .StartupLimit "30s"}}
  - started == {{MultiplyInt $replicas 2}}
- method: EndpointsConsistency      # with no expect, the method's own rule decides
  params: {namespace: {{$prefix}}-1}
- method: ClusterReadiness
  params: {period: 1s}
  expect: [outages == 0]

steps:
- name: deploy
  apply:
    path: web.yaml
    values: {Replicas: {{$replicas}}, Image: {{$image}}}

# A measurement inside a step is a wait. It ends at the event that satisfies it.
- name: wait for the rollout
  measurements:
  - method: ReplicaExpectations
    identifier: rollout
    params: {kind: Deployment, namespace: {{$prefix}}-1, name: web, timeout: 2m}

- name: double it
  scale: {kind: Deployment, name: web, replicas: {{MultiplyInt $replicas 2}}}

- name: wait for the new pods
  measurements:
  - method: ReplicaExpectations
    identifier: scale-up
    params: {kind: Deployment, namespace: {{$prefix}}-1, name: web, timeout: 2m}
    expect: [ready == {{MultiplyInt $replicas 2}}]
