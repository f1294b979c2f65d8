// Package apiserver measures the control plane by its own metrics, with no Prometheus.
//
// Each measurement takes the difference of a component's counters between Start and Gather. The API server is
// read at /metrics. The scheduler and the controller manager are read through the cluster's provider, where it can.
package apiserver

import (
	"fmt"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/measurements/internal/scrape"
	"github.com/plimsoll/plimsoll/reports"
)

// defaultPeriod is long, as a scrape is real work for an API server.
const defaultPeriod = 30 * time.Second

var unseenMetric = framework.MetricInfo{
	Name: "unseen", Unit: reports.Seconds, Better: reports.Lower,
	Doc: "The time from the last scrape to a restart. The counts of that time are lost.",
}

// Methods describes APIResponsiveness, ControlPlaneUsage and SchedulingMetrics to scenario files.
func Methods() []framework.Method {
	return []framework.Method{responsivenessMethod(), usageMethod(), schedulingMethod()}
}

func lostToRestart(what string, t *scrape.Totals) string {
	return fmt.Sprintf("the %s restarted, and up to %s of its counts were lost", what, reports.Seconds.Format(t.Unseen.Seconds()))
}
