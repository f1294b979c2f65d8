apiVersion: plimsoll/v1
name: simulated
namespace: {number: 1, prefix: simulated}
steps:
- fault: {type: addNodes, count: 100}
- apply: {path: daemon.yaml, values: {}}
- measurements:
  - {method: ReplicaExpectations, identifier: real, params: {kind: DaemonSet, namespace: simulated-1, name: agent, timeout: 2m}}
  - {method: LeaseCount, params: {namespace: kube-node-lease, count: 103}}
- patch:
    kind: DaemonSet
    name: agent
    patch: {spec: {template: {spec: {tolerations: [{key: plimsoll.dev/simulated, operator: Exists}]}}}}
- measurements:
  - {method: ReplicaExpectations, identifier: all, params: {kind: DaemonSet, namespace: simulated-1, name: agent, timeout: 3m}}
- measurements:
  - {method: ReplicaExpectations, identifier: proxy, params: {kind: DaemonSet, namespace: kube-system, name: kube-proxy}}
  - {method: ResourceUsage, params: {namespace: simulated-1}}
