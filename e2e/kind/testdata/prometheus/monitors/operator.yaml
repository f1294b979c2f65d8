apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {name: operator, namespace: monitoring}
spec:
  namespaceSelector: {matchNames: ["{{.Prefix}}-1"]}
  selector:
    matchLabels: {app: monitored-operator}
  podMetricsEndpoints: [{port: metrics}]
