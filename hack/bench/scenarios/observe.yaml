# What the observer runs while churn.yaml keeps pods coming and going.
apiVersion: plimsoll/v1
name: bench-observe
measurements:
- {method: ReplicaExpectations, params: {kind: Deployment, labelSelector: suite=measured}}
- {method: PodStartupLatency, params: {labelSelector: suite=measured}}
- {method: EndpointsConsistency, params: {labelSelector: suite=measured}}
- {method: LeaseCount, params: {namespace: kube-node-lease}}
- {method: ClusterReadiness, params: {period: 1s}}
