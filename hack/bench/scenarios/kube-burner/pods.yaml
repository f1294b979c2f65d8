# The work of ../pods.yaml as a job of kube-burner's.
global:
  measurements: [{name: podLatency}]
metricsEndpoints:
- indexer: {type: local}
jobs:
- name: bench-pods
  namespace: bench
  namespacedIterations: true
  iterationsPerNamespace: 1000
  jobIterations: 10000
  qps: 100
  burst: 100
  preLoadImages: false
  objects: [{objectTemplate: pod.yaml, replicas: 1}]
