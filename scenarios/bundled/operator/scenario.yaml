apiVersion: plimsoll/v1
name: operator
description: Times a real operator's custom resources to Ready, bounds its memory, and kills its leader. Needs `make operator-image`.
{{$widgets := DefaultParam .Widgets 200}}
{{$failover := DefaultParam .FailoverLimit "30s"}}
{{$image := DefaultParam .Image "localhost/plimsoll-operator:dev"}}
requires: [realNodes]
clusters:
- name: main
  provider: kind
  images: ["{{$image}}"]
namespace: {number: 1, prefix: widgets}
tuningSets:
- name: steady
  qpsLoad: {qps: 50}

setup:
- name: Install the operator
  apply: {path: operator.yaml, values: {Image: "{{$image}}"}}
- name: Wait for two replicas and a leader
  measurements:
  - method: ReplicaExpectations
    identifier: installed
    params: {kind: Deployment, namespace: widgets-1, name: widget-operator, replicas: 2, timeout: 2m}
  - method: LeaseCount
    identifier: elected
    params: {namespace: widgets-1, name: widget-operator, count: 1, timeout: 2m}

measurements:
- method: LeaseCount
  identifier: leader
  params: {namespace: widgets-1, name: widget-operator, count: 1}
  expect: ["holder_changes == 1", "leaderless.max < {{$failover}}"]

steps:
- name: Start measuring
  measurements:
  - method: ConditionLatency
    identifier: widgets
    action: start
    params: {apiVersion: example.plimsoll.dev/v1, kind: Widget, namespace: widgets-1, labelSelector: batch=first, count: {{$widgets}}, timeout: 2m}
    expect: ["latency.p99 < {{DefaultParam .LatencyLimit "15s"}}"]
  - method: ResourceUsage
    identifier: operator
    action: start
    params: {namespace: widgets-1, labelSelector: app=widget-operator}
    expect: ["memory.max < {{DefaultParam .MemoryLimit "100Mi"}}", "restarts == 0"]
- name: Create widgets
  phases:
  - namespaceRange: {min: 1, max: 1}
    replicasPerNamespace: {{$widgets}}
    tuningSet: steady
    objectBundle:
    - {basename: first, objectTemplatePath: widget.yaml, templateFillMap: {Batch: first}}
- name: Wait until they are Ready
  measurements:
  - {method: ConditionLatency, identifier: widgets, action: gather}
- name: Read the operator's usage
  measurements:
  - {method: ResourceUsage, identifier: operator, action: gather}
  - method: ConditionLatency
    identifier: failover
    action: start
    params: {apiVersion: example.plimsoll.dev/v1, kind: Widget, namespace: widgets-1, labelSelector: batch=second, count: 10, timeout: 2m}
    expect: ["latency.max < {{$failover}}"]
- name: Kill the leader
  fault: {type: deleteLeaseHolder, namespace: widgets-1, name: widget-operator}
- name: Create widgets for the next leader
  phases:
  - namespaceRange: {min: 1, max: 1}
    replicasPerNamespace: 10
    tuningSet: steady
    objectBundle:
    - {basename: second, objectTemplatePath: widget.yaml, templateFillMap: {Batch: second}}
- name: Wait for the failover
  measurements:
  - {method: ConditionLatency, identifier: failover, action: gather}
  - method: ReplicaExpectations
    identifier: restored
    params: {kind: Deployment, namespace: widgets-1, name: widget-operator, replicas: 2, timeout: 2m}
