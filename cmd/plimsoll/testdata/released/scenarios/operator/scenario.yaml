apiVersion: plimsoll/v1
name: operator
description: Times a real operator's custom resources to Ready, bounds its memory, and kills its leader. On kind it needs `make operator-image`. With `--cluster local` it runs bin/operator, from `make build`.
{{$widgets := DefaultParam .Widgets 200}}
{{$failover := DefaultParam .FailoverLimit "30s"}}
{{$image := DefaultParam .Image "localhost/plimsoll-operator:dev"}}
{{$program := DefaultParam .Program (IfThenElse (eq .ClusterFlag "local") "bin/operator" "")}}
{{if not $program}}
requires: [realNodes]
clusters:
- name: main
  provider: kind
  images: ["{{$image}}"]
{{end}}
namespace: {number: 1, prefix: widgets}
tuningSets:
- name: steady
  qpsLoad: {qps: 50}

setup:
- apply: {path: crd.yaml}
- apply: {path: rbac.yaml}
{{if $program}}
- apply: {path: webhook.yaml}
- name: Start the operator
  process:
    name: operator
    command:
    - "{{$program}}"
    - --metrics-address=127.0.0.1:$(PORT_METRICS)
    - --webhook-address=127.0.0.1:$(PORT_WEBHOOK)
    - --cert-dir=$(CERT_DIR)
    - "--bug={{DefaultParam .Bug ""}}"
    replicas: 2
    ports: [metrics, webhook]
    ready: {port: metrics, path: /readyz}
    serviceAccount: widgets-1/widget-operator
    webhook: {service: widgets-1/widget-webhook, port: webhook}
{{else}}
- name: Install the operator
  apply: {path: deployment.yaml, values: {Image: "{{$image}}"}}
{{end}}
- name: Wait for two replicas and a leader
  measurements:
{{if not $program}}
  - method: ReplicaExpectations
    identifier: installed
    params: {kind: Deployment, namespace: widgets-1, name: widget-operator, replicas: 2, timeout: 2m}
{{end}}
  - method: LeaseCount
    identifier: elected
    params: {namespace: widgets-1, name: widget-operator, count: 1, timeout: 2m}

measurements:
- method: LeaseCount
  identifier: leader
  params: {namespace: widgets-1, name: widget-operator, count: 1}
  expect: ["holder_changes == 1", "leaderless.max < {{$failover}}"]
{{if $program}}
- method: APICalls
  params: {process: operator}
  expect:
  - calls{verb=list} <= 5
  - calls{resource=widgets/status} <= {{AddInt $widgets 20}}
  - calls{resource=configmaps,code=201} == {{AddInt $widgets 10}}
  - calls{code=403} == 0
- method: Scrape
  params: {process: operator, port: metrics, metrics: [widget_reconcile_seconds, widget_queue_depth, widget_admissions_total]}
  expect: ["widget_admissions_total.increase >= {{$widgets}}", "widget_queue_depth.max <= {{AddInt $widgets 10}}"]
- method: Profile
  params: {process: operator, port: metrics, profiles: [heap]}
{{end}}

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
{{if $program}}
    params: {process: operator}
{{else}}
    params: {namespace: widgets-1, labelSelector: app=widget-operator}
{{end}}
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
{{if $program}}
- name: Kill the leader between its next two writes
  fault: {type: killProcess, process: operator, lease: widgets-1/widget-operator, afterWrites: 1, duration: 1s}
{{else}}
- name: Kill the leader
  fault: {type: deleteLeaseHolder, namespace: widgets-1, name: widget-operator}
{{end}}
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
{{if not $program}}
  - method: ReplicaExpectations
    identifier: restored
    params: {kind: Deployment, namespace: widgets-1, name: widget-operator, replicas: 2, timeout: 2m}
{{end}}
