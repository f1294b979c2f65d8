package fold

import (
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/reports"
)

// Number is a limit on a figure.
type Number interface {
	int | float64 | time.Duration
}

// Rule is a default rule of a fold's own. A user's expectation on the same metric replaces it.
type Rule struct {
	metric, replacedBy string
	filter             map[string]string
	op                 reports.Comparison
	value              float64
	unit               reports.Unit
}

// AtMost is the rule "metric <= limit".
func AtMost[N Number](metric string, limit N) Rule { return newRule(metric, reports.AtMost, limit) }

// AtLeast is the rule "metric >= limit".
func AtLeast[N Number](metric string, limit N) Rule { return newRule(metric, reports.AtLeast, limit) }

// Exactly is the rule "metric == value".
func Exactly[N Number](metric string, value N) Rule { return newRule(metric, reports.Exactly, value) }

func newRule[N Number](metric string, op reports.Comparison, limit N) Rule {
	if d, ok := any(limit).(time.Duration); ok {
		return Rule{metric: metric, op: op, value: d.Seconds(), unit: reports.Seconds}
	}
	return Rule{metric: metric, op: op, value: float64(limit)}
}

// ReplacedBy makes the rule give way to an expectation on another metric.
func (r Rule) ReplacedBy(metric string) Rule {
	r.replacedBy = metric
	return r
}

func (r Rule) String() string { return r.expectation().String() }

func (r Rule) expectation() reports.Expectation {
	return reports.NewExpectation(r.metric, r.filter, r.op, r.value, r.unit)
}

// ruling is a rule on the page. With no verdict, the figures decide.
type ruling struct {
	Rule
	verdict reports.Verdict
	reason  string
}

// Require adds a rule on the figures that have the sheet's labels. Unless it passes, detail is appended to its reason.
func (s *Sheet) Require(rule Rule, detail string) {
	rule.filter = s.labels
	s.rulings = append(s.rulings, ruling{Rule: rule, reason: detail})
}

// Detail is appended to the reason of a user's expectation on one of the metrics, unless that passes.
func (s *Sheet) Detail(text string, metrics ...string) {
	if s.details == nil {
		s.details = map[string]string{}
	}
	for _, metric := range metrics {
		s.details[metric] = text
	}
}

// Unmet is Decide with a failure, for a wait whose goal can be spelt as a rule.
func (s *Sheet) Unmet(rule Rule, reason string) {
	rule.filter = s.labels
	s.rulings = append(s.rulings, ruling{rule, reports.Fail, reason})
}

// Decide adds a rule that the fold has judged itself, on what it saw. A user's expectation on the metric replaces it;
// one with no metric always stands. The sheet withdraws a pass that a gap could overturn, and on a stale view
// a failure too, unless the metric is one of the history.
func (s *Sheet) Decide(metric string, verdict reports.Verdict, reason string) {
	if s.aside == "" {
		s.rulings = append(s.rulings, ruling{Rule{metric: metric}, verdict, reason})
	} else if verdict != reports.Pass {
		s.Notef("%s is skipped: %s", s.aside, reason)
	}
}

// Doubt records that evidence is lacking, so that the result cannot pass. A stale view is doubted already.
func (s *Sheet) Doubt(reason string) { s.Decide("", reports.Inconclusive, reason) }

// NothingToAwait is Doubt for a wait of ClusterLoader2's whose selection was empty throughout.
// Unless a gap could have hidden an object or the kind is not served,
// a scenario that is not strict lets it pass, with a warning.
func (s *Sheet) NothingToAwait(reason string) {
	s.Doubt(reason)
	_, lost := s.coverage.longestGap()
	if !lost && !slices.ContainsFunc(s.coverage.sources, func(source *Source) bool { return !source.served }) {
		s.rest.Empty = reason
	}
}
