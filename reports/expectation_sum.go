package reports

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// sum adds up the parts of a total that the expectation matches. As the count is complete, no part means zero.
// But a misspelt filter has no part either, so zero counts only if the filter is known to make sense.
func (e Expectation) sum(total Metric, metrics []Metric) (Metric, error) {
	var low, high float64
	seen := map[string]bool{}
	for _, m := range metrics {
		if m.Name != e.metric {
			continue
		}
		for key, want := range e.filter {
			seen[key] = seen[key] || m.Labels[key] == want
		}
		if e.matches(m) {
			from, to := m.Bounds()
			low, high = low+from, high+to
		}
	}
	for _, key := range slices.Sorted(maps.Keys(e.filter)) {
		values, known := total.Split[key]
		_, notNumber := strconv.Atoi(e.filter[key])
		asksForNone := e.judge(0, 0) == Pass && e.judge(1, 1) != Pass
		switch want := e.filter[key]; {
		case !known:
			return Metric{}, fmt.Errorf("%s has no label %s, only %s", e.metric, key, strings.Join(slices.Sorted(maps.Keys(total.Split)), ", "))
		case len(values) > 0 && !slices.Contains(values, want):
			return Metric{}, fmt.Errorf("%s is one of %s", key, strings.Join(values, ", "))
		case len(values) == 0 && !seen[key] && notNumber != nil && !asksForNone && e.judge(0, 0) == Pass:
			return Metric{}, fmt.Errorf("nothing at all had %s=%s: if that is right, expect == 0", key, want)
		}
	}
	least, most := total.Bounds()
	high = max(high, low+most-least) // what the total may have missed could be any part's
	return Metric{Name: e.metric, Labels: e.filter, Unit: total.Unit, Value: low}.Between(low, high), nil
}
