apiVersion: plimsoll/v1
name: upgrade
description: Upgrades the one replica while its webhook is called. The CRD is installed already.
namespace: {deleteAutomanagedNamespaces: false, prefix: upgrade}
tuningSets: [{name: fast, parallelismLimitedLoad: {parallelismLimit: 4}}]
setup:
- apply: {path: ../../../scenarios/bundled/operator/rbac.yaml}
- apply:
    manifest:
      apiVersion: admissionregistration.k8s.io/v1
      kind: ValidatingWebhookConfiguration
      metadata: {name: upgrade}
      webhooks:
      - name: widgets.example.plimsoll.dev
        admissionReviewVersions: [v1]
        sideEffects: None
        clientConfig: {service: {namespace: upgrade-1, name: widget-webhook}}
        namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: upgrade-1}}
        rules: [{operations: [CREATE, UPDATE], apiGroups: [example.plimsoll.dev], apiVersions: [v1], resources: [widgets]}]
- process:
    name: operator
    command: ["{{.Program}}", --lease-duration=0, "--metrics-address=127.0.0.1:$(PORT_METRICS)", "--webhook-address=127.0.0.1:$(PORT_WEBHOOK)", --cert-dir=$(CERT_DIR)]
    ports: [metrics, webhook]
    ready: {port: metrics, path: /readyz}
    serviceAccount: upgrade-1/widget-operator
    webhook: {service: upgrade-1/widget-webhook, port: webhook}
measurements:
- method: APICalls
  params: {process: operator}
  expect: ["calls{resource=configmaps,code=201} == 10"]
- method: ResourceUsage
  params: {process: operator}
  expect: ["restarts == 0", "memory.max < 80Mi"]
- method: Scrape
  params: {process: operator, port: metrics, metrics: [widget_admissions_total, go_info]}
  expect: ["widget_admissions_total.increase >= 60", "go_info.min == 1", "go_info.max == 1"] # 10 creates and 50 patches
steps:
- phases:
  - namespaceRange: {min: 1, max: 1}
    replicasPerNamespace: 10
    tuningSet: fast
    objectBundle:
    - {basename: widget, objectTemplatePath: ../../../scenarios/bundled/operator/widget.yaml, templateFillMap: {Batch: first}}
- measurements:
  - {method: ConditionLatency, params: {apiVersion: example.plimsoll.dev/v1, kind: Widget, namespace: upgrade-1, count: 10, timeout: 2m}}
- churn: {apiVersion: example.plimsoll.dev/v1, kind: Widget, rate: 25/s, duration: 2s, background: true, patch: {metadata: {labels: {turn: "t$(N)"}}}}
- upgrade: {process: operator, env: {BUILD: new}}
