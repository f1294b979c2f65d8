package framework

import (
	"strings"

	"github.com/plimsoll/plimsoll/reports"
)

// MetricInfo declares a metric.
type MetricInfo struct {
	// Name may end in "*" for metrics that the params name.
	Name   string
	Unit   reports.Unit
	Better reports.Direction
	Doc    string
	// Exact marks a correctness count, which a comparison allows no tolerance.
	Exact bool
	// Distribution declares NAME.p50, .p90, .p99 and .max.
	Distribution bool
	// Adds marks a count whose labels divide it up, so that a limit applies to the sum of the parts that it matches.
	// A figure that a fold writes with Count or Total adds up without this.
	Adds bool
	// Labels, if set, are all the labels that the metric has. An expectation on any other is refused before the run.
	Labels []Label
}

// IsPattern reports whether the declaration stands for metrics that the params name.
func (i MetricInfo) IsPattern() bool { return strings.HasSuffix(i.Name, "*") }

// Of returns the declared metric with a value that rests on that many samples.
func (i MetricInfo) Of(value float64, samples int) reports.Metric {
	m := i.Like()
	m.Value, m.Samples = value, samples
	return m
}

// Like returns the declared metric with no value, for AddSamples and AddTimeline.
func (i MetricInfo) Like() reports.Metric {
	return reports.Metric{Name: i.Name, Unit: i.Unit, Better: i.Better, Exact: i.Exact, Adds: i.Adds}
}

// Names lists the metric names that the declaration stands for.
func (i MetricInfo) Names() []string {
	if i.Distribution {
		return []string{i.Name + ".p50", i.Name + ".p90", i.Name + ".p99", i.Name + ".max"}
	}
	return []string{i.Name}
}
