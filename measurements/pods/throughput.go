package pods

import (
	"cmp"
	"errors"
	"math"
	"time"

	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/params"
	"github.com/plimsoll/plimsoll/measurements/internal/podview"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
	"github.com/plimsoll/plimsoll/reports"
)

const (
	throughputName  = "SchedulingThroughput"
	defaultInterval = 5 * time.Second
)

var (
	throughputMetric = framework.MetricInfo{
		Name: "throughput", Unit: reports.PerSecond, Better: reports.Higher, Distribution: true,
		Doc: "Pods bound per second, in each interval that had any.",
	}
	meanMetric = framework.MetricInfo{
		Name: "throughput.mean", Unit: reports.PerSecond, Better: reports.Higher,
		Doc: "Pods bound per second over the whole time, leaving out pauses longer than an interval.",
	}
	scheduledMetric = framework.MetricInfo{
		Name: "scheduled", Unit: reports.Count, Better: reports.Neutral,
		Doc: "Pods bound to a node since the start.",
	}
)

// ThroughputConfig selects pods, and bounds their rate of scheduling.
type ThroughputConfig struct {
	Namespace     string `json:"namespace" gather:"fixed" doc:"Default: all namespaces."`
	LabelSelector string `json:"labelSelector" gather:"fixed" doc:"Selects pods by label."`
	FieldSelector string `json:"fieldSelector" gather:"fixed" doc:"Selects pods by field."`

	Interval         time.Duration `json:"measurmentInterval" default:"5s" min:"0" doc:"The time that each sample covers, spelt as in ClusterLoader2. Read at the start."`
	Threshold        float64       `json:"threshold" min:"0" limit:"nonzero" bounds:"throughput.max" doc:"The least throughput.max, in pods per second."`
	EnableViolations *bool         `json:"enableViolations" limit:"switch" doc:"Whether a missed threshold fails. Default: true."`
}

// Validate reports all that is wrong with the config.
func (c ThroughputConfig) Validate() error {
	return errors.Join(selection.Validate(c.query()), params.Validate(c))
}

// Needs says whether the threshold is only reported.
func (c ThroughputConfig) Needs() framework.Needs {
	return framework.Needs{LimitsOff: !ptr.Deref(c.EnableViolations, true)}
}

func (c ThroughputConfig) query() framework.Query {
	return framework.Query{Namespace: c.Namespace, LabelSelector: c.LabelSelector, FieldSelector: c.FieldSelector}
}

type throughput struct {
	params.Adjuster[ThroughputConfig]
	interval time.Duration
	rates    reports.Samples
	open     window
	total    reports.Timeline
	// late counts the bindings that may belong to an earlier window than the one that they were seen in.
	scheduled, late int
	// busy adds up the gaps between the bindings of each burst, and gaps counts them.
	busy time.Duration
	gaps int
	// slack is how much longer the bursts may really have been, as their first bindings were seen late.
	slack time.Duration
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

// NewSchedulingThroughput returns SchedulingThroughput, not yet started.
// It measures the rate at which pods are bound to nodes after Start.
func NewSchedulingThroughput(config ThroughputConfig) *fold.Measurement[ThroughputConfig] {
	return fold.New(throughputName, config, &throughput{})
}

func (m *throughput) Attach(sources *fold.Sources, config ThroughputConfig) error {
	*m = throughput{interval: cmp.Or(config.Interval, defaultInterval)}
	fold.Watch(sources, podview.View, config.query(), m.onPod)
	return nil
}

func (m *throughput) onPod(e podview.Change) {
	if !isBinding(e) {
		return
	}
	w := &m.open
	if gap := e.When.At.Sub(w.last); w.count == 0 || gap >= m.interval {
		m.closeBurst(&m.rates)
		*w = window{start: e.When.At}
		m.slack += e.When.Late
	} else {
		m.busy += gap
		m.gaps++
		if end := w.start.Add(m.interval); !e.When.At.Before(end) {
			m.addRate(&m.rates, float64(w.count)/m.interval.Seconds())
			*w = window{start: end, before: w.count, beforeLast: w.last}
		}
	}
	w.last = e.When.At
	w.count++
	if e.When.NotBefore().Before(w.start) {
		m.late++
	} else {
		w.sure++
	}
	m.scheduled++
	m.total.Set(e.When.At, float64(m.scheduled))
}

// isBinding reports whether a change shows that a pod was bound to a node after the start.
func isBinding(e podview.Change) bool {
	if e.Initial || e.New == nil || e.New.Value.Node.Empty() {
		return false
	}
	if e.Old != nil {
		return e.Old.Value.Node.Empty()
	}
	// A pod that first shows in a later phase, with no gap before, was bound long ago and is only now selected.
	return e.Net || e.New.Value.Phase == podview.Pending
}

// addRate adds the open window's rate. Its lower bound leaves out the bindings that may belong to an earlier window.
func (m *throughput) addRate(rates *reports.Samples, rate float64) {
	rates.AddRange(rate, rate*float64(m.open.sure)/float64(m.open.count), rate)
}

// closeBurst adds the open window as the last of a burst. That window is partly idle, so its rate is taken over its
// busy part. The rate is capped at the previous window's, or two pods in a millisecond would set the maximum.
func (m *throughput) closeBurst(rates *reports.Samples) {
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

func (m *throughput) Write(sheet *fold.Sheet, config ThroughputConfig) {
	rates := m.rates.Clone()
	m.closeBurst(rates)
	var seen reports.Result
	seen.AddSamples(throughputMetric.Like(), rates)
	for _, metric := range seen.Metrics {
		low, high := metric.Bounds()
		// Whichever window a late binding belongs to, a sample is of a window that had at least one.
		low = max(low, min(metric.Value, 1/m.interval.Seconds()))
		sheet.Max(metric.Between(low, high+float64(m.late)/m.interval.Seconds()))
	}
	sheet.Shapes(seen.Distributions...)
	if m.busy > 0 {
		mean := meanMetric.Of(float64(m.gaps)/m.busy.Seconds(), m.scheduled)
		high := mean.Value
		if m.late > 0 {
			high = math.Inf(1)
		}
		sheet.Mean(mean.Between(float64(m.gaps)/(m.busy+m.slack).Seconds(), high))
	}
	sheet.Count(scheduledMetric.Of(float64(m.scheduled), m.scheduled))
	sheet.Series(scheduledMetric, &m.total)

	if m.scheduled == 0 {
		reason := "no " + selection.Describe("pod", config.query()) + " was seen to be scheduled"
		sheet.Decide(scheduledMetric.Name, reports.Inconclusive, reason)
	} else {
		sheet.Decide("", reports.Pass, "")
	}
	switch rule := fold.AtLeast("throughput.max", config.Threshold); {
	case config.Threshold == 0:
	case ptr.Deref(config.EnableViolations, true):
		sheet.Require(rule, "")
	default:
		sheet.Notef("%s is not checked: enableViolations is false", rule)
	}
}
