apiVersion: plimsoll/v1
name: read-load
description: Sends gets and lists at a steady rate while watches are open, and measures how long the replies take.

#   plimsoll run read-load --set ReadsPerSecond=2000 --set Duration=1m --set Objects=5000
{{$objects := DefaultParam .Objects 50}}
{{$prefix := Concat "reads-" (Lowercase (RandData 5))}}

clusters:
- nodes: 1
namespace:
  prefix: {{$prefix}}
tuningSets:
- name: at-once
  parallelismLimitedLoad: {parallelismLimit: 16}

# Measurements start after the setup, so these creates are not in the figures.
setup:
- name: create the ConfigMaps
  phases:
  - namespaceRange: {min: 1, max: 1}
    replicasPerNamespace: {{$objects}}
    tuningSet: at-once
    objectBundle:
    - {basename: settings, objectTemplatePath: configmap.yaml}

# Latency runs from when a read was planned, so a stall counts against every read that it held up.
measurements:
- method: RequestLatency
  expect:
  - latency.p99{verb=get} < {{DefaultParam .GetLimit "1s"}}
  - latency.p99{verb=list} < {{DefaultParam .ListLimit "5s"}}

steps:
- name: read
  requests:
    rate: {{DefaultParam .ReadsPerSecond 100}}/s
    duration: {{DefaultParam .Duration "5s"}}
    watchers:
    - {kind: ConfigMap, count: {{DefaultParam .Watchers 10}}}
    mix:
    - {verb: get, kind: ConfigMap, weight: 9}
    - {verb: list, kind: ConfigMap, limit: 500, weight: 1}
