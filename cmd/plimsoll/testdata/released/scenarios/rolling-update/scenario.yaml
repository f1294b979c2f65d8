apiVersion: plimsoll/v1
name: rolling-update
description: Rolls a Deployment to a new revision, and checks at every event that enough pods stay ready.

# To see it fail, let the rollout take down more pods than the scenario allows:
#   plimsoll run rolling-update --set MaxUnavailable=100%
{{$replicas := DefaultParam .Replicas (MultiplyInt .Nodes 2)}}
{{$batch := MaxInt 1 (DivideInt $replicas 4)}}
{{$prefix := Concat "rolling-" (Lowercase (RandData 5))}}

clusters:
- nodes: 6
  podStartupDelay: 200ms    # simulated pods are otherwise ready at once
namespace:
  prefix: {{$prefix}}

# Set-up comes before the measurements start, so the first rollout is not measured.
setup:
- name: deploy
  apply:
    manifest:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web}
      spec:
        replicas: {{$replicas}}
        strategy:
          rollingUpdate:
            maxSurge: {{$batch}}
            maxUnavailable: {{DefaultParam .MaxUnavailable $batch}}
        selector: {matchLabels: {app: web}}
        template:
          metadata: {labels: {app: web}}
          spec:
            containers: [{name: web, image: "{{DefaultParam .Image "registry.k8s.io/pause:3.10"}}"}]
- name: wait for the first revision
  measurements:
  - method: ReplicaExpectations
    identifier: first-revision
    params: {kind: Deployment, namespace: {{$prefix}}-1, name: web}

measurements:
# Its gather waits until only pods of the new revision are left.
- method: ReplicaExpectations
  identifier: update
  params:
    kind: Deployment
    namespace: {{$prefix}}-1
    name: web
    # An invariant: a dip of one millisecond breaks it.
    minReady: {{SubtractInt $replicas $batch}}
  expect:
  # Without this, a patch that changed nothing would pass.
  - rollouts == 1
  - ready == {{$replicas}}

steps:
- name: change the pod template
  patch:
    kind: Deployment
    name: web
    patch:
      spec: {template: {metadata: {annotations: {revision: "2"}}}}
