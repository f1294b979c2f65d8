apiVersion: plimsoll/v1
name: job
clusters:
- {name: main, provider: kind, images: [../../../bin/plimsoll-image.tar]}
steps:
- apply: {path: ../../../deploy/rbac.yaml}
- apply: {path: ../../../deploy/job.yaml}
- measurements:
  - {method: ReplicaExpectations, params: {kind: Job, namespace: plimsoll, name: plimsoll, timeout: 2m}}
