# Five Deployments go from 4 pods each to 8, and are then deleted.
# The file keeps to ClusterLoader2's format, so that both tools run it.
name: bench-rollout
namespace: {number: 1}
tuningSets:
- {name: brisk, qpsLoad: {qps: 50}}
steps:
- name: Begin measuring
  measurements:
  - identifier: workloads
    method: WaitForControlledPodsRunning
    params: {action: start, apiVersion: apps/v1, kind: Deployment, labelSelector: suite=measured}
  - identifier: pods
    method: PodStartupLatency
    params: {action: start, labelSelector: suite=measured, threshold: 10m}
{{range $turn := Loop 3}}
{{$size := Mod (MultiplyInt 4 (AddInt $turn 1)) 12}}
- name: Resize to {{$size}}
  phases:
  - tuningSet: brisk
    namespaceRange: {min: 1, max: 1}
    replicasPerNamespace: {{if eq $size 0}}0{{else}}5{{end}}
    objectBundle:
    - basename: app
      objectTemplatePath: template-deployment.yaml
      templateFillMap:
        Size: {{$size}}
- name: Await {{$size}}
  measurements:
  - {identifier: workloads, method: WaitForControlledPodsRunning, params: {action: gather}}
{{end}}
- name: End measuring
  measurements:
  - {identifier: pods, method: PodStartupLatency, params: {action: gather}}
