apiVersion: plimsoll/v1
name: load-line
description: Starts many pods at once. With `plimsoll search`, it finds the most that still start in time.

#   plimsoll search load-line --vary Pods=50..2000 --set StartupLimit=2s
{{$pods := DefaultParam .Pods 20}}
{{$prefix := Concat "load-line-" (Lowercase (RandData 5))}}

# Room for 2,200 pods. More would stay unscheduled, and fail for that reason.
clusters:
- nodes: 20
namespace:
  prefix: {{$prefix}}

measurements:
- method: PodStartupLatency
  params: {namespace: {{$prefix}}-1}
  expect:
  - startup.p99 < {{DefaultParam .StartupLimit "5s"}}
  - started == {{$pods}}

steps:
# The controller manager makes the pods, so the load does not depend on how fast Plimsoll can send.
- name: ask for all pods at once
  apply:
    manifest:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: burst}
      spec:
        replicas: {{$pods}}
        selector: {matchLabels: {app: burst}}
        template:
          metadata: {labels: {app: burst}}
          spec:
            containers: [{name: idle, image: "{{DefaultParam .Image "registry.k8s.io/pause:3.10"}}"}]

- name: wait until they are ready
  measurements:
  - method: ReplicaExpectations
    params: {kind: Deployment, namespace: {{$prefix}}-1, name: burst, timeout: {{DefaultParam .Timeout "2m"}}}
