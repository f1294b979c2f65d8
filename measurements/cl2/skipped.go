package cl2

import (
	"errors"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/faults"
)

// skippedMethods are known, so that configs which use them load, and are reported as skipped.
func skippedMethods() []framework.Method {
	const (
		prometheus = "its queries are not built in; GenericPrometheusQuery can run them"
		probes     = "it needs ClusterLoader2's probe pods"
		workers    = "it needs ClusterLoader2's worker pods on real nodes"
		cloud      = "it needs a cloud provider"
	)
	methods := []framework.Method{
		{Name: "ChaosMonkey", Skip: "as a Method it needs a cloud provider; use the top-level chaosMonkey, or a fault step"},
		{Name: "CiliumEndpointPropagationDelay", Skip: prometheus, OnlyWithPrometheus: true},
		{Name: "DnsLookupLatency", Skip: probes, OnlyWithPrometheus: true},
		{Name: "DNSPerformanceK8sHostnames", Skip: workers},
		{Name: "DnsPropagation", Skip: probes, OnlyWithPrometheus: true},
		{Name: "InClusterAPIServerRequestLatency", Skip: probes, OnlyWithPrometheus: true},
		{Name: "InClusterNetworkLatency", Skip: probes, OnlyWithPrometheus: true},
		{Name: "KubeStateMetricsLatency", Skip: "it needs kube-state-metrics"},
		{Name: "LoadBalancerNodeSyncLatency", Skip: cloud},
		{Name: "MetricsForE2E", Skip: "raw metrics are not dumped; ControlPlaneUsage and APIResponsiveness read them"},
		{Name: "MetricsServerPrometheus", Skip: prometheus, OnlyWithPrometheus: true},
		{Name: "NegLatency", Skip: cloud, OnlyWithPrometheus: true},
		{Name: "NetworkPerformanceMetrics", Skip: workers},
		{Name: "NetworkPolicyEnforcement", Skip: workers},
		{
			Name:               "NetworkProgrammingLatency",
			Skip:               prometheus + ", and EndpointsConsistency measures the lag up to the slices",
			OnlyWithPrometheus: true,
		},
		{Name: "NodeLocalDNSLatencyPrometheus", Skip: prometheus, OnlyWithPrometheus: true},
		{Name: "PodPeriodicCommand", Skip: "commands are not run inside pods"},
		{
			Name:  "RestartApiserver",
			Skip:  "it runs, as a stopComponent fault, only alone in its step and on a local or kind cluster",
			Fault: apiServerRestart,
		},
		{Name: "SLOMeasurement", Skip: probes, OnlyWithPrometheus: true},
		{Name: "WindowsResourceUsagePrometheus", Skip: prometheus, OnlyWithPrometheus: true},
	}
	for i := range methods {
		methods[i].Summary = "A ClusterLoader2 Method that is skipped."
	}
	return methods
}

// apiServerRestart returns the fault that stands in for RestartApiserver. A fault is undone even after
// the run is killed, which no measurement can promise.
func apiServerRestart(decode func(config any) error) (faults.Spec, error) {
	config := struct {
		DownSeconds  int           `json:"downSeconds"`
		ReadyTimeout time.Duration `json:"readyTimeout"`
		Action       string        `json:"action"`
	}{DownSeconds: 30}
	if err := decode(&config); err != nil {
		return faults.Spec{}, err
	}
	if config.DownSeconds < 0 {
		return faults.Spec{}, errors.New("downSeconds cannot be negative")
	}
	// A fault with no duration would last to the end of the run.
	down := max(time.Duration(config.DownSeconds)*time.Second, time.Millisecond)
	return faults.Spec{Type: faults.StopComponent, Component: clusters.APIServer, Duration: down}, nil
}
