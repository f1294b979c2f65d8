# kwok's configuration. Double square brackets are filled in by Plimsoll, and double braces by kwok.
apiVersion: config.kwok.x-k8s.io/v1alpha1
kind: KwokConfiguration
options:
  manageNodesWithLabelSelector: "[[ .Selector ]]"
  cidr: "[[ .PodCIDR ]]"
  nodeLeaseDurationSeconds: [[ .LeaseSeconds ]]
  podPlayStageParallelism: 32
  nodePlayStageParallelism: 16
  nodeLeaseParallelism: 16
  podsOnNodeSyncParallelism: 4
[[- define "stage" ]]
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
[[- end ]]
[[- define "when" ]]
  selector:
    matchExpressions:
    - jq:
        operator: Exists
        key: >-
[[- end ]]
[[- define "live" -]]
.metadata.deletionTimestamp == null and .metadata.annotations["[[ .Manual ]]"] == null
[[- end ]]
[[- define "gatesOpen" -]]
([.spec.readinessGates[]?.conditionType] - [.status.conditions[]? | select(.status == "True") | .type] == [])
[[- end ]]
[[- define "finishing" -]]
(any(.metadata.ownerReferences[]?; .kind == "Job") and all(.spec.containers[]; .image | test("(^|/)pause(-[a-z0-9]+)?([:@][^/]*)?$") | not))
[[- end ]]
[[- define "killable" -]]
(any(.metadata.finalizers[]?; . == "batch.kubernetes.io/job-tracking") and (.status.phase == "Pending" or .status.phase == "Running"))
[[- end ]]
[[- /* The uid keeps a late patch from a new pod of the same name. */]]
[[- define "patchPod" ]]
  steps:
  - patch:
      subresource: status
      template: |
        {{ $now := Now | Quote }}
        metadata: {uid: {{ .metadata.uid | Quote }} }
        status:
[[- end ]]
[[- define "readyCondition" ]]
          {{ $open := true }}
          {{ range $gate := .spec.readinessGates }}
            {{ $passed := false }}
            {{ range $.status.conditions }}{{ if and (eq .type $gate.conditionType) (eq .status "True") }}{{ $passed = true }}{{ end }}{{ end }}
            {{ $open = and $open $passed }}
          {{ end }}
          {{ if $open }}
          - {type: Ready, status: "True", reason: null, message: null, lastTransitionTime: {{ $now }} }
          {{ else }}
          - {type: Ready, status: "False", reason: ReadinessGatesNotReady, lastTransitionTime: {{ $now }} }
          {{ end }}
[[- end ]]

[[- template "stage" ]]
metadata: {name: node-ready}
spec:
  resourceRef: {apiGroup: v1, kind: Node}
  [[- template "when" ]]
          select(.metadata.annotations["[[ .StopRequest ]]"] == null
          and (any(.status.conditions[]?; .type == "Ready" and .status == "True") | not)) | .metadata.name
  steps:
  - patch:
      subresource: status
      root: status
      template: |
        {{ $times := printf "lastHeartbeatTime: %[1]q, lastTransitionTime: %[1]q" Now }}
        conditions:
        - {type: Ready, status: "True", reason: KubeletReady, message: the node is simulated, {{ $times }} }
        - {type: MemoryPressure, status: "False", reason: KubeletHasSufficientMemory, message: null, {{ $times }} }
        - {type: DiskPressure, status: "False", reason: KubeletHasNoDiskPressure, message: null, {{ $times }} }
        - {type: PIDPressure, status: "False", reason: KubeletHasSufficientPID, message: null, {{ $times }} }

[[- /* If the request has been withdrawn meanwhile, its removal fails the whole patch. */]]
[[- template "stage" ]]
metadata: {name: node-stop}
spec:
  resourceRef: {apiGroup: v1, kind: Node}
  [[- template "when" ]]
          select(.metadata.annotations["[[ .StopRequest ]]"] != null) | .metadata.name
  steps:
  - patch:
      type: json
      template: |
        - {op: remove, path: "/metadata/annotations/[[ .StopRequestPointer ]]"}
        - {op: add, path: "/metadata/labels/[[ .StoppedPointer ]]", value: "true"}

[[- template "stage" ]]
metadata: {name: pod-start}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  [[- template "when" ]]
          select(.status.phase == "Pending" and [[ template "live" . ]]) | .metadata.name
  delay: {durationMilliseconds: [[ .PodStartupDelay.Milliseconds ]]}
  [[- template "patchPod" ]]
          phase: Running
          startTime: {{ $now }}
          {{ with NodeIPWith .spec.nodeName }}
          hostIP: {{ Quote . }}
          hostIPs: [{ip: {{ Quote . }} }]
          {{ end }}
          {{ with or .status.podIP (PodIPWith .spec.nodeName (or .spec.hostNetwork false) .metadata.uid .metadata.name .metadata.namespace) }}
          podIP: {{ Quote . }}
          podIPs: [{ip: {{ Quote . }} }, {$patch: replace}]
          {{ end }}
          conditions:
          - {type: PodScheduled, status: "True"}
          - {type: Initialized, status: "True", lastTransitionTime: {{ $now }} }
          - {type: ContainersReady, status: "True", lastTransitionTime: {{ $now }} }
          [[- template "readyCondition" ]]
          containerStatuses:
          {{ range .spec.containers }}
          - {name: {{ Quote .name }}, image: {{ Quote .image }}, ready: true, started: true, state: {running: {startedAt: {{ $now }} } } }
          {{ end }}
          initContainerStatuses:
          {{ range .spec.initContainers }}
          - name: {{ Quote .name }}
            image: {{ Quote .image }}
            ready: true
            {{ if eq (or .restartPolicy "") "Always" }}
            started: true
            state: {running: {startedAt: {{ $now }} } }
            {{ else }}
            state: {terminated: {exitCode: 0, reason: Completed, startedAt: {{ $now }}, finishedAt: {{ $now }} } }
            {{ end }}
          {{ end }}

