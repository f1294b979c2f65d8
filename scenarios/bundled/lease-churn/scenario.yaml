apiVersion: plimsoll/v1
name: lease-churn
description: Lets some servers of a fleet die, and checks that their leases expire, are collected and are replaced.

#   plimsoll run lease-churn --set Servers=500 --set Dying=50 --set LeaseSeconds=40
{{$servers := DefaultParam .Servers (AddInt .Nodes 2)}}
{{$dying := DefaultParam .Dying 2}}
{{$survivors := SubtractInt $servers $dying}}
{{$seconds := DefaultParam .LeaseSeconds 10}}
{{$prefix := Concat "leases-" (Lowercase (RandData 5))}}

clusters:
- nodes: 3
namespace:
  prefix: {{$prefix}}

# The leases step stands in for servers that each hold a lease, as konnectivity's do.
setup:
- name: start the servers
  leases: {count: {{$servers}}, duration: {{$seconds}}s, labels: {app: server}}

measurements:
- method: LeaseCount
  identifier: fleet
  params: {namespace: {{$prefix}}-1, labelSelector: app=server}
  expect:
  - valid == {{$servers}}           # at the end
  - valid.min == {{$survivors}}     # at the worst moment
  - expired_age.max < 30s           # no dead lease lay about for long

steps:
- name: start the collector
  measurements:
  - method: LeaseGarbageCollection
    action: start
    params: {namespace: {{$prefix}}-1, labelSelector: app=server, period: 1s}

- name: let some servers die
  leases: {abandon: {{$dying}}}

# No event marks an expiry, yet this wait ends the moment that the last one runs out.
- name: wait for their leases to expire
  measurements:
  - method: LeaseCount
    identifier: survivors
    params: {namespace: {{$prefix}}-1, labelSelector: app=server, count: {{$survivors}}, timeout: {{AddInt $seconds 30}}s}

# A gather makes one more pass. Each delete names the version that it saw, so a lease renewed meanwhile survives.
- name: collect exactly those
  measurements:
  - method: LeaseGarbageCollection
    action: gather
    expect: [culled == {{$dying}}]

- name: replace the servers
  leases: {count: {{$dying}}, duration: {{$seconds}}s, labels: {app: server}}
