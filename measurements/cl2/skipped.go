package cl2

import "github.com/plimsoll/plimsoll/framework"

// skippedMethods are known, so that configs which use them load, and are reported as skipped.
func skippedMethods() []framework.Method {
	const (
		prometheus = "its queries are not built in; GenericPrometheusQuery can run them"
		probes     = "it needs ClusterLoader2's probe pods"
		workers    = "it needs ClusterLoader2's worker pods on real nodes"
		cloud      = "it needs a cloud provider"
	)
	var methods []framework.Method
	for _, skipped := range [][2]string{
		{"ChaosMonkey", "as a Method it needs a cloud provider; use the top-level chaosMonkey, or a fault step"},
		{"CiliumEndpointPropagationDelay", prometheus},
		{"DnsLookupLatency", probes},
		{"DNSPerformanceK8sHostnames", workers},
		{"DnsPropagation", probes},
		{"InClusterAPIServerRequestLatency", probes},
		{"InClusterNetworkLatency", probes},
		{"KubeStateMetricsLatency", "it needs kube-state-metrics"},
		{"LoadBalancerNodeSyncLatency", cloud},
		{"MetricsForE2E", "raw metrics are not dumped; ControlPlaneUsage and APIResponsiveness read them"},
		{"MetricsServerPrometheus", prometheus},
		{"NegLatency", cloud},
		{"NetworkPerformanceMetrics", workers},
		{"NetworkPolicyEnforcement", workers},
		{"NetworkProgrammingLatency", prometheus + ", and EndpointsConsistency measures the lag up to the slices"},
		{"NodeLocalDNSLatencyPrometheus", prometheus},
		{"PodPeriodicCommand", "commands are not run inside pods"},
		{"ResourceClaimAllocationLatency", "dynamic resource allocation is not measured"},
		{"RestartApiserver", "it runs, as a stopComponent fault, only alone in its step and on a local or kind cluster"},
		{"SLOMeasurement", probes},
		{"WindowsResourceUsagePrometheus", prometheus},
	} {
		methods = append(methods, framework.Method{Name: skipped[0], Summary: "A ClusterLoader2 Method that is skipped.", Skip: skipped[1]})
	}
	return methods
}
