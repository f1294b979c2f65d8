# Bare pods at one rate for ten seconds. It passes if they were made at that rate, and started within a second.
{{$rate := DefaultParam .Rate 100}}
apiVersion: plimsoll/v1
name: bench-rate
clusters: [{nodes: 100}]
namespace: {number: 10}
tuningSets:
- name: even
  qpsLoad: {qps: {{$rate}}}
measurements:
- method: PodStartupLatency
  params: {labelSelector: suite=measured}
  expect: ["startup.p99 < 1s"]
- method: RequestLatency
  expect: ["rate.achieved >= 95%"]
steps:
- phases:
  - tuningSet: even
    namespaceRange: {min: 1, max: 10}
    replicasPerNamespace: {{$rate}}
    objectBundle:
    - {basename: bare, objectTemplatePath: template-pod.yaml}
- measurements:
  - method: WaitForRunningPods
    params: {labelSelector: suite=measured, desiredPodCount: {{MultiplyInt $rate 10}}, timeout: 2m}
