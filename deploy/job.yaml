# Runs a scenario inside the cluster. The Job's log is the report, as JSON.
apiVersion: v1
kind: ConfigMap
metadata: {name: plimsoll-scenario, namespace: plimsoll}
data:
  scenario.yaml: |
    apiVersion: plimsoll/v1
    name: in-cluster
    namespace: {number: 1, prefix: plimsoll-load, enableExistingNamespaces: true}
    measurements:
    - method: PodStartupLatency
      params: {namespace: plimsoll-load-1, threshold: 30s}
    steps:
    - apply:
        manifest:
          apiVersion: apps/v1
          kind: Deployment
          metadata: {name: load}
          spec:
            replicas: {{DefaultParam .PODS 4}}
            selector:
              matchLabels: {app: load}
            template:
              metadata:
                labels: {app: load}
              spec:
                automountServiceAccountToken: false
                containers:
                - {name: pause, image: "{{.ImageRegistry}}/pause:3.10"}
    - measurements:
      - method: ReplicaExpectations
        params: {kind: Deployment, namespace: plimsoll-load-1, name: load}
---
apiVersion: batch/v1
kind: Job
metadata: {name: plimsoll, namespace: plimsoll}
spec:
  backoffLimit: 0 # a failed verdict is not to be retried until it passes
  template:
    spec:
      serviceAccountName: plimsoll
      restartPolicy: Never
      terminationGracePeriodSeconds: 120 # to gather, report and clean up
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: plimsoll
        image: localhost/plimsoll:dev
        imagePullPolicy: IfNotPresent
        args: [run, /scenario/scenario.yaml, --in-cluster, --report-dir=/tmp/report, --format=json, --quiet]
        env:
        - {name: PLIMSOLL_CACHE, value: /tmp/cache}
        resources:
          requests: {cpu: 100m, memory: 64Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: scenario, mountPath: /scenario}
        - {name: tmp, mountPath: /tmp}
      volumes:
      - {name: scenario, configMap: {name: plimsoll-scenario}}
      - {name: tmp, emptyDir: {}}
