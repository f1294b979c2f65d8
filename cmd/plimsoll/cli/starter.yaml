apiVersion: plimsoll/v1
name: my-scenario
description: Scale a Deployment up, and check how fast its pods start.

# Run this file with `plimsoll run FILE`, or check it with `plimsoll validate FILE`.
# `plimsoll explain` lists the methods and the steps, and `plimsoll schema` gives editors completion.

# The file is a Go template. Change this variable with --set REPLICAS=50.
# {{$replicas := DefaultParam .REPLICAS 10}}

# A real control plane with simulated nodes. --cluster kind and --kubeconfig choose others.
clusters:
- {provider: local, nodes: 3}

# The run makes the namespace demo-1, and deletes it at the end. Steps act there by default.
namespace: {prefix: demo}

# These start before the first step, and are gathered after the last.
measurements:
- method: PodStartupLatency
  params: {namespace: demo-1}
  expect:
  - startup.p99 < 30s
  - unfinished == 0

steps:
# Your own manifests can go here as `path: FILE` or `path: FOLDER`.
- apply:
    manifest:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web}
      spec:
        replicas: 1
        selector:
          matchLabels: {app: web}
        template:
          metadata:
            labels: {app: web}
          spec:
            containers:
            - {name: web, image: "{{.ImageRegistry}}/pause:3.10"}

- scale: {kind: Deployment, name: web, replicas: {{$replicas}}}

# A measurement in a step waits until it is satisfied, or fails the run at its timeout.
- name: Wait until all replicas are ready
  measurements:
  - method: ReplicaExpectations
    params: {kind: Deployment, namespace: demo-1, name: web, timeout: 2m}
    expect: ["ready == {{$replicas}}"]
