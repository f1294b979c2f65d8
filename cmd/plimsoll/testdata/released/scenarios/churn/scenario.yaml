apiVersion: plimsoll/v1
name: churn
description: Deletes and creates Deployments again at a steady rate, and measures the requests and the return of their pods.

#   plimsoll run churn --nodes 50 --set Deployments=500 --set ChurnPerSecond=20 --set Duration=5m
{{$deployments := DefaultParam .Deployments 20}}
{{$replicas := DefaultParam .Replicas 1}}
{{$prefix := Concat "churn-" (Lowercase (RandData 5))}}
{{$timeout := DefaultParam .Timeout "5m"}}

clusters:
- nodes: 3
namespace:
  prefix: {{$prefix}}
tuningSets:
- name: at-once
  parallelismLimitedLoad: {parallelismLimit: 16}

setup:
- name: create the Deployments
  phases:
  - namespaceRange: {min: 1, max: 1}
    replicasPerNamespace: {{$deployments}}
    tuningSet: at-once
    objectBundle:
    - basename: web
      objectTemplatePath: deployment.yaml
      templateFillMap: {Replicas: {{$replicas}}}
- name: wait until they are ready
  measurements:
  - method: ReplicaExpectations
    identifier: before
    params: {kind: Deployment, namespace: {{$prefix}}-1, labelSelector: group=churn, timeout: {{$timeout}}}

measurements:
- method: RequestLatency
  expect:
  - latency.p99 < {{DefaultParam .RequestLimit "5s"}}

steps:
# The Deployments take turns. Each comes back from the manifest that made it.
- name: churn
  churn:
    kind: Deployment
    labelSelector: group=churn
    rate: {{DefaultParam .ChurnPerSecond 5}}/s
    duration: {{DefaultParam .Duration "6s"}}

- name: wait until all are ready again
  measurements:
  - method: ReplicaExpectations
    identifier: after
    params: {kind: Deployment, namespace: {{$prefix}}-1, labelSelector: group=churn, timeout: {{$timeout}}}
    expect: [ready == {{MultiplyInt $deployments $replicas}}]
