# Each kind of write, and then exact counts. The test looks at the cluster afterwards, so nothing is cleaned up.
apiVersion: plimsoll/v1
name: writing
namespace: {number: 1}
tuningSets:
- {name: even, qpsLoad: {qps: 20}}
{{$namespace := .Namespace}}
steps:
- name: Create
  phases:
  - {namespaceList: [{{$namespace}}], replicasPerNamespace: 12, tuningSet: even, objectBundle: [{basename: bare, objectTemplatePath: pod.yaml}]}
- apply:
    namespace: {{$namespace}}
    manifest: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web}
      spec:
        replicas: 2
        selector: {matchLabels: {app: web}}
        template:
          metadata: {labels: {app: web}}
          spec: {containers: [{name: idle, image: "registry.k8s.io/pause:3.10.1"}]}
- scale: {kind: Deployment, namespace: {{$namespace}}, name: web, replicas: 3}
- name: Delete some
  phases:
  - {namespaceList: [{{$namespace}}], replicasPerNamespace: 8, tuningSet: even, objectBundle: [{basename: bare, objectTemplatePath: pod.yaml}]}
- measurements:
  - method: ReplicaExpectations
    params: {kind: Deployment, namespace: {{$namespace}}, name: web}
    expect: [ready == 3]
  - method: WaitForRunningPods
    params: {namespace: {{$namespace}}, labelSelector: group=bare, desiredPodCount: 8, timeout: 2m}
