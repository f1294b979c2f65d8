package summary

import (
	"testing"

	"github.com/plimsoll/plimsoll/reports"
)

func TestATotalStandsForItsParts(t *testing.T) {
	t.Parallel()
	result := reports.Result{
		Metrics: []reports.Metric{
			{Name: "calls", Value: 7, Labels: map[string]string{"verb": "get"}},
			{Name: "writes", Value: 2, Better: reports.Lower},
			{Name: "calls.total", Value: 9, Split: map[string][]string{"verb": nil}},
		},
		Checks: []reports.Check{{Metric: "calls", Verdict: reports.Fail}},
	}
	if got := headline(result); got != "calls.total 9; writes 2" {
		t.Errorf("got %q", got)
	}
}
