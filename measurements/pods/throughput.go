package pods

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/measurements/internal/podview"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
	"github.com/plimsoll/plimsoll/measurements/internal/timing"
	"github.com/plimsoll/plimsoll/reports"
)

const (
	throughputName  = "SchedulingThroughput"
	defaultInterval = 5 * time.Second
)

var (
	throughputMetric = framework.MetricInfo{Name: "throughput", Unit: reports.PerSecond, Better: reports.Higher, Distribution: true, Doc: "Pods bound per second, in each interval that had any."}
	meanMetric       = framework.MetricInfo{Name: "throughput.mean", Unit: reports.PerSecond, Better: reports.Higher, Doc: "Pods bound per second over all, less the pauses longer than an interval."}
	scheduledMetric  = framework.MetricInfo{Name: "scheduled", Unit: reports.Count, Better: reports.Neutral, Doc: "Pods bound to a node since the start."}
)

// ThroughputConfig selects pods, and bounds their rate of scheduling.
type ThroughputConfig struct {
	Namespace     string `json:"namespace"     doc:"Default: all namespaces."`
	LabelSelector string `json:"labelSelector" doc:"Selects pods by label."`
	FieldSelector string `json:"fieldSelector" doc:"Selects pods by field."`

	Interval         time.Duration `json:"measurmentInterval" doc:"The time that each sample covers, spelt as in ClusterLoader2. Read at the start. Default: 5s."`
	Threshold        float64       `json:"threshold"          doc:"The least throughput.max, in pods per second."`
	EnableViolations *bool         `json:"enableViolations"   doc:"Whether a missed threshold fails. Default: true."`
}

// Validate reports all that is wrong with the config.
func (c ThroughputConfig) Validate() error {
	return errors.Join(selection.Validate(c.query()), selection.NotNegative("the interval", c.Interval), selection.NotNegative("threshold", c.Threshold))
}

func (c ThroughputConfig) query() framework.Query {
	return framework.Query{Namespace: c.Namespace, LabelSelector: c.LabelSelector, FieldSelector: c.FieldSelector}
}

// SchedulingThroughput measures the rate at which pods are bound to nodes.
type SchedulingThroughput struct {
	config ThroughputConfig
	env    *framework.Env
	loop   *framework.Loop

	interval time.Duration
	rates    reports.Samples
	open     window
	total    reports.Timeline
	// late counts the bindings that may belong to an earlier window than the one that they were seen in.
	scheduled, late int
	// busy sums the gaps between bindings, but for idle ones. Lateness at the ends of a burst may hide slack more.
	busy, slack time.Duration
	gaps        int
}

// window is one interval of a burst of bindings. A burst ends at a pause as long as an interval.
type window struct {
	start, last time.Time
	// sure counts the bindings that cannot have happened before start.
	count, sure int
	// before and beforeLast are the count and last binding of the burst's previous window.
	before     int
	beforeLast time.Time
}

// NewSchedulingThroughput returns a measurement that is not yet started.
func NewSchedulingThroughput(config ThroughputConfig) *SchedulingThroughput {
	return &SchedulingThroughput{config: config, interval: cmp.Or(config.Interval, defaultInterval)}
}

// Start begins to watch. Pods that are bound already do not count. A second Start does nothing.
func (m *SchedulingThroughput) Start(ctx context.Context, env *framework.Env) (err error) {
	if err := m.config.Validate(); err != nil || m.loop != nil {
		return err
	}
	m.env = env
	m.loop, err = podview.Follow(ctx, env, m.config.query(), m.onPod)
	return err
}

func (m *SchedulingThroughput) onPod(e podview.Event) {
	if e.Initial || e.New == nil || e.New.Value.Node.Empty() || e.Old != nil && !e.Old.Value.Node.Empty() {
		return
	}
	if e.Old == nil && !e.Partial && e.New.Value.Phase != podview.Pending {
		return // bound long ago, and only now selected
	}
	w := &m.open
	if gap := e.At.Sub(w.last); w.count == 0 || gap >= m.interval {
		m.closeBurst(&m.rates)
		*w = window{start: e.At}
		m.slack += e.At.Sub(e.Earliest)
	} else {
		m.busy += gap
		m.gaps++
		if end := w.start.Add(m.interval); !e.At.Before(end) {
			m.addRate(&m.rates, float64(w.count)/m.interval.Seconds())
			*w = window{start: end, before: w.count, beforeLast: w.last}
		}
	}
	w.last = e.At
	w.count++
	if e.Earliest.Before(w.start) {
		m.late++
	} else {
		w.sure++
	}
	m.scheduled++
	m.total.Set(e.At, float64(m.scheduled))
}

