// Package cl2 gives measurements the names, params and pass rules that they have in ClusterLoader2.
package cl2

import (
	"slices"

	"github.com/plimsoll/plimsoll/framework"
)

// Methods describes ClusterLoader2's Methods to scenario files. PodStartupLatency and
// SchedulingThroughput are in package pods.
func Methods() []framework.Method {
	return slices.Concat([]framework.Method{
		controlledPodsMethod(),
		runningPodsMethod(),
		genericObjectsMethod(),
		nodesMethod(),
		claimsMethod(),
		volumesMethod(),
		serviceLatencyMethod(),
		availabilityMethod(),
		responsivenessMethod(),
		testMetricsMethod(),
		systemPodsMethod(),
		oomsMethod(),
		nodeHealthMethod(),
		prometheusMethod(),
		timerMethod(),
		sleepMethod(),
		execMethod(),
		finishedJobsMethod(),
		jobLatencyMethod(),
		etcdMethod(),
		schedulingMethod(),
		throughputMethod(),
		restartsMethod(),
		usageMethod(),
		profileMethod("CPUProfile", "cpu"),
		profileMethod("MemoryProfile", "heap"),
		profileMethod("BlockProfile", "block"),
	}, skippedMethods())
}

// blank returns a fold that needs no set-up before its Attach.
func blank[F any]() *F { return new(F) }

// skipping returns the needs of a config that leaves one part unmeasured.
func skipping(reason string) framework.Needs {
	return framework.Needs{Skips: []framework.Skip{{Reason: reason}}}
}
