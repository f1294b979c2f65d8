apiVersion: plimsoll/v1
name: control-plane-outage
description: Stops the controller manager and then the API server, and measures the damage and the recovery.

#   plimsoll run control-plane-outage --set OutageSeconds=30
{{$seconds := MaxInt 4 (DefaultParam .OutageSeconds 4)}}
{{$replicas := DefaultParam .Replicas (MultiplyInt .Nodes 2)}}
{{$prefix := Concat "outage-" (Lowercase (RandData 5))}}

clusters:
- nodes: 3
namespace:
  prefix: {{$prefix}}

setup:
- name: deploy
  apply:
    path: web.yaml
    values: {Replicas: {{$replicas}}, Image: {{DefaultParam .Image "registry.k8s.io/pause:3.10"}}}
- name: wait for the rollout
  measurements:
  - method: ReplicaExpectations
    action: gather
    params: {kind: Deployment, namespace: {{$prefix}}-1, name: web}
# Endpoints follow their pods a moment later. What the controller has not written when it stops would count as damage.
- name: wait for the endpoints
  measurements:
  - method: EndpointsConsistency
    identifier: before
    params: {namespace: {{$prefix}}-1, grace: 2m}

measurements:
# Three failed probes in a row make an outage. It is dated from the first of them.
- method: ClusterReadiness
  params: {period: 250ms, failureThreshold: 3, wait: 2m}
  expect:
  - outages >= 1
  - outage.max >= {{SubtractInt $seconds 2}}s
  - outage.max < {{AddInt $seconds (DefaultParam .RestartSeconds 90)}}s

steps:
# First, the controller manager. The API is up, but nothing keeps endpoints in step with pods.
- name: follow the endpoints
  measurements:
  - method: EndpointsConsistency
    action: start
    params: {namespace: {{$prefix}}-1, grace: 3s}
# It stays down well past the grace, which counts from the pod's deletion.
- fault: {type: stopComponent, component: controller-manager, duration: {{MaxInt 6 $seconds}}s, background: true}
- fault: {type: deletePods, namespace: {{$prefix}}-1, selector: app=web, count: 1, force: true}
- name: wait for the pod's replacement
  measurements: [{method: ReplicaExpectations, action: gather}]
- name: the stale endpoint was found
  measurements:
  - method: EndpointsConsistency
    action: gather
    # An expect replaces the default rule on its metric, which here is extra == 0.
    expect: [extra >= 1]

# Then the API server. Watches are blind while it is down. A rule over the whole run, such as
# minReady, would be inconclusive unless they can resume with nothing missed. One on the end state is safe.
- fault: {type: stopComponent, component: apiserver, duration: {{$seconds}}s}
- name: scale up
  scale: {kind: Deployment, name: web, replicas: {{AddInt $replicas 1}}}
- name: the control plane works again
  measurements:
  - method: ReplicaExpectations
    action: gather
    expect: [ready == {{AddInt $replicas 1}}]