func (m *SchedulingThroughput) addRate(rates *reports.Samples, rate float64) {
	rates.AddRange(rate, rate*float64(m.open.sure)/float64(m.open.count), rate)
}

// closeBurst adds the open window as a burst's last. That one is partly idle, so it is rated over its
// busy part; but never above the window before it, lest two pods in a millisecond set the maximum.
func (m *SchedulingThroughput) closeBurst(rates *reports.Samples) {
	w := &m.open
	if w.count == 0 {
		return
	}
	rate := float64(w.count) / m.interval.Seconds()
	if w.before > w.count {
		rate = min(float64(w.count)/w.last.Sub(w.beforeLast).Seconds(), float64(w.before)/m.interval.Seconds())
	}
	m.addRate(rates, rate)
}

// Gather reports on every binding since Start.
func (m *SchedulingThroughput) Gather(ctx context.Context) (reports.Result, error) {
	return m.GatherWith(ctx, m.config)
}

// GatherWith is Gather with another threshold. The config must select what the first one did.
func (m *SchedulingThroughput) GatherWith(ctx context.Context, config ThroughputConfig) (reports.Result, error) {
	if m.loop == nil {
		return reports.Result{}, selection.ErrNotStarted
	}
	if config.query() != m.config.query() {
		return reports.Result{}, selection.ErrChanged
	}
	if err := config.Validate(); err != nil {
		return reports.Result{}, err
	}
	result := reports.Result{Method: throughputName}
	m.loop.Settle(ctx, framework.State, 0, func() bool { return true }, func(stale error) {
		m.measure(&result, stale)
		if stale != nil {
			result.Doubt(stale.Error())
		}
		rule := "throughput.max >= " + strconv.FormatFloat(config.Threshold, 'f', -1, 64)
		enforced := config.Threshold > 0 && ptr.Deref(config.EnableViolations, true)
		switch {
		case m.scheduled == 0:
			result.Decide(scheduledMetric.Name, reports.Inconclusive, "no "+selection.Describe("pod", config.query())+" was seen to be scheduled")
			if enforced {
				result.Require(rule, "")
			}
		case enforced:
			result.Require(rule, "")
		default:
			result.Decide(scheduledMetric.Name, reports.Pass, "")
			if config.Threshold > 0 {
				result.Notes = append(result.Notes, fmt.Sprintf("%s is not checked: enableViolations is false", rule))
			}
		}
	})
	return result, nil
}

func (m *SchedulingThroughput) measure(result *reports.Result, stale error) {
	rates := m.rates.Clone()
	m.closeBurst(rates)
	result.AddSamples(throughputMetric.Like(), rates)
	for i, metric := range result.Metrics {
		low, high := metric.Bounds()
		result.Metrics[i] = metric.Between(low, high+float64(m.late)/m.interval.Seconds())
	}
	if m.busy > 0 {
		mean := meanMetric.Of(float64(m.gaps)/m.busy.Seconds(), m.scheduled)
		high := mean.Value
		if m.late > 0 {
			high = math.Inf(1)
		}
		result.Add(mean.Between(float64(m.gaps)/(m.busy+m.slack).Seconds(), high))
	}
	result.Add(timing.Total(scheduledMetric.Of(float64(m.scheduled), m.scheduled), m.loop.BlindSpells(), stale))
	if _, lossy := timing.LongestLoss(m.loop.BlindSpells()); lossy || stale != nil {
		// Pods may have been bound and deleted unseen.
		for i, metric := range result.Metrics {
			if low, _ := metric.Bounds(); metric.Unit == reports.PerSecond {
				result.Metrics[i] = metric.Between(low, math.Inf(1))
			}
		}
	}
	result.AddTimeline(scheduledMetric.Like(), &m.total, m.env.Now())
}

// Close ends the watches before the environment does.
func (m *SchedulingThroughput) Close() {
	if m.loop != nil {
		m.loop.Close()
	}
}
