package apiserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/measurements/internal/scrape"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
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
		return schedulerHistogram{
			scrape.Family{Name: "scheduler_" + family + "_duration_seconds", By: by},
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
	Period time.Duration `json:"period" doc:"Time between scrapes, which bounds what a restart loses. Default: 30s."`
}

// Validate reports what is wrong with the config.
func (c SchedulingConfig) Validate() error { return selection.NotNegative("period", c.Period) }

func schedulingMethod() framework.Method {
	metrics := []framework.MetricInfo{unseenMetric}
	for _, h := range schedulerHistograms() {
		metrics = append(metrics, h.metric)
	}
	return framework.Define(framework.Method{
		Name:     schedulingName,
		Summary:  "Measures the scheduler's latency from its own histograms. It is skipped on a cluster that gives no access to them.",
		PassRule: "The scheduler made an attempt.",
		Metrics:  metrics,
		Actions:  []string{"reset"},
	}, NewScheduling)
}

// Scheduling is SchedulingMetrics.
type Scheduling struct {
	config   SchedulingConfig
	env      *framework.Env
	follower *scrape.Follower
}

// NewScheduling returns a measurement that has yet to be started.
func NewScheduling(config SchedulingConfig) *Scheduling { return &Scheduling{config: config} }

// Start takes the baseline.
func (m *Scheduling) Start(ctx context.Context, env *framework.Env) error {
	if err := m.config.Validate(); err != nil || m.env != nil {
		return err
	}
	return m.begin(ctx, env)
}

func (m *Scheduling) begin(ctx context.Context, env *framework.Env) error {
	source, err := scrape.SourceOf(env, clusters.Scheduler)
	if errors.Is(err, scrape.ErrNoSource) {
		m.env = env
		return nil
	} else if err != nil {
		return err
	}
	var families []scrape.Family
	for _, h := range schedulerHistograms() {
		families = append(families, h.Family)
	}
	follower := scrape.NewFollower(source, env.Now, families...)
	if err := follower.Scrape(ctx); err != nil {
		return fmt.Errorf("read the scheduler's metrics: %w", err)
	}
	m.follower.Stop()
	follower.Keep(env, cmp.Or(m.config.Period, defaultPeriod))
	m.env, m.follower = env, follower
	return nil
}

// Act serves the action reset of a scenario: it takes a new baseline, and leaves the scheduler's counters alone.
func (m *Scheduling) Act(ctx context.Context, _ string, _ SchedulingConfig) error {
	if m.env == nil {
		return errNotStarted
	}
	return m.begin(ctx, m.env)
}

// Close ends the scrapes before the environment does.
func (m *Scheduling) Close() { m.follower.Stop() }

// Gather reports on the attempts since Start.
func (m *Scheduling) Gather(ctx context.Context) (reports.Result, error) {
	r := reports.Result{Method: schedulingName}
	if m.env == nil {
		return r, errNotStarted
	}
	if m.follower == nil {
		r.Decide("", reports.Skipped, "this cluster gives no access to the scheduler's metrics")
		return r, nil
	}
	if err := m.follower.Scrape(ctx); err != nil {
		r.Doubt(fmt.Sprintf("the scheduler could not be read at gather: %v", err))
	}
	m.follower.Read(func(t *scrape.Totals) {
		keys := slices.SortedFunc(maps.Keys(t.Histograms), func(a, b scrape.Key) int { return cmp.Compare(a.Labels[0], b.Labels[0]) })
		for _, h := range schedulerHistograms() {
			for _, key := range keys {
				if key.Family != h.Name {
					continue
				}
				like := h.metric.Like()
				if len(h.By) > 0 {
					like.Labels = map[string]string{h.By[0]: key.Labels[0]}
				}
				r.Add(t.Histograms[key].Metrics(like)...)
			}
		}
		if len(r.Metrics) == 0 {
			r.Decide("attempt.p99", reports.Inconclusive, "the scheduler made no attempt")
		} else {
			r.Decide("", reports.Pass, "")
		}
		r.Add(unseenMetric.Of(t.Unseen.Seconds(), t.Scrapes))
		if t.Restarts > 0 {
			r.Notes = append(r.Notes, lostToRestart("scheduler", t))
		}
	})
	return r, nil
}
