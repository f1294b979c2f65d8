# Every second, 25 pods behind a Service are made or deleted.
apiVersion: plimsoll/v1
name: bench-churn
namespace: {number: 1, prefix: churn}
tuningSets:
- {name: once, qpsLoad: {qps: 1}}
steps:
- apply:
    namespace: churn-1
    manifest: |
      apiVersion: v1
      kind: Service
      metadata: {name: app, labels: {suite: measured}}
      spec: {selector: {app: app-0}, ports: [{port: 80}]}
- phases:
  - tuningSet: once
    namespaceRange: {min: 1, max: 1}
    replicasPerNamespace: 1
    objectBundle:
    - {basename: app, objectTemplatePath: template-deployment.yaml, templateFillMap: {Size: 100}}
{{range $second := Loop .Seconds}}
- scale: {kind: Deployment, namespace: churn-1, name: app-0, replicas: {{AddInt 100 (MultiplyInt 25 (Mod $second 2))}}}
- sleep: 1s
{{end}}
- measurements:
  - {method: ReplicaExpectations, params: {kind: Deployment, namespace: churn-1, name: app-0}}
