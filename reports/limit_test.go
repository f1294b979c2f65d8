package reports_test

import (
	"slices"
	"testing"

	"github.com/plimsoll/plimsoll/reports"
)

func TestALimitIsOnlyOnAMetricThatItBoundsAlone(t *testing.T) {
	t.Parallel()
	calls := func(verb string) reports.Metric {
		return reports.Metric{Name: "calls", Unit: reports.Count, Labels: map[string]string{"verb": verb}}
	}
	for _, c := range []struct {
		rule string
		adds bool
		want []reports.Limit
	}{
		{"calls < 5", false, []reports.Limit{{Metric: "calls{verb=get}", Op: "<", Value: 5}}},
		{"calls{verb=get} >= 2", true, []reports.Limit{{Metric: "calls{verb=get}", Op: reports.AtLeast, Value: 2}}},
		{"calls < 5", true, nil},
		{"calls{verb=list} < 5", false, nil},
		{"calls != 5", false, nil},
		{"calls < 5s", false, nil},
		{"errors < 5", false, nil},
	} {
		get, list := calls("get"), calls("list")
		get.Adds, list.Adds = c.adds, c.adds
		var result reports.Result
		result.Add(get, list)
		rule := must(reports.ParseExpectation(c.rule))
		result.Expect(rule, rule)
		if got := result.LimitsOn(get); !slices.Equal(got, c.want) {
			t.Errorf("%s, adding up %v: got %v", c.rule, c.adds, got)
		}
	}
}
