// Package compare says whether one set of runs is worse than another, and where a
// metric shifted over a history of runs. Runs, not pods, are the samples.
//
// A metric has regressed when it is worse beyond its tolerance, on evidence that outweighs the noise between runs.
// A change past the tolerance without such evidence is inconclusive. Making a new run worse never improves the verdict.
package compare

import (
	"fmt"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/reports"
)

// MinRuns is how many runs each side needs for a statistical test.
const MinRuns = 4

// Comparison is the outcome of setting new runs against base runs.
type Comparison struct {
	Verdict  reports.Verdict `json:"verdict"`
	Scenario string          `json:"scenario"`
	// Problems are why the verdict is not a pass, failures first. Metrics that moved together share one.
	Problems []Problem `json:"problems"`
	Base     Side      `json:"base"`
	New      Side      `json:"new"`
	// Tested is false when there were too few runs to see the noise.
	Tested bool `json:"tested"`
	// Sequential is set if the test allows for a look after each pair of runs.
	Sequential bool `json:"sequential,omitempty"`
	// RunsNeeded is about how many runs a side would settle an inconclusive comparison. It is 0 if more runs would not.
	RunsNeeded int `json:"runsNeeded,omitempty"`
	// Differences are the ways in which the two sides were not run alike.
	Differences []string `json:"differences,omitempty"`
	Notes       []string `json:"notes,omitempty"`
	// Changes has every metric of either side, the most pressing first.
	Changes []Change `json:"changes"`
	// Functions are those that grew most in the runs' profiles. Package profiles finds them.
	Functions []Function `json:"functions,omitempty"`
}

// Function is what one function accounts for in the profiles of each side, as a mean over the runs.
type Function struct {
	// Profile is the kind of profile, such as cpu or heap.
	Profile string       `json:"profile"`
	Name    string       `json:"name"`
	Unit    reports.Unit `json:"unit"`
	Base    float64      `json:"base"`
	New     float64      `json:"new"`
}

// Problem is one reason why a comparison did not pass, as a sentence that stands alone.
type Problem struct {
	Verdict reports.Verdict `json:"verdict"`
	Reason  string          `json:"reason"`
}

// Side is the runs on one side of a comparison.
type Side struct {
	Runs    int               `json:"runs"`
	Reports []*reports.Report `json:"-"`
}

// Subject names a metric in a way that holds across runs.
type Subject struct {
	Method     string `json:"method"`
	Identifier string `json:"identifier"`
	// Cluster is empty when the runs have only one.
	Cluster string `json:"cluster,omitempty"`
	// Gather counts from 1 for an earlier gather of the measurement, and is 0 for its last.
	Gather int `json:"gather,omitempty"`
	// Metric is the name with its labels. A * stands for a generated part that differs between runs.
	Metric string `json:"metric"`
}

// Measurement names the measurement that the metric belongs to.
func (s Subject) Measurement() string {
	name := s.Identifier
	if name == "" {
		name = s.Method
	}
	if s.Cluster != "" {
		name += " on " + s.Cluster
	}
	if s.Gather > 0 {
		name += fmt.Sprintf(" #%d", s.Gather)
	}
	return name
}

// String names the metric and its measurement.
func (s Subject) String() string { return s.Metric + " of " + s.Measurement() }

// Change is what became of one metric.
type Change struct {
	Subject
	Unit   reports.Unit      `json:"unit"`
	Better reports.Direction `json:"better"`
	Status Status            `json:"status"`
	// Base and New are nil for a side that lacks the metric.
	Base *Sample `json:"base,omitempty"`
	New  *Sample `json:"new,omitempty"`
	// Limit is the worst value that is within the tolerance, or that the policy accepts. It is nil unless the metric was judged.
	Limit *float64 `json:"limit,omitempty"`
	// Interval bounds the difference New.Center - Base.Center, in the metric's unit.
	// It is corrected for the number of metrics, and is nil where no test was made.
	Interval *[2]float64 `json:"interval,omitempty"`
	// RunsNeeded is about how many runs a side would settle an uncertain metric.
	RunsNeeded int `json:"runsNeeded,omitempty"`
	// Detail explains the status.
	Detail string `json:"detail,omitempty"`
}

// Sample is a metric's values on one side, one a run.
type Sample struct {
	// Center is what was compared: a geometric mean with stalls capped, or the worst run for a correctness count.
	Center float64   `json:"center"`
	Values []float64 `json:"values"`
}

// Text spells the change with its interval: as percentages, unless the base is zero or one of them is too large to read.
func (c Change) Text() string {
	if c.Base == nil || c.New == nil {
		return ""
	}
	base := c.Base.Center
	amounts := []float64{c.New.Center - base}
	if c.Interval != nil && c.Interval[0] != c.Interval[1] {
		amounts = append(amounts, c.Interval[:]...)
	}
	inPercent := max(slices.Max(amounts), -slices.Min(amounts)) < 9.995*base
	spell := func(by float64) string { return difference(c.Unit, base, by, inPercent) }
	if len(amounts) == 1 {
		return spell(amounts[0])
	}
	return fmt.Sprintf("%s [%s, %s]", spell(amounts[0]), spell(amounts[1]), spell(amounts[2]))
}

func difference(unit reports.Unit, base, by float64, inPercent bool) string {
	switch {
	case by == 0:
		return "0"
	case inPercent:
		return strings.Replace(fmt.Sprintf("%+.1f%%", 100*by/base), ".0%", "%", 1)
	case by > 0:
		return "+" + unit.Format(by)
	default:
		return unit.Format(by)
	}
}

// Status is the judgement on one metric.
type Status string

// The statuses, the most pressing first.
const (
	// Regressed fails the comparison.
	Regressed Status = "regressed"
	// Vanished and Uncertain make it inconclusive. Uncertain means that the evidence allows a regression.
	Vanished  Status = "vanished"
	Uncertain Status = "uncertain"
	// Accepted is a regression that the policy allows.
	Accepted  Status = "accepted"
	Improved  Status = "improved"
	Added     Status = "added"
	Unchanged Status = "unchanged"
	// Informational metrics have no direction or appear only now and then, and never gate.
	Informational Status = "informational"
	Ignored       Status = "ignored"
)

// Verdict is what the status means for the gate.
func (s Status) Verdict() reports.Verdict {
	switch s {
	case Regressed:
		return reports.Fail
	case Vanished, Uncertain:
		return reports.Inconclusive
	case Informational, Ignored:
		return reports.Skipped
	default:
		return reports.Pass
	}
}