[[- /* Like a kubelet, keep Ready in step with the containers and the gates. This restores the pods of a node that returns. */]]
[[- template "stage" ]]
metadata: {name: pod-readiness}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  [[- template "when" ]]
          select(.status.phase == "Running" and [[ template "live" . ]]
          and any(.status.conditions[]?; .type == "Ready" and .status == "True") != [[ template "gatesOpen" ]]
          and any(.status.conditions[]?; .type == "ContainersReady" and .status == "True")
          and ([[ template "finishing" ]] | not)) | .metadata.name
  [[- template "patchPod" ]]
          conditions:
          [[- template "readyCondition" ]]

[[- template "stage" ]]
metadata: {name: pod-complete}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  [[- template "when" ]]
          select(.status.phase == "Running" and [[ template "live" . ]] and [[ template "finishing" ]]) | .metadata.name
  delay: {durationMilliseconds: [[ .JobDuration.Milliseconds ]]}
  [[- template "patchPod" ]]
          phase: Succeeded
          conditions:
          - {type: ContainersReady, status: "False", reason: PodCompleted, lastTransitionTime: {{ $now }} }
          - {type: Ready, status: "False", reason: PodCompleted, lastTransitionTime: {{ $now }} }
          containerStatuses:
          {{ range .spec.containers }}
          - name: {{ Quote .name }}
            image: {{ Quote .image }}
            started: false
            state: {terminated: {exitCode: 0, reason: Completed, startedAt: {{ Quote $.status.startTime }}, finishedAt: {{ $now }} } }
          {{ end }}

[[- /* The Job controller may hold a deleted pod until it has reached a final phase. */]]
[[- template "stage" ]]
metadata: {name: pod-kill}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  [[- template "when" ]]
          select(.metadata.deletionTimestamp != null and [[ template "killable" ]]) | .metadata.name
  [[- template "patchPod" ]]
          phase: Failed
          conditions:
          - {type: ContainersReady, status: "False", reason: PodFailed, lastTransitionTime: {{ $now }} }
          - {type: Ready, status: "False", reason: PodFailed, lastTransitionTime: {{ $now }} }

[[- /* With no grace period left the pod goes by itself, and another delete could hit its successor. */]]
[[- template "stage" ]]
metadata: {name: pod-delete}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  [[- template "when" ]]
          select(.metadata.deletionGracePeriodSeconds > 0 and ([[ template "killable" ]] | not)) | .metadata.name
  steps:
  - delete: true

[[- if .Volumes ]]
[[- /* The controller manager binds the claim once its volume exists. */]]
[[- template "stage" ]]
metadata: {name: volume-provision}
spec:
  resourceRef: {apiGroup: v1, kind: PersistentVolumeClaim}
  [[- template "when" ]]
          select(.metadata.annotations["volume.kubernetes.io/storage-provisioner"] == "[[ .Provisioner ]]"
          and .spec.volumeName == null and .metadata.deletionTimestamp == null) | .metadata.name
  steps:
  - apply:
      template: |
        apiVersion: v1
        kind: PersistentVolume
        metadata:
          name: pvc-{{ .metadata.uid }}
          annotations: {pv.kubernetes.io/provisioned-by: "[[ .Provisioner ]]"}
        spec:
          storageClassName: {{ Quote .spec.storageClassName }}
          accessModes: {{ toJson .spec.accessModes }}
          capacity: {storage: {{ Quote .spec.resources.requests.storage }} }
          volumeMode: {{ Quote .spec.volumeMode }}
          persistentVolumeReclaimPolicy: Delete
          hostPath: {path: /simulated/{{ .metadata.uid }} }
          claimRef:
            apiVersion: v1
            kind: PersistentVolumeClaim
            namespace: {{ Quote .metadata.namespace }}
            name: {{ Quote .metadata.name }}
            uid: {{ Quote .metadata.uid }}

[[- template "stage" ]]
metadata: {name: volume-delete}
spec:
  resourceRef: {apiGroup: v1, kind: PersistentVolume}
  [[- template "when" ]]
          select(.metadata.annotations["pv.kubernetes.io/provisioned-by"] == "[[ .Provisioner ]]" and .status.phase == "Released"
          and .spec.persistentVolumeReclaimPolicy == "Delete" and .metadata.deletionTimestamp == null) | .metadata.name
  steps:
  - delete: true
[[- end ]]
