apiVersion: plimsoll/v1
name: two-clusters
clusters:
- {name: east, provider: kind, nodes: 1}
- {name: west, provider: kind, nodes: 2}
steps:
- measurements:
  - {method: LeaseCount, cluster: east, params: {namespace: kube-node-lease, count: 2}}
  - {method: LeaseCount, cluster: west, params: {namespace: kube-node-lease, count: 3}}
