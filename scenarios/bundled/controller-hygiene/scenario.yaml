apiVersion: plimsoll/v1
name: controller-hygiene
description: Checks a controller for hot loops, orphans, an observedGeneration that goes back, and Warning Events. Manifest is the absolute path of objects of the kind.
{{$apiVersion := DefaultParam .APIVersion "apps/v1"}}
{{$kind := DefaultParam .Kind "Deployment"}}
{{$manifest := DefaultParam .Manifest "deployment.yaml"}}
{{$childAPIVersion := DefaultParam .ChildAPIVersion "v1"}}
{{$childKind := DefaultParam .ChildKind "Pod"}}
namespace: {number: 1, prefix: hygiene}

measurements:
- method: Invariant
  identifier: generation
  params:
    apiVersion: "{{$apiVersion}}"
    kind: "{{$kind}}"
    namespace: hygiene-1
    # dyn lets the rule compile for a built-in kind that has no such field.
    rule: >
      oldObject == null ||
      int(dyn(object).?status.?observedGeneration.orValue(0)) >= int(dyn(oldObject).?status.?observedGeneration.orValue(0))
- method: ObjectCount
  identifier: warnings
  params:
    apiVersion: v1
    kind: Event
    namespace: hygiene-1
    where: object.?type.orValue("") == "Warning"
    groupBy: object.?reason.orValue("") + " " + object.?message.orValue("")
  expect: ["count.max == 0"]

steps:
- name: Start counting the children
  measurements:
  - method: ObjectCount
    identifier: orphans
    action: start
    params:
      apiVersion: "{{$childAPIVersion}}"
      kind: "{{$childKind}}"
      namespace: hygiene-1
      # The namespace is the run's own, so whatever stays was left behind, also if it never had an owner.
      where: '!(object.metadata.name in ["default", "kube-root-ca.crt"])'
      count: 0
      timeout: {{DefaultParam .CleanUpLimit "1m"}}
- name: Create the objects
  apply: {path: "{{$manifest}}"}
{{if eq $manifest "deployment.yaml"}}
- name: Wait for the rollout
  measurements:
  - {method: ReplicaExpectations, params: {kind: Deployment, namespace: hygiene-1, name: web}}
{{end}}
- name: Let the controller settle
  sleep: {{DefaultParam .Settle "5s"}}
- name: Start counting writes
  measurements:
  - method: ObjectCount
    identifier: loop
    action: start
    params: {apiVersion: "{{$apiVersion}}", kind: "{{$kind}}", namespace: hygiene-1}
    expect: ["updates.max <= {{DefaultParam .MaxUpdates 2}}"]
  - method: ObjectCount
    identifier: child-loop
    action: start
    params: {apiVersion: "{{$childAPIVersion}}", kind: "{{$childKind}}", namespace: hygiene-1}
    expect: ["updates.max <= {{DefaultParam .MaxUpdates 2}}", "created == 0"]
- name: Leave the objects alone
  sleep: {{DefaultParam .Quiet "5s"}}
- name: Check that nothing was rewritten
  measurements:
  - {method: ObjectCount, identifier: loop, action: gather}
  - {method: ObjectCount, identifier: child-loop, action: gather}
- name: Delete the objects
  delete: {path: "{{$manifest}}", wait: true, timeout: {{DefaultParam .DeleteLimit "1m"}} }
- name: Wait until their children are gone
  measurements:
  - {method: ObjectCount, identifier: orphans, action: gather}
