package apiserver

import (
	"cmp"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/params"
	"github.com/plimsoll/plimsoll/measurements/internal/scrape"
	"github.com/plimsoll/plimsoll/reports"
)

const schedulingName = "SchedulingMetrics"

// schedulerHistogram is a histogram of the scheduler's, and the metric that it becomes.
type schedulerHistogram struct {
	scrape.Family
	metric framework.MetricInfo
}

func schedulerHistograms() []schedulerHistogram {
	of := func(family, name, doc string, by ...string) schedulerHistogram {
		kept := append([]string{}, by...) // nil would keep every label
		return schedulerHistogram{
			scrape.Family{Name: "scheduler_" + family + "_duration_seconds", By: kept},
			framework.MetricInfo{Name: name, Unit: reports.Seconds, Better: reports.Lower, Distribution: true, Doc: doc},
		}
	}
	return []schedulerHistogram{
		of("pod_scheduling_sli", "scheduling", "From a pod's entry into the scheduler's queue to its binding, over all attempts."),
		of("scheduling_attempt", "attempt", "One attempt, with its binding, by the label result.", "result"),
		of("scheduling_algorithm", "algorithm", "Choosing a node."),
		of("framework_extension_point", "extension", "All plugins of one stage, by the label extension_point.", "extension_point"),
	}
}

// SchedulingConfig is the params of SchedulingMetrics.
type SchedulingConfig struct {
	Period time.Duration `json:"period" default:"30s" min:"0" doc:"Time between scrapes, which bounds what a restart loses."`

	MasterIP   string `json:"masterIP"   doc:"No effect: the scheduler is read through the cluster's provider."`
	MasterName string `json:"masterName" doc:"No effect, as for masterIP."`
}

// Validate reports what is wrong with the config.
func (c SchedulingConfig) Validate() error { return params.Validate(c) }

func schedulingMethod() framework.Method {
	metrics := []framework.MetricInfo{unseenMetric}
	for _, h := range schedulerHistograms() {
		metrics = append(metrics, h.metric)
	}
	return fold.Define[SchedulingConfig](framework.Method{
		Name: schedulingName,
		Summary: "Measures the scheduler's latency from its own histograms. It is skipped on a cluster that gives no " +
			"access to them.",
		PassRule: "The scheduler made an attempt.",
		Metrics:  metrics,
		Actions:  []string{"reset"},
	}, func() *scheduling { return &scheduling{} })
}

// NewScheduling returns SchedulingMetrics, not yet started.
func NewScheduling(config SchedulingConfig) *fold.Measurement[SchedulingConfig] {
	return fold.New(schedulingName, config, &scheduling{})
}

type scheduling struct {
	poll   *fold.Source
	totals scrape.Totals
}

func (m *scheduling) Attach(sources *fold.Sources, config SchedulingConfig) error {
	*m = scheduling{}
	var families []scrape.Family
	for _, h := range schedulerHistograms() {
		families = append(families, h.Family)
	}
	probe := scrape.Components(sources.Env(), cmp.Or(config.Period, defaultPeriod), families, clusters.Scheduler)
	m.poll = fold.Poll(sources, probe, func(r fold.Reading[scrape.Round]) { m.totals.Add(r.Value.Pages...) })
	return nil
}

// Act serves the action reset: it catches up and takes a new baseline. The scheduler's own counters stay as they are.
func (m *scheduling) Act(string, SchedulingConfig) (fold.Wait, error) {
	return fold.Wait{Then: func() fold.Wait {
		m.totals.Reset()
		return fold.Wait{}
	}}, nil
}

func (m *scheduling) Write(sheet *fold.Sheet, _ SchedulingConfig) {
	if m.totals.Scrapes == 0 {
		sheet.Decide("", reports.Skipped, "this cluster gives no access to the scheduler's metrics")
		return
	}
	sheet = sheet.From(m.poll)
	idle := true
	for _, h := range schedulerHistograms() {
		for _, s := range m.totals.Increases(h.Name) {
			like := h.metric.Like()
			like.Labels = s.Labels
			idle = idle && s.Buckets.Count() == 0
			sheet.OfHistogram().Duration(s.Buckets.Metrics(like)...)
		}
	}
	if idle {
		sheet.Decide("attempt.p99", reports.Inconclusive, "the scheduler made no attempt")
	} else {
		sheet.Decide("", reports.Pass, "")
	}
	sheet.Count(unseenMetric.Of(m.totals.Unseen.Seconds(), m.totals.Scrapes))
	if m.totals.Restarts > 0 {
		sheet.Notef("%s", lostToRestart("scheduler", &m.totals))
	}
}
