apiVersion: plimsoll/v1
name: multi-cluster
description: Compares the Endpoints of a tenant cluster with their copies on a host cluster, and probes both.

#   plimsoll run multi-cluster --set Services=200
{{$services := MaxInt 3 (DefaultParam .Services .Nodes)}}
{{$prefix := Concat "tenant-" (Lowercase (RandData 5))}}

# Steps and measurements use the first cluster unless they name another. Flags override only the first.
clusters:
- {name: tenant, nodes: 3}
- {name: host, nodes: 1}
namespace:
  prefix: {{$prefix}}     # made in both

measurements:
# Each cluster is probed on its own, so one that hangs delays no other.
- method: ClusterReadiness
  params: {clusters: [tenant, host], period: 1s}
  expect:
  - outages == 0                    # must hold for each cluster
  - nodes.ready{cluster=host} == 1

steps:
- name: fill the tenant
  apply:
    path: services.yaml
    values: {Count: {{$services}}, Faulty: false}

# This stands in for a syncer with bugs: it drops one object, garbles one, and reorders the rest.
- name: sync badly
  cluster: host
  apply:
    path: services.yaml
    values: {Count: {{$services}}, Faulty: true}
- name: find the two faults
  measurements:
  - method: EndpointsConsistency
    identifier: broken
    params: {against: host, namespace: {{$prefix}}-1, grace: 1s}
    expect:
    - missing == 1
    - mismatched == 1     # order is no difference

- name: sync well
  cluster: host
  apply:
    path: services.yaml
    values: {Count: {{$services}}, Faulty: false}
- name: find none
  measurements:
  - method: EndpointsConsistency
    identifier: mended
    params: {against: host, namespace: {{$prefix}}-1, grace: 1s}
    expect: [compared == {{$services}}]
