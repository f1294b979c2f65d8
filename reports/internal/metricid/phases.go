package metricid

import "strings"

// MinorPhase returns which of ClusterLoader2's two phases of a pod's start a metric or distribution is of, or "".
// They say little beside startup and schedule.
func MinorPhase(method, name string) string {
	for _, phase := range []string{"create_to_run", "schedule_to_run"} {
		if method == "PodStartupLatency" && strings.Contains(name, phase) {
			return phase
		}
	}
	return ""
}
