//go:build unix

package cli

import (
	"testing"
)

func prometheusFolder(t *testing.T) func(string) string {
	return folderWith(t, map[string]string{
		"config.yaml": `name: gates
namespace: {number: 1}
tuningSets: [{name: burst, parallelismLimitedLoad: {parallelismLimit: 10}}]
steps:
{{range $action := StringSplit "start,gather"}}
- measurements:
  - Identifier: Rate
    Method: GenericPrometheusQuery
    Params:
      action: {{$action}}
      metricName: Rate
      metricVersion: v1
      enableViolations: true
      queries: [{name: peak, query: 'max_over_time(sum(increase(apiserver_request_total{job="master",resource="configmaps",verb="POST"}[1m]))[%v:])', threshold: 30}]
  - Identifier: Pods
    Method: GenericPrometheusQuery
    Params: {action: {{$action}}, metricName: Pods, metricVersion: v1, enableViolations: true, queries: [{name: pods, query: 'count(kube_pod_info) or vector(0)', threshold: 1}]}
  - {Identifier: Lookups, Method: DnsLookupLatency, Params: {action: {{$action}}, threshold: 1s}}
  - {Identifier: Network, Method: InClusterNetworkLatency, Params: {action: {{$action}}, threshold: 0s}}
{{if eq $action "start"}}
- phases:
  - {namespaceRange: {min: 1, max: 1}, replicasPerNamespace: {{DefaultParam $.MAPS 1}}, tuningSet: burst, objectBundle: [{basename: m, objectTemplatePath: map.txt}]}
{{end}}
{{end}}
`,
		"map.txt":          "{apiVersion: v1, kind: ConfigMap}",
		"cilium.yaml":      "name: cilium\nsteps: [{measurements: [{Identifier: C, Method: CiliumEndpointPropagationDelay, Params: {enableViolations: true}}]}]",
		"command.yaml":     "name: command\nsteps: [{measurements: [{Identifier: C, Method: PodPeriodicCommand, Params: {failOnExecError: false, failOnTimeout: true}}]}]",
		"restart.yaml":     "name: restart\nsteps: [{measurements: [{Identifier: R, Method: RestartApiserver, Params: {downSeconds: 1}}]}]",
		"usage.yaml":       "name: usage\nsteps: [{measurements: [{Identifier: U, Method: ResourceUsageSummary, Params: {resourceConstraints: constraints.txt}}]}]",
		"constraints.txt":  "kube-apiserver: {cpuConstraint: {{.Nodes}}}\ncoredns: {memoryConstraint: 1000}",
		"bad-monitor.yaml": "kind: PodMonitor\nspec: {podMetricsEndpoints: [{path: /}]}",
	})
}

func TestValidateListsWhatTheSameFlagsWouldSkip(t *testing.T) {
	t.Parallel()
	in := prometheusFolder(t)
	wantOutput(t, 0, "GenericPrometheusQuery Rate: the run has no Prometheus", "validate", in("config.yaml"))
	wantOutput(t, 0, `--allow-skip DnsLookupLatency\n[^\n]*Network: [^\n;]*\n[^\n]*Pods: [^\n]*cannot read kube_pod_info; .* --allow-skip GenericPrometheusQuery\n$`, "validate", in("config.yaml"), "--enable-prometheus-server=true")
	wantOutput(t, 0, `Lookups: [^\n;]*\n`, "validate", in("config.yaml"), "--prometheus", "--allow-skip", "DnsLookupLatency")
	wantOutput(t, 2, "did you mean", "validate", in("config.yaml"), "--allow-skip", "DnsLookupLatenc")
	wantOutput(t, 2, "bad-monitor.yaml:1: an endpoint has no port", "validate", in("config.yaml"), "--prometheus", "--prometheus-additional-monitors-path", in("."))
	wantOutput(t, 0, "the constraints of coredns are not checked", "validate", in("usage.yaml"))
	wantOutput(t, 0, "coredns .* without --allow-skip ResourceUsageSummary", "validate", in("usage.yaml"), "--prometheus")
	wantOutput(t, 0, "without --allow-skip CiliumEndpointPropagationDelay", "validate", in("cilium.yaml"), "--prometheus")
	wantOutput(t, 0, "without --allow-skip PodPeriodicCommand", "validate", in("command.yaml"), "--prometheus")
	wantOutput(t, 0, `is valid\n$`, "validate", in("restart.yaml"))
}

func TestNoPrometheusIsBadInput(t *testing.T) {
	in := prometheusFolder(t)
	t.Setenv("PATH", t.TempDir())
	t.Setenv("PLIMSOLL_CACHE", t.TempDir())
	wantOutput(t, 2, "apt-get install prometheus", "run", in("config.yaml"), "--prometheus", "--report-dir", in("out"))
}
