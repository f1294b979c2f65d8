steps:
- name: round {{.Round}}, scale up
  scale: {kind: Deployment, name: web, replicas: {{MultiplyInt .Base 2}}}
- name: round {{.Round}}, wait for the new pods
  measurements: [{method: ReplicaExpectations, action: gather}]

- name: round {{.Round}}, delete a third of the pods
  delete: {kind: Pod, labelSelector: app=web, count: {{MaxInt 1 (DivideInt (MultiplyInt .Base 2) 3)}}}
- name: round {{.Round}}, wait for their replacements
  measurements: [{method: ReplicaExpectations, action: gather}]

- name: round {{.Round}}, scale down
  scale: {kind: Deployment, name: web, replicas: {{.Base}}}
- name: round {{.Round}}, wait until the rest are gone
  measurements: [{method: ReplicaExpectations, action: gather}]
