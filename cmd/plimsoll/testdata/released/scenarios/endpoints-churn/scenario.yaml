apiVersion: plimsoll/v1
name: endpoints-churn
description: Scales, deletes and replaces the pods of a Service, and checks that its endpoints follow every change.

#   plimsoll run endpoints-churn --nodes 50 --set Replicas=500 --set Rounds=10
{{$replicas := DefaultParam .Replicas (MultiplyInt .Nodes 2)}}
{{$prefix := Concat "endpoints-" (Lowercase (RandData 5))}}

clusters:
- nodes: 5
namespace:
  prefix: {{$prefix}}

measurements:
# Pods and endpoints differ for a moment after every change: that is `lag`.
# Only a difference that outlasts the grace is a violation, and it counts even if it heals.
- method: EndpointsConsistency
  params: {namespace: {{$prefix}}-1, grace: {{DefaultParam .Grace "10s"}}}
  expect:
  - missing == 0        # a pod that gets no traffic
  - extra == 0          # traffic to a pod that is gone
  - mismatched == 0     # the wrong address, port or readiness
  - lag.p99 < {{DefaultParam .LagLimit "10s"}}

steps:
- name: deploy
  apply:
    path: web.yaml
    values: {Replicas: {{$replicas}}, Image: {{DefaultParam .Image "registry.k8s.io/pause:3.10"}}}
- name: wait for the rollout
  measurements:
  - method: ReplicaExpectations
    action: gather
    params: {kind: Deployment, namespace: {{$prefix}}-1, name: web}

# A module is a file of steps, spliced in here with its own variables.
{{range $round := Loop (DefaultParam .Rounds 2)}}
- module:
    path: round.yaml
    params: {Round: {{AddInt $round 1}}, Base: {{$replicas}}}
{{end}}
