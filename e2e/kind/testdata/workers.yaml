apiVersion: plimsoll/v1
name: workers
namespace: {prefix: load, enableExistingNamespaces: true}
tuningSets: [{name: steady, qpsLoad: {qps: 30}}]
measurements: [{method: RequestLatency}]
steps:
- phases:
  - namespaceRange: {min: 1, max: 1}
    replicasPerNamespace: {{DefaultParam .Copies 30}}
    tuningSet: steady
    objectBundle: [{basename: a, objectTemplatePath: pod-template.yaml, templateFillMap: {Release: first}}]
{{range $copies := StringSplit "30,24"}}
- phases:
  - namespaceRange: {min: 1, max: 1}
    replicasPerNamespace: {{$copies}}
    tuningSet: steady
    objectBundle: [{basename: a, objectTemplatePath: pod-template.yaml, templateFillMap: {Release: second}}]
{{end}}
- churn: {apiVersion: v1, kind: PodTemplate, rate: 24/s, duration: 1s}
- churn: {apiVersion: v1, kind: PodTemplate, rate: 24/s, duration: 1s, patch: {metadata: {labels: {churned: "true"}}}}
- requests: {rate: 150/s, duration: 2s, mix: [{verb: get, apiVersion: v1, kind: PodTemplate}]}
