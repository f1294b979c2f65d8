# Bare pods at a steady rate, spread over ten namespaces, each one timed.
# The file keeps to ClusterLoader2's format, so that both tools run it.
{{$total := DefaultParam .CL2_TOTAL 10000}}
name: bench-pods
namespace: {number: 10, deleteAutomanagedNamespaces: false}
tuningSets:
- name: even
  qpsLoad:
    qps: {{DefaultParam .CL2_RATE 100}}
steps:
- name: Begin measuring
  measurements:
  - identifier: binding
    method: SchedulingThroughput
    params: {action: start, labelSelector: suite=measured}
  - identifier: pods
    method: PodStartupLatency
    params: {action: start, labelSelector: suite=measured, threshold: 20m}
- name: Make pods
  phases:
  - tuningSet: even
    namespaceRange: {min: 1, max: 10}
    replicasPerNamespace: {{DivideInt $total 10}}
    objectBundle:
    - basename: bare
      objectTemplatePath: template-pod.yaml
- name: Await pods
  measurements:
  - identifier: all
    method: WaitForRunningPods
    params:
      labelSelector: suite=measured
      desiredPodCount: {{$total}}
      timeout: 20m
- name: End measuring
  measurements:
  - {identifier: binding, method: SchedulingThroughput, params: {action: gather}}
  - {identifier: pods, method: PodStartupLatency, params: {action: gather}}
