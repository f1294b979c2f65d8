apiVersion: plimsoll/v1
name: gate
description: The checks of the bundled scenario, on one replica and with no election to wait for. The CRD is installed already.
namespace: {deleteAutomanagedNamespaces: false, prefix: "{{.Prefix}}"}
tuningSets: [{name: fast, parallelismLimitedLoad: {parallelismLimit: 4}}]
setup:
- apply: {path: ../../../scenarios/bundled/operator/rbac.yaml}
measurements:
- method: APICalls
  params: {process: operator}
  expect:
  - calls{verb=list} <= 5
  - calls{resource=widgets/status} <= 30
  - calls{resource=configmaps,code=201} == 30
  - calls{code=403} == 0
- method: ResourceUsage
  params: {process: operator}
  expect: ["memory.max < 80Mi", "restarts == 0"]
steps:
- measurements:
  - method: ConditionLatency
    action: start
    params: {apiVersion: example.plimsoll.dev/v1, kind: Widget, namespace: "{{.Prefix}}-1", count: 30, timeout: 2m}
- process:
    name: operator
    command: ["{{.Program}}", --lease-duration=0, "--bug={{.Bug}}"]
    serviceAccount: "{{.Prefix}}-1/widget-operator"
- fault: {type: killProcess, process: operator, afterWrites: 1, duration: 1ms}
- phases:
  - namespaceRange: {min: 1, max: 1}
    replicasPerNamespace: 30
    tuningSet: fast
    objectBundle:
    - {basename: widget, objectTemplatePath: ../../../scenarios/bundled/operator/widget.yaml, templateFillMap: {Batch: first}}
- measurements: [{method: ConditionLatency, action: gather}]
- {name: A healthy operator is now at rest, sleep: 1s}
