package reports

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// sumParts returns the metrics to hold against the expectation: the sum of its matches if those are parts of a count,
// and otherwise all metrics as they are.
func (e Expectation) sumParts(metrics []Metric) ([]Metric, error) {
	parts := slices.DeleteFunc(slices.Clone(metrics), func(m Metric) bool { return !e.matches(m) })
	at := slices.IndexFunc(metrics, func(m Metric) bool { return m.Split != nil && m.Name == e.metric+".total" })
	if at >= 0 {
		return e.sumOfTotal(metrics[at], parts, metrics)
	}
	isNoPart := func(m Metric) bool { return !m.Adds || len(m.Labels) == 0 }
	if len(parts) < 2 || slices.ContainsFunc(parts, isNoPart) {
		return metrics, nil
	}
	return []Metric{e.sum(parts, parts[0].Unit)}, nil
}

func (e Expectation) sum(parts []Metric, unit Unit) Metric {
	sum := Metric{Name: e.metric, Labels: e.filter, Unit: unit}
	var low, high float64
	for _, part := range parts {
		from, to := part.Bounds()
		low += from
		high += to
		sum.Value += part.Value
		sum.Caveat = sum.Caveat.And(part.Caveat)
	}
	return sum.Between(low, high)
}

// sumOfTotal sums the parts of a total (see [Metric.Split]). The total is complete, so no part means zero.
func (e Expectation) sumOfTotal(total Metric, parts, metrics []Metric) ([]Metric, error) {
	for _, label := range slices.Sorted(maps.Keys(e.filter)) {
		if err := e.checkLabel(label, total, metrics); err != nil {
			return nil, err
		}
	}
	sum := e.sum(parts, total.Unit)
	sum.Caveat = total.Caveat
	// What the total may have missed could belong to any part.
	low, high := sum.Bounds()
	totalLow, totalHigh := total.Bounds()
	return []Metric{sum.Between(low, max(high, low+totalHigh-totalLow))}, nil
}

// checkLabel refuses a label of the filter that may be misspelt, as such a filter has no parts and would sum to zero.
func (e Expectation) checkLabel(label string, total Metric, metrics []Metric) error {
	want := e.filter[label]
	values, known := total.Split[label]
	if !known {
		labels := slices.Sorted(maps.Keys(total.Split))
		return fmt.Errorf("%s has no label %s, only %s", e.metric, label, strings.Join(labels, ", "))
	}
	occurred := slices.ContainsFunc(metrics, func(m Metric) bool { return m.Name == e.metric && m.Labels[label] == want })
	switch {
	case occurred || slices.Contains(values, want):
		return nil
	case len(values) > mostValuesListed:
		return fmt.Errorf("%s is never %s", label, want)
	case len(values) > 0:
		return fmt.Errorf("%s is one of %s", label, strings.Join(values, ", "))
	default:
		return e.checkUnseenValue(label, want)
	}
}

// mostValuesListed is how many values of a label an error spells out.
const mostValuesListed = 12

// checkUnseenValue takes a value that never occurred, of a label whose values are not listed.
func (e Expectation) checkUnseenValue(label, value string) error {
	check := CheckResourceName
	if label == "code" {
		check = CheckStatusCode
	}
	if err := check(value); err != nil {
		return fmt.Errorf("%s is never %s: %w", label, value, err)
	}
	// A valid code is real whether or not it occurred. A name may be misspelt.
	if label != "code" && e.Allows(0) && e.Allows(1) {
		return fmt.Errorf("nothing at all had %s=%s: if that is right, expect == 0", label, value)
	}
	return nil
}
