package reports

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Expectation is a parsed line of the form METRIC OP VALUE or METRIC{key=value} OP VALUE.
type Expectation struct {
	text   string
	metric string
	filter map[string]string
	op     string
	value  float64
	unit   Unit // empty for a bare number
}

// Comparison is the OP of an expectation.
type Comparison string

// The comparisons that measurements state their own rules with.
const (
	AtMost  Comparison = "<="
	AtLeast Comparison = ">="
	Exactly Comparison = "=="
)

// NewExpectation returns the expectation that a line would spell. The unit is Seconds, or empty for a bare number.
func NewExpectation(metric string, filter map[string]string, op Comparison, value float64, unit Unit) Expectation {
	text := fmt.Sprintf("%s %s %s", Metric{Name: metric, Labels: filter}.ID(), op, strconv.FormatFloat(value, 'f', -1, 64))
	if unit == Seconds {
		text += "s"
	}
	return Expectation{text: text, metric: metric, filter: filter, op: string(op), value: value, unit: unit}
}

// Metric is the name of the metric that the expectation is about.
func (e Expectation) Metric() string { return e.metric }

// String returns the line as it was written.
func (e Expectation) String() string { return e.text }

// Equal reports whether two expectations are written the same.
func (e Expectation) Equal(other Expectation) bool { return e.text == other.text }

// Allows reports whether an exact value would meet the expectation.
func (e Expectation) Allows(value float64) bool { return e.judge(value, value) == Pass }

// Fits reports why the expectation's value cannot be compared with a metric of that unit.
func (e Expectation) Fits(unit Unit) error {
	switch {
	case e.unit != "" && e.unit != unit:
		return fmt.Errorf("%q gives %s, but %s is in %s", e.text, e.unit, e.metric, unit)
	case e.unit == "" && unit == Seconds && e.value != 0 && !namesSeconds(e.metric):
		return fmt.Errorf("%q gives a duration with no unit: write %vs or %vms", e.text, e.value, e.value)
	case e.unit == "" && unit == Ratio && e.value > 1:
		return fmt.Errorf("%q can never be reached, as %s runs from 0 to 1: write %v%%", e.text, e.metric, e.value)
	}
	return nil
}

// namesSeconds reports whether a name, such as cpu.seconds, leaves no doubt of a bare number's unit.
func namesSeconds(metric string) bool {
	return slices.Contains(strings.FieldsFunc(metric, func(c rune) bool { return c == '.' || c == '_' }), "seconds")
}

// Check judges the expectation on every metric that it matches. No match is inconclusive.
func (e Expectation) Check(metrics []Metric) Check {
	check := Check{Metric: e.metric, Expect: e.text, Rule: &e}
	if i := slices.IndexFunc(metrics, func(m Metric) bool { return m.Split != nil && m.Name == e.metric+".total" }); i >= 0 {
		sum, err := e.sum(metrics[i], metrics)
		if err != nil {
			check.Verdict, check.Reason = Inconclusive, fmt.Sprintf("expected %s, but %v", e.text, err)
			return check
		}
		metrics = []Metric{sum}
	}
	var decisive *Metric
	for i, m := range metrics {
		if !e.matches(m) {
			continue
		}
		if err := e.Fits(m.Unit); err != nil {
			check.Verdict, check.Reason = Inconclusive, err.Error()
			return check
		}
		if v := e.judge(m.Bounds()); decisive == nil || Worst(v, check.Verdict) != check.Verdict {
			decisive, check.Verdict = &metrics[i], v
		}
	}
	if decisive == nil {
		check.Verdict, check.Reason = Inconclusive, fmt.Sprintf("expected %s, but it was not measured", e.text)
		return check
	}
	check.Found = decisive.Text()
	if len(decisive.Labels) > 0 && !onlyCluster(*decisive, metrics) {
		check.Found += " for " + strings.TrimPrefix(decisive.ID(), decisive.Name)
	}
	if check.Verdict != Pass {
		check.Reason = fmt.Sprintf("expected %s, found %s", e.text, check.Found)
	}
	return check
}

// onlyCluster reports whether a metric's labels say no more than that it is of the one cluster that was measured.
func onlyCluster(m Metric, all []Metric) bool {
	cluster := m.Labels["cluster"]
	return cluster != "" && len(m.Labels) == 1 &&
		!slices.ContainsFunc(all, func(other Metric) bool { return other.Labels["cluster"] != "" && other.Labels["cluster"] != cluster })
}

func (e Expectation) matches(m Metric) bool {
	for key, want := range e.filter {
		if got, ok := m.Labels[key]; !ok || got != want {
			return false
		}
	}
	return m.Name == e.metric
}

// replaces reports whether e takes the place of a default rule. A filtered
// expectation does so only if it covers every value that the rule judged.
func (e Expectation) replaces(rule Check, metrics []Metric) bool {
	if !rule.Default || rule.Metric != e.metric {
		return false
	}
	judged, err := ParseExpectation(rule.Expect)
	if err != nil {
		judged = Expectation{metric: rule.Metric}
	}
	for _, m := range metrics {
		if judged.matches(m) && (!e.matches(m) || sawNothing(rule, m) && e.judge(1, 1) == Pass || e.leavesOpen(judged, m)) {
			return false
		}
	}
	return true
}

// leavesOpen reports whether e agrees with a rule, and bounds only the metric's good side. "ready <= 5"
// adds a ceiling to "ready == 2": it does not say that no ready pod at all is good enough.
func (e Expectation) leavesOpen(rule Expectation, m Metric) bool {
	goodSide := m.Better == Higher && e.op[0] == '<' || m.Better == Lower && e.op[0] == '>' || e.op == "!="
	return goodSide && rule.op != "" && e.judge(rule.value, rule.value) == Pass
}

// sawNothing reports whether a rule doubts a count of zero, as for an empty selection.
// Only an expectation that asks for zero answers that: "valid <= 1" holds for a misspelt selector too.
func sawNothing(rule Check, m Metric) bool {
	_, high := m.Bounds()
	return rule.Verdict == Inconclusive && m.Unit == Count && high == 0
}

// judge passes if the comparison holds over the whole range, and fails if it holds nowhere in it.
func (e Expectation) judge(low, high float64) Verdict {
	var always, never bool
	switch v := e.value; e.op {
	case "<":
		always, never = high < v, low >= v
	case "<=":
		always, never = high <= v, low > v
	case ">":
		always, never = low > v, high <= v
	case ">=":
		always, never = low >= v, high < v
	case "==":
		always, never = low == v && high == v, v < low || v > high
	case "!=":
		always, never = v < low || v > high, low == v && high == v
	}
	switch {
	case always:
		return Pass
	case never:
		return Fail
	default:
		return Inconclusive
	}
}
