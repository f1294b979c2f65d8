# Ten pods, selected across all namespaces, so that only the selector keeps other pods out.
apiVersion: plimsoll/v1
name: bench-selected
namespace: {number: 1}
tuningSets:
- {name: brisk, qpsLoad: {qps: 50}}
measurements:
- method: PodStartupLatency
  params: {labelSelector: suite=measured}
steps:
- phases:
  - tuningSet: brisk
    namespaceRange: {min: 1, max: 1}
    replicasPerNamespace: 10
    objectBundle:
    - {basename: bare, objectTemplatePath: template-pod.yaml}
- measurements:
  - method: WaitForRunningPods
    params: {labelSelector: suite=measured, desiredPodCount: 10}
