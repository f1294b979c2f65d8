# A Deployment grows by one pod at a time. Each wait has a rule on history, whose proof must not hold the next step up.
apiVersion: plimsoll/v1
name: bench-waits
namespace: {prefix: waits}
steps:
- apply: {path: template-deployment.yaml, values: {Name: app, Size: 0}}
{{range $turn := Loop 40}}
- measurements:
  - {method: ReplicaExpectations, identifier: wait-{{$turn}}, params: {action: start, kind: Deployment, namespace: waits-1, name: app, maxPods: 99}}
- scale: {kind: Deployment, name: app, replicas: {{AddInt $turn 1}} }
- name: wait-{{$turn}}
  measurements:
  - {method: ReplicaExpectations, identifier: wait-{{$turn}}, params: {action: gather}}
{{end}}
