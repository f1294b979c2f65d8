// Package scrape follows a program's own Prometheus metrics over time, through restarts.
package scrape

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/reports"
)

// MaxSeries is how many label sets are taken from one target.
const MaxSeries = 10_000

// ErrTooMany refuses more.
var ErrTooMany = fmt.Errorf("there are over %d label sets, which is more than a report can hold", MaxSeries)

// Family asks for a metric. With By, it is a histogram that is summed over all other labels as it is read.
type Family struct {
	Name string
	By   []string
}

// Kind is the type of a metric.
type Kind int

// The kinds. The last two have no values here, as they do not say what was observed between two scrapes.
const (
	KindHistogram Kind = iota
	KindCounter
	KindGauge
	KindSummary
	KindGaugeHistogram
)

// Series is one label set of a [Family].
type Series struct {
	Family string
	Kind   Kind              `json:",omitempty"`
	Labels map[string]string `json:",omitempty"`
	// Buckets has one bucket for a counter, and Value is a gauge's, within ±[reports.Infinite].
	Buckets Histogram `json:",omitempty"`
	Value   float64   `json:",omitempty"`
	// Unsure is how much more than Buckets an increase is, if what looked like a restart was one.
	Unsure float64 `json:"-"`
}

// Key tells a series from all others. As in Prometheus, a label with an empty value is the same as no label.
func (s Series) Key() string {
	for _, value := range s.Labels {
		if value == "" {
			s.Labels = maps.Clone(s.Labels)
			maps.DeleteFunc(s.Labels, func(_, value string) bool { return value == "" })
			break
		}
	}
	return s.spelling()
}

// spelling is the series as its page has it.
func (s Series) spelling() string { return reports.Metric{Name: s.Family, Labels: s.Labels}.ID() }

// Keeping returns the series with only these labels. With nil, it keeps them all.
func (s Series) Keeping(labels []string) Series {
	if labels != nil {
		s.Labels = maps.Clone(s.Labels)
		maps.DeleteFunc(s.Labels, func(label, _ string) bool { return !slices.Contains(labels, label) })
	}
	return s
}

// Plus returns the series with the counts of another added.
func (s Series) Plus(other Series) Series {
	s.Buckets = s.Buckets.Plus(other.Buckets)
	s.Unsure += other.Unsure
	return s
}

// Page is one answer of one process. A figure that it does not give is 0.
type Page struct {
	Target string
	At     time.Time
	// Fresh marks the first answer of a target that began after the first round.
	Fresh bool
	// Started is the process's start, in Unix seconds.
	Started, CPUSeconds, MemoryBytes float64
	Series                           map[string]Series
	// NaN has the gauges that have no value. They are not in Series.
	NaN []Series `json:",omitempty"`
}

func (p Page) hasGauge() bool {
	for _, s := range p.Series {
		if s.Kind == KindGauge {
			return true
		}
	}
	return len(p.NaN) > 0
}

// sameProcess allows for a start time that is derived from the machine's boot time, and so drifts by whole seconds.
func (p Page) sameProcess(other Page) bool {
	drift := math.Abs(p.Started - other.Started)
	return p.Target == other.Target && drift < 1.5 && math.Abs(drift-math.Round(drift)) < 0.005
}
