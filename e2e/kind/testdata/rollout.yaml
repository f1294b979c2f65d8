apiVersion: plimsoll/v1
name: rollout
namespace: {number: 1, prefix: rollout}
setup:
- apply: {path: web.yaml, values: {Replicas: 4}}
- measurements:
  - {method: ReplicaExpectations, identifier: before, params: {kind: Deployment, namespace: rollout-1, name: web, timeout: 2m}}
measurements:
- method: ReplicaExpectations
  params: {kind: Deployment, namespace: rollout-1, name: web, minReady: 3}
- method: PodStartupLatency
  params: {namespace: rollout-1, threshold: 2m}
- method: EndpointsConsistency
  params: {namespace: rollout-1, grace: 30s}
steps:
- patch:
    kind: Deployment
    name: web
    patch: {spec: {template: {metadata: {annotations: {release: second}}}}}
- measurements:
  - {method: ReplicaExpectations, identifier: after, params: {kind: Deployment, namespace: rollout-1, name: web, timeout: 2m}}
