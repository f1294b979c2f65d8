apiVersion: plimsoll/v1
name: precise
description: One lost reply, and then one child for each Widget. The CRD is installed already.
namespace: {deleteAutomanagedNamespaces: false, prefix: "{{.Prefix}}"}
tuningSets: [{name: fast, parallelismLimitedLoad: {parallelismLimit: 4}}]
setup:
- apply: {path: ../../../scenarios/bundled/operator/rbac.yaml}
- process:
    name: operator
    command: ["{{.Program}}", --lease-duration=0, "--bug={{.Bug}}"]
    serviceAccount: "{{.Prefix}}-1/widget-operator"
measurements:
- method: ObjectCount
  params: {apiVersion: v1, kind: ConfigMap, namespace: "{{.Prefix}}-1", where: has(object.metadata.ownerReferences)}
  expect: ["count == 3"]
steps:
- fault: {type: apiTraffic, process: operator, match: {resource: configmaps, nth: 2}, loseReply: true}
- measurements:
  - method: ConditionLatency
    action: start
    params: {apiVersion: example.plimsoll.dev/v1, kind: Widget, namespace: "{{.Prefix}}-1", count: 3, timeout: 2m}
- phases:
  - namespaceRange: {min: 1, max: 1}
    replicasPerNamespace: 3
    tuningSet: fast
    objectBundle:
    - {basename: widget, objectTemplatePath: ../../../scenarios/bundled/operator/widget.yaml, templateFillMap: {Batch: first}}
- measurements: [{method: ConditionLatency, action: gather}]
- settle: {process: operator, timeout: "{{.Timeout}}"}
