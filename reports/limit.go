package reports

import "slices"

// Limit is a value that a rule holds one metric to.
type Limit struct {
	// Metric is the metric's name with all its labels.
	Metric string `json:"metric"`
	// Op is <, <=, ==, >= or >.
	Op Comparison `json:"op"`
	// Value is in the metric's unit.
	Value float64 `json:"value"`
}

// LimitsOn returns the limits that the result's rules set on a metric, of which the name, the labels and the unit count.
// A rule on the sum of several metrics sets no limit on one of them.
func (r Result) LimitsOn(m Metric) []Limit {
	var limits []Limit
	for _, check := range r.Checks {
		rule := check.Rule
		if rule == nil || check.Verdict == Skipped || !rule.bounds(m, r.Metrics) {
			continue
		}
		limit := Limit{Metric: m.ID(), Op: Comparison(rule.op), Value: Finite(rule.value)}
		if !slices.Contains(limits, limit) {
			limits = append(limits, limit)
		}
	}
	return limits
}

// bounds reports whether the expectation's value is a bound on one of the metrics, taken alone.
func (e Expectation) bounds(m Metric, metrics []Metric) bool {
	if e.op == "!=" || !e.matches(m) || e.Fits(m.Unit) != nil {
		return false
	}
	judged, err := e.sumParts(metrics)
	return err == nil && e.countMatches(judged) >= e.countMatches(metrics)
}

func (e Expectation) countMatches(metrics []Metric) (count int) {
	for _, m := range metrics {
		if e.matches(m) {
			count++
		}
	}
	return count
}
