// Package cl2 gives measurements the names, params and pass rules that they have in ClusterLoader2.
package cl2

import "github.com/plimsoll/plimsoll/framework"

// Methods describes ClusterLoader2's Methods to scenario files. PodStartupLatency and
// SchedulingThroughput are in package pods.
func Methods() []framework.Method {
	return append([]framework.Method{
		controlledPodsMethod(),
		runningPodsMethod(),
	}, skippedMethods()...)
}
