package cl2

import (
	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/jobs"
	"github.com/plimsoll/plimsoll/measurements/internal/nodes"
	"github.com/plimsoll/plimsoll/measurements/internal/services"
	"github.com/plimsoll/plimsoll/measurements/internal/systempods"
)

const (
	finishedJobsName   = "WaitForFinishedJobs"
	jobLatencyName     = "JobLifecycleLatency"
	serviceLatencyName = "ServiceCreationLatency"
	systemPodsName     = "SystemPodMetrics"
	oomsName           = "ClusterOOMsTracker"
	nodeHealthName     = "NodeHealthTracker"
)

func finishedJobsMethod() framework.Method {
	return fold.Define(framework.Method{
		Name:    finishedJobsName,
		Summary: "Waits until the selected Jobs are Complete or Failed.",
		PassRule: "At least one Job finished, and all existing Jobs finish within the timeout. A Failed Job counts as " +
			"finished. No unfinished Job is deleted during the wait.",
		Metrics: jobs.Metrics(), NeedsStart: true,
	}, blank[jobs.Finished])
}

func jobLatencyMethod() framework.Method {
	return fold.Define(framework.Method{
		Name:     jobLatencyName,
		Summary:  "Times Jobs from creation to start, and from start to completion.",
		PassRule: "A Job was timed. Unfinished Jobs do not fail it, and leave the percentiles open-ended.",
		Metrics:  jobs.LatencyMetrics(), NeedsStart: true,
	}, blank[jobs.Latency])
}

func serviceLatencyMethod() framework.Method {
	return fold.Define(framework.Method{
		Name:     serviceLatencyName,
		Summary:  "Times Services from creation to their first ready endpoint. Nothing connects to them.",
		PassRule: "A Service was timed, and no waitForReady or waitForDeletion timed out.",
		Metrics:  services.Metrics(), Actions: []string{services.WaitForReady, services.WaitForDeletion}, NeedsStart: true,
	}, blank[services.Latency])
}

func systemPodsMethod() framework.Method {
	return fold.Define(framework.Method{
		Name:     systemPodsName,
		Summary:  "Counts container restarts in kube-system. It is skipped where that has no containers.",
		PassRule: "With enableRestartCountCheck, no container restarted more often than its limit.",
		Metrics:  systempods.Metrics(), Actions: []string{systempods.Pause, systempods.Unpause}, NeedsStart: true, StartsAnew: true,
	}, blank[systempods.Restarts])
}

func oomsMethod() framework.Method {
	return fold.Define(framework.Method{
		Name:     oomsName,
		Summary:  "Counts OOM kills on nodes. It is skipped where no node-problem-detector would report them.",
		PassRule: "No process was killed, but for ignored ones.",
		Metrics:  nodes.OOMsMetrics(), NeedsStart: true,
	}, blank[nodes.OOMs])
}

func nodeHealthMethod() framework.Method {
	return fold.Define(framework.Method{
		Name:     nodeHealthName,
		Summary:  "Follows how many nodes are not Ready.",
		PassRule: "At no time were more nodes unhealthy than the threshold, or the ratio of all nodes if that is more.",
		Metrics:  nodes.HealthMetrics(), Actions: []string{"stop"}, NeedsStart: true, StartsAnew: true,
	}, blank[nodes.Health])
}
