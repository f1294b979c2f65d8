// Package pods measures how fast pods are scheduled and started, on the tool's own clock.
package pods

import (
	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
)

// Methods describes PodStartupLatency and SchedulingThroughput to scenario files.
func Methods() []framework.Method {
	return []framework.Method{
		fold.Define(framework.Method{
			Name:    startupName,
			Summary: "Times each new pod from first seen to scheduled, Running and Ready.",
			PassRule: "Each percentile of startup is within its threshold, for all pods and for stateful and stateless pods " +
				"separately. No pod fails before it is Ready. With no new pod the result is inconclusive.",
			Metrics:    startupMetrics(),
			NeedsStart: true,
		}, func() *startup { return &startup{} }),
		fold.Define(framework.Method{
			Name:       throughputName,
			Summary:    "Measures how many pods are bound to nodes per second, leaving idle time out.",
			PassRule:   "throughput.max is at least the threshold. With no pod bound the result is inconclusive.",
			Metrics:    []framework.MetricInfo{throughputMetric, meanMetric, scheduledMetric},
			NeedsStart: true,
		}, func() *throughput { return &throughput{} }),
	}
}
