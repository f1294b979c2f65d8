apiVersion: plimsoll/v1
name: stop-worker
namespace: {number: 1, prefix: stop}
setup:
- apply: {path: web.yaml, values: {Replicas: 2}}
- measurements:
  - {method: ReplicaExpectations, identifier: before, params: {kind: Deployment, namespace: stop-1, name: web, timeout: 2m}}
measurements:
- method: LeaseCount
  params: {namespace: kube-node-lease, count: 3}
- method: EndpointsConsistency
  params: {namespace: stop-1, grace: 30s}
steps:
- fault: {type: stopNodes, count: 1, duration: 17s}
- measurements:
  - {method: ReplicaExpectations, identifier: after, params: {kind: Deployment, namespace: stop-1, name: web, timeout: 2m}}
