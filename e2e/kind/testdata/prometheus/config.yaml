name: monitored
namespace: {number: 1, prefix: {{.Prefix}}, deleteAutomanagedNamespaces: false}
tuningSets:
- {name: quick, qpsLoad: {qps: 10}}
steps:
- name: Install the operator
  phases:
  - namespaceRange: {min: 1, max: 1}
    replicasPerNamespace: 1
    tuningSet: quick
    objectBundle:
    - {basename: binding, objectTemplatePath: binding.yaml}
    - {basename: operator, objectTemplatePath: operator.yaml}
- name: Start
  measurements:
  - Identifier: Running
    Method: WaitForRunningPods
    Params: {namespace: {{.Prefix}}-1, desiredPodCount: 1, timeout: 2m}
  - Identifier: Operator
    Method: GenericPrometheusQuery
    Params:
      action: start
      metricName: Reconciles
      metricVersion: v1
      enableViolations: true
      queries:
      - name: most
        query: max_over_time(sum(widget_reconcile_seconds_count{job="monitoring/operator", container="operator"})[%v:])
        threshold: 10
      - {name: least, query: sum(widget_reconcile_seconds_count), threshold: 1, lowerBound: true}
  - Identifier: Cluster
    Method: GenericPrometheusQuery
    Params:
      action: start
      metricName: Targets
      metricVersion: v1
      enableViolations: true
      queries:
      - {name: components, query: 'count(last_over_time(process_start_time_seconds{job="master"}[%v]))', threshold: 4, lowerBound: true}
      - {name: kubelets, query: 'count(last_over_time(kubelet_running_pods[%v]))', threshold: 3, lowerBound: true}
      - {name: memory, query: 'max(container_memory_working_set_bytes{container="kube-apiserver"})', threshold: 1000000, lowerBound: true}
- name: Create a widget
  phases:
  - namespaceRange: {min: 1, max: 1}
    replicasPerNamespace: 1
    tuningSet: quick
    objectBundle:
    - {basename: widget, objectTemplatePath: ../../../../scenarios/bundled/operator/widget.yaml, templateFillMap: {Batch: only}}
- name: Wait for it
  measurements:
  - Identifier: Ready
    Method: WaitForGenericK8sObjects
    Params:
      objectGroup: example.plimsoll.dev
      objectVersion: v1
      objectResource: widgets
      namespaceRange: {min: 1, max: 1}
      successfulConditions: [Ready=True]
      minDesiredObjectCount: 1
      timeout: 2m
- name: Gather
  measurements:
  - {Identifier: Operator, Method: GenericPrometheusQuery, Params: {action: gather}}
  - {Identifier: Cluster, Method: GenericPrometheusQuery, Params: {action: gather}}
- name: Remove the operator
  phases:
  - namespaceRange: {min: 1, max: 1}
    replicasPerNamespace: 0
    tuningSet: quick
    objectBundle:
    - {basename: operator, objectTemplatePath: operator.yaml}
