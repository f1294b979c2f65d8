package fold

import (
	"time"

	"github.com/plimsoll/plimsoll/framework/internal/judge"
	"github.com/plimsoll/plimsoll/reports"
)

// Number is a limit on a figure.
type Number interface {
	int | float64 | time.Duration
}

// Rule is a default rule of a fold's own. A user's expectation on the same metric replaces it.
type Rule struct {
	metric, replacedBy string
	op                 reports.Comparison
	value              float64
	unit               reports.Unit
	onChanges          bool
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

// OnChanges marks an exact rule that only a change can break. Like a floor or a ceiling, the rule then needs a window.
func (r Rule) OnChanges() Rule {
	r.onChanges = true
	return r
}

func (r Rule) String() string { return r.expectation(nil).String() }

func (r Rule) expectation(labels map[string]string) reports.Expectation {
	return reports.NewExpectation(r.metric, labels, r.op, r.value, r.unit)
}

func (s *Sheet) addRule(rule Rule, verdict reports.Verdict, text string) {
	limit := rule.expectation(s.labels)
	s.draft.Rules = append(s.draft.Rules, judge.Rule{
		Metric:          rule.metric,
		Limit:           &limit,
		ReplacedBy:      rule.replacedBy,
		AlsoOfAnInstant: rule.op == reports.Exactly && !rule.onChanges,
		Verdict:         verdict,
		Text:            text,
	})
}

// Require adds a rule on the figures that have the sheet's labels. Unless the rule passes, detail is appended to its reason.
func (s *Sheet) Require(rule Rule, detail string) { s.addRule(rule, "", detail) }

// Unmet is Decide with a failure, for a wait whose goal can be spelt as a rule.
func (s *Sheet) Unmet(rule Rule, reason string) { s.addRule(rule, reports.Fail, reason) }

// Detail is appended to the reason of a user's expectation on one of the metrics, unless that expectation passes.
func (s *Sheet) Detail(text string, metrics ...string) {
	if s.draft.Details == nil {
		s.draft.Details = map[string]string{}
	}
	for _, metric := range metrics {
		s.draft.Details[metric] = text
	}
}

// Decide adds a rule that the fold has judged itself, on what it saw. A user's expectation on the metric replaces the rule.
// A rule with no metric always stands.
//
// A pass is inconclusive if a gap could overturn it. A failure is inconclusive on a stale view,
// unless the metric is a figure of the history.
func (s *Sheet) Decide(metric string, verdict reports.Verdict, reason string) {
	s.addDecision(judge.Rule{Metric: metric, Verdict: verdict, Text: reason})
}

func (s *Sheet) addDecision(rule judge.Rule) {
	if s.optionalPart == "" {
		s.draft.Rules = append(s.draft.Rules, rule)
	} else if rule.Verdict != reports.Pass {
		s.Notef("%s is skipped: %s", s.optionalPart, rule.Text)
	}
}

// Doubt records that evidence is lacking, so that the result cannot pass. A stale view is doubted already.
func (s *Sheet) Doubt(reason string) { s.Decide("", reports.Inconclusive, reason) }

// NothingToAwait is Doubt for a wait of ClusterLoader2's whose selection was empty throughout.
// A scenario that is not strict lets such a wait pass, with a warning,
// unless the run has made objects of that kind, a gap could have hidden one, or the kind is not served.
func (s *Sheet) NothingToAwait(reason string) {
	surelyEmpty := !s.coverage.HasGap() && s.coverage.AllServed()
	s.draft.AwaitedKind = s.coverage.Kind()
	s.addDecision(judge.Rule{Verdict: reports.Inconclusive, Text: reason, EmptyWait: surelyEmpty})
}
