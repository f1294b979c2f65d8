package reports

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// sumParts returns the metrics to hold against the expectation. If its metric is a part of a total (see [Metric.Split]),
// that is one metric: the sum of the parts that the expectation matches. The total is complete, so no part means zero.
func (e Expectation) sumParts(metrics []Metric) ([]Metric, error) {
	at := slices.IndexFunc(metrics, func(m Metric) bool { return m.Split != nil && m.Name == e.metric+".total" })
	if at < 0 {
		return metrics, nil
	}
	total := metrics[at]
	for _, label := range slices.Sorted(maps.Keys(e.filter)) {
		if err := e.checkLabel(label, total, metrics); err != nil {
			return nil, err
		}
	}
	var low, high float64
	for _, m := range metrics {
		if e.matches(m) {
			from, to := m.Bounds()
			low += from
			high += to
		}
	}
	// What the total may have missed could belong to any part.
	totalLow, totalHigh := total.Bounds()
	high = max(high, low+totalHigh-totalLow)
	sum := Metric{Name: e.metric, Labels: e.filter, Unit: total.Unit, Value: low}
	return []Metric{sum.Between(low, high)}, nil
}

// checkLabel refuses a label of the filter that may be misspelt, as such a filter has no parts and would sum to zero.
func (e Expectation) checkLabel(label string, total Metric, metrics []Metric) error {
	want := e.filter[label]
	values, known := total.Split[label]
	if !known {
		labels := slices.Sorted(maps.Keys(total.Split))
		return fmt.Errorf("%s has no label %s, only %s", e.metric, label, strings.Join(labels, ", "))
	}
	if len(values) > 0 {
		if !slices.Contains(values, want) {
			return fmt.Errorf("%s is one of %s", label, strings.Join(values, ", "))
		}
		return nil
	}
	// The label can have any value. One that never occurred is trusted if it is a number, such as a status code.
	occurred := slices.ContainsFunc(metrics, func(m Metric) bool { return m.Name == e.metric && m.Labels[label] == want })
	_, err := strconv.Atoi(want)
	isNumber := err == nil
	passesOnTypo := e.Allows(0) && e.Allows(1)
	if !occurred && !isNumber && passesOnTypo {
		return fmt.Errorf("nothing at all had %s=%s: if that is right, expect == 0", label, want)
	}
	return nil
}
