# The test freezes Plimsoll while the ConfigMaps are being made, and makes the pod Ready meanwhile.
apiVersion: plimsoll/v1
name: starved
namespace: {number: 1}
tuningSets:
- {name: even, qpsLoad: {qps: 10}}
measurements:
- method: PodStartupLatency
  params: {namespace: {{.Namespace}}, timeout: 2m}
  expect: [startup.max < {{.Limit}}]
steps:
- apply:
    manifest:
      apiVersion: v1
      kind: Pod
      metadata: {name: held, namespace: {{.Namespace}}, annotations: {plimsoll.dev/manual-status: "true"}}
      spec: {nodeName: node-0, containers: [{name: idle, image: "registry.k8s.io/pause:3.10.1"}]}
- name: Create
  phases:
  - {namespaceList: [{{.Namespace}}], replicasPerNamespace: 30, tuningSet: even, objectBundle: [{basename: c, objectTemplatePath: configmap.yaml}]}
