package reports

import (
	"fmt"
	"maps"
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
	if len(filter) == 0 {
		filter = nil
	}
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

// Filter returns the labels that a metric must have to match.
func (e Expectation) Filter() map[string]string { return maps.Clone(e.filter) }

// Allows reports whether an exact value would meet the expectation.
func (e Expectation) Allows(value float64) bool { return e.onRange(value, value) == Pass }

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

// Check is Judge, with the reason as text.
func (e Expectation) Check(metrics []Metric) Check { return e.Judge(metrics).Check() }

// Judge holds every metric that the expectation matches against it. Counts that add up are summed,
// and otherwise the worst metric decides. No match is inconclusive.
func (e Expectation) Judge(metrics []Metric) Judgement {
	undecided := func(reason Reason) Judgement {
		return Judgement{Metric: e.metric, Rule: &e, Verdict: Inconclusive, Reason: reason}
	}
	metrics, err := e.sumParts(metrics)
	if err != nil {
		return undecided(Reason{Kind: BadFilter, Rule: e.text, Text: err.Error()})
	}
	var verdict Verdict
	var decisive *Metric
	for i, m := range metrics {
		if !e.matches(m) {
			continue
		}
		if err := e.Fits(m.Unit); err != nil {
			return undecided(Reason{Text: err.Error()})
		}
		own := e.onRange(m.Bounds())
		if own == Pass && e.whyUnearned(m) != "" {
			own = Inconclusive
		}
		if decisive == nil || Worst(own, verdict) != verdict {
			decisive, verdict = &metrics[i], own
		}
	}
	if decisive == nil {
		return undecided(Reason{Kind: NotMeasured, Rule: e.text})
	}
	judgement := Judgement{Metric: e.metric, Rule: &e, Verdict: verdict, Found: describeFound(*decisive, metrics)}
	switch {
	case verdict == Pass:
	case e.onRange(decisive.Bounds()) == Pass:
		judgement.Reason = Reason{Kind: Unearned, Rule: e.text, Text: e.whyUnearned(*decisive)}
	default:
		judgement.Reason = Reason{Kind: Unmet, Rule: e.text, Found: judgement.Found}
	}
	return judgement
}

// describeFound spells a metric's value, with its labels if they tell it apart.
func describeFound(m Metric, all []Metric) string {
	if len(m.Labels) == 0 || onlyCluster(m, all) {
		return m.Text()
	}
	return m.Text() + " for " + Metric{Labels: m.Labels}.ID()
}

// onlyCluster reports whether a metric's labels say no more than that it is of the one cluster that was measured.
func onlyCluster(m Metric, all []Metric) bool {
	cluster := m.Labels["cluster"]
	ofAnotherCluster := func(other Metric) bool { return other.Labels["cluster"] != "" && other.Labels["cluster"] != cluster }
	return cluster != "" && len(m.Labels) == 1 && !slices.ContainsFunc(all, ofAnotherCluster)
}

func (e Expectation) matches(m Metric) bool {
	for key, want := range e.filter {
		got, ok := m.Labels[key]
		if !ok { // a program may serve its label service.name as service_name
			got, ok = m.Labels[strings.ReplaceAll(key, ".", "_")]
		}
		if !ok || !sameLabel(key, got, want) {
			return false
		}
	}
	return m.Name == e.metric
}

// sameLabel compares two values of a label. Prometheus 3 spells the le or quantile "1" as "1.0".
func sameLabel(key, a, b string) bool {
	isNumber := key == "le" || key == "quantile"
	return a == b || isNumber && (a+".0" == b || a == b+".0")
}

// Replaces reports whether e takes the place of a default rule. It has to do so for every metric that the rule judged.
func (e Expectation) Replaces(rule Judgement, metrics []Metric) bool {
	if !rule.Default || rule.Metric != e.metric {
		return false
	}
	for _, m := range metrics {
		judgedByRule := m.Name == rule.Metric && (rule.Rule == nil || rule.Rule.matches(m))
		if judgedByRule && !e.replacesOn(rule, m) {
			return false
		}
	}
	return true
}

func (e Expectation) replacesOn(rule Judgement, m Metric) bool {
	if !e.matches(m) {
		return false
	}
	// The doubt of an empty selection is answered only by an expectation that asks for zero,
	// because "valid <= 1" holds for a misspelt selector too.
	_, high := m.Bounds()
	doubtsEmptySelection := rule.Verdict == Inconclusive && m.Unit == Count && high == 0
	if doubtsEmptySelection && e.Allows(1) {
		return false
	}
	// "ready <= 5" only adds a ceiling to the rule "ready == 2". It does not say that no ready pod is good enough.
	agreesWithRule := rule.Rule != nil && e.Allows(rule.Rule.value)
	return !agreesWithRule || !e.boundsOnlyGoodSide(m.Better)
}

func (e Expectation) boundsOnlyGoodSide(better Direction) bool {
	switch e.op {
	case "<", "<=":
		return better == Higher
	case ">", ">=":
		return better == Lower
	default:
		return e.op == "!="
	}
}

// onRange passes if the comparison holds over the whole range, and fails if it holds nowhere in it.
func (e Expectation) onRange(low, high float64) Verdict {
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
