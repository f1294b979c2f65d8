package apiserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/measurements/internal/scrape"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
	"github.com/plimsoll/plimsoll/reports"
)

const usageName = "ControlPlaneUsage"

var (
	cpuSecondsMetric = framework.MetricInfo{Name: "cpu.seconds", Unit: reports.Seconds, Better: reports.Lower, Doc: "CPU time since Start, by the label component: apiserver, controller-manager or scheduler."}
	cpuMeanMetric    = framework.MetricInfo{Name: "cpu.mean", Unit: reports.Cores, Better: reports.Lower, Doc: "CPU time over elapsed time, by component."}
	cpuMaxMetric     = framework.MetricInfo{Name: "cpu.max", Unit: reports.Cores, Better: reports.Lower, Doc: "The highest mean between two scrapes at least a second apart, by component."}
	memoryMetric     = framework.MetricInfo{Name: "memory.max", Unit: reports.Bytes, Better: reports.Lower, Doc: "The most resident memory at any scrape, by component."}
	restartsMetric   = framework.MetricInfo{Name: "restarts", Unit: reports.Count, Better: reports.Lower, Exact: true, Doc: "Restarts, by component. Several between two scrapes count as one."}
)

// UsageConfig is the params of ControlPlaneUsage.
type UsageConfig struct {
	Period time.Duration `json:"period" doc:"Time between scrapes. Default: 30s."`
}

// Validate reports what is wrong with the config.
func (c UsageConfig) Validate() error { return selection.NotNegative("period", c.Period) }

func usageMethod() framework.Method {
	return framework.Define(framework.Method{
		Name:     usageName,
		Summary:  "Measures the CPU and memory of the API server, the controller manager and the scheduler.",
		PassRule: "Each component that could be read at start can be read at gather.",
		Metrics:  []framework.MetricInfo{cpuSecondsMetric, cpuMeanMetric, cpuMaxMetric, memoryMetric, restartsMetric},
	}, NewUsage)
}

// Usage is ControlPlaneUsage.
type Usage struct {
	config     UsageConfig
	env        *framework.Env
	components []followed
	unread     []string
}

type followed struct {
	name clusters.Component
	*scrape.Follower
}

// NewUsage returns a measurement that has yet to be started.
func NewUsage(config UsageConfig) *Usage { return &Usage{config: config} }

// Start takes the baseline of each component that can be read. It is an error if none can.
func (m *Usage) Start(ctx context.Context, env *framework.Env) error {
	if err := m.config.Validate(); err != nil || m.env != nil {
		return err
	}
	var failures []error
	for _, name := range []clusters.Component{clusters.APIServer, clusters.ControllerManager, clusters.Scheduler} {
		source, err := scrape.SourceOf(env, name)
		follower := scrape.NewFollower(source, env.Now)
		if err == nil {
			if err = follower.Scrape(ctx); err != nil {
				err = fmt.Errorf("%s: %w", name, err)
			}
		}
		if err != nil {
			failures, m.unread = append(failures, err), append(m.unread, "not measured: "+err.Error())
			continue
		}
		follower.Keep(env, cmp.Or(m.config.Period, defaultPeriod))
		m.components = append(m.components, followed{name, follower})
	}
	if len(m.components) == 0 {
		m.unread = nil
		return errors.Join(failures...)
	}
	m.env = env
	return nil
}

// Close ends the scrapes before the environment does.
func (m *Usage) Close() {
	for _, c := range m.components {
		c.Stop()
	}
}

// Gather reports on the time since Start.
func (m *Usage) Gather(ctx context.Context) (reports.Result, error) {
	if m.env == nil {
		return reports.Result{}, errNotStarted
	}
	r := reports.Result{Method: usageName, Notes: append([]string(nil), m.unread...)}
	for _, c := range m.components {
		stale := c.Scrape(ctx)
		c.Read(func(t *scrape.Totals) {
			if t.MemoryPeak == 0 {
				r.Notes = append(r.Notes, fmt.Sprintf("not measured: %s gives no process metrics", c.name))
				return
			}
			addUsage(&r, c.name, t, m.env.Now())
			r.Decide("", reports.Pass, "")
		})
		if stale != nil {
			r.Doubt(fmt.Sprintf("the %s could not be read at gather: %v", c.name, stale))
		}
	}
	if r.Verdict == "" {
		r.Doubt("no component gives process metrics")
	}
	return r, nil
}

func addUsage(r *reports.Result, name clusters.Component, t *scrape.Totals, now time.Time) {
	labels := map[string]string{"component": string(name)}
	cpu := cpuSecondsMetric.Of(t.CPUSeconds, t.Scrapes)
	if t.Restarts > 0 {
		cpu = cpu.Between(t.CPUSeconds, math.Inf(1))
		r.Notes = append(r.Notes, lostToRestart(string(name), t))
	}
	r.Add(labelled(cpu, labels))
	if t.Watched > 0 {
		mean := t.CPUSeconds / t.Watched.Seconds()
		r.Add(labelled(cpuMeanMetric.Of(mean, t.Scrapes), labels), labelled(cpuMaxMetric.Of(max(t.CPUPeak, mean), t.Scrapes), labels))
	}
	r.Add(labelled(memoryMetric.Of(t.MemoryPeak, t.Scrapes), labels), labelled(restartsMetric.Of(float64(t.Restarts), t.Scrapes), labels))
	r.AddTimeline(reports.Metric{Name: "memory", Unit: reports.Bytes, Labels: labels}, &t.Memory, now)
	if t.Processes > 1 {
		r.Notes = append(r.Notes, fmt.Sprintf("%d replicas of the %s answered in turn: their CPU time is added up", t.Processes, name))
	}
}
