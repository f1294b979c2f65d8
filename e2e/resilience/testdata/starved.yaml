# The test freezes Plimsoll while these pods are being made.
apiVersion: plimsoll/v1
name: starved
namespace: {number: 1}
tuningSets:
- {name: even, qpsLoad: {qps: 10}}
measurements:
- method: PodStartupLatency
  params: {labelSelector: group=bare, namespace: {{.Namespace}}, timeout: 2m}
  expect: [startup.max < {{.Limit}}]
steps:
- name: Create
  phases:
  - {namespaceList: [{{.Namespace}}], replicasPerNamespace: 50, tuningSet: even, objectBundle: [{basename: bare, objectTemplatePath: pod.yaml}]}
