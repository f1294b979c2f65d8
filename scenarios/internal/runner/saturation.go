package runner

import (
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/reports"
)

// noteSaturation adds to a result that has just broken a limit on time that this machine's cores were full, if they were.
func (r *run) noteSaturation(outcome *callOutcome) {
	result, timing := outcome.result, outcome.timing
	if result.Verdict != reports.Fail {
		return
	}
	found, brokeLimit := brokenLimitOnTime(result)
	switch {
	case brokeLimit:
		result.Saturation = r.machine.Saturation(timing.Started, time.Now(), found)
	case timing.Timeout > 0:
		result.Saturation = r.machine.Saturation(timing.WaitBegan, timing.WaitBegan.Add(timing.Timeout), 0)
	}
	if result.Saturation != nil {
		result.Saturation.ClusterMayBeRemote = r.cluster(result.Cluster).Cluster.Info().Provider == clusters.Existing
	}
}

// brokenLimitOnTime reports whether a duration was too long, or a rate too low. found is the longest such duration.
func brokenLimitOnTime(result *reports.Result) (found time.Duration, broken bool) {
	for _, check := range result.Checks {
		if check.Verdict != reports.Fail {
			continue
		}
		for _, m := range result.Metrics {
			if m.Name != check.Metric || !worsensWithoutCPU(m) {
				continue
			}
			broken = true
			if m.Unit == reports.Seconds {
				found = max(found, time.Duration(m.Value*float64(time.Second)))
			}
		}
	}
	return found, broken
}

func worsensWithoutCPU(m reports.Metric) bool {
	isCPUTime := strings.Contains(m.Name, "cpu")
	isDuration := m.Unit == reports.Seconds && m.Better != reports.Higher && !isCPUTime
	isThroughput := m.Unit == reports.PerSecond && m.Better == reports.Higher
	return isDuration || isThroughput || m.Name == "rate.achieved"
}
