# The creates and the wait of ../pods.yaml as a job of kube-burner's.
# It times no pod, as its podLatency needs the kubelet's Events, which a simulated node does not send.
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
