package cl2

import "github.com/plimsoll/plimsoll/framework"

// skippedMethods are known, so that configs which use them load, and are reported as skipped.
func skippedMethods() []framework.Method {
	const (
		prometheus = "it needs ClusterLoader2's Prometheus stack; GenericPrometheusQuery can query a server of your own"
		probes     = "it needs ClusterLoader2's probe pods and its Prometheus stack"
		workers    = "it needs ClusterLoader2's worker pods on real nodes"
		ssh        = "it needs SSH access to the control plane"
		profiles   = "profiles are not collected"
		cloud      = "it needs a cloud provider"
	)
	var methods []framework.Method
	for _, skipped := range [][2]string{
		{"BlockProfile", profiles},
		{"ChaosMonkey", "as a Method it needs a cloud provider; use the top-level chaosMonkey, or a fault step"},
		{"CiliumEndpointPropagationDelay", prometheus},
		{"ContainerRestarts", prometheus},
		{"CPUProfile", profiles},
		{"DnsLookupLatency", probes},
		{"DNSPerformanceK8sHostnames", workers},
		{"DnsPropagation", probes},
		{"EtcdMetrics", ssh},
		{"InClusterAPIServerRequestLatency", probes},
		{"InClusterNetworkLatency", probes},
		{"KubeStateMetricsLatency", "it needs kube-state-metrics"},
		{"LoadBalancerNodeSyncLatency", cloud},
		{"MemoryProfile", profiles},
		{"MetricsForE2E", "raw metrics are not dumped; ControlPlaneUsage and APIResponsiveness read them"},
		{"MetricsServerPrometheus", prometheus},
		{"NegLatency", cloud},
		{"NetworkPerformanceMetrics", workers},
		{"NetworkPolicyEnforcement", workers},
		{"NetworkProgrammingLatency", "it needs kube-proxy's metrics in Prometheus; EndpointsConsistency measures the lag up to the slices"},
		{"NodeLocalDNSLatencyPrometheus", prometheus},
		{"PodPeriodicCommand", "commands are not run inside pods"},
		{"PrometheusSchedulingMetrics", "it needs ClusterLoader2's Prometheus stack; SchedulingMetrics reads the scheduler directly"},
		{"ResourceClaimAllocationLatency", "dynamic resource allocation is not measured"},
		{"ResourceUsageSummary", "use ResourceUsage for pods, and ControlPlaneUsage for the control plane"},
		{"RestartApiserver", ssh + "; use a stopComponent fault"},
		{"SchedulingThroughputPrometheus", "it needs ClusterLoader2's Prometheus stack; SchedulingThroughput needs none"},
		{"SLOMeasurement", probes},
		{"WindowsResourceUsagePrometheus", prometheus},
	} {
		methods = append(methods, framework.Method{Name: skipped[0], Summary: "A ClusterLoader2 Method that is skipped.", Skip: skipped[1]})
	}
	return methods
}
