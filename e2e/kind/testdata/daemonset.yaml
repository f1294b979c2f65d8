apiVersion: plimsoll/v1
name: daemonset
namespace: {number: 1, prefix: daemons}
steps:
- apply: {path: daemon.yaml, values: {}}
- measurements:
  - {method: ReplicaExpectations, identifier: workers, params: {kind: DaemonSet, namespace: daemons-1, name: agent, timeout: 2m}}
- patch:
    kind: DaemonSet
    name: agent
    patch: {spec: {template: {spec: {tolerations: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]}}}}
- measurements:
  - {method: ReplicaExpectations, identifier: all, params: {kind: DaemonSet, namespace: daemons-1, name: agent, timeout: 2m}}
