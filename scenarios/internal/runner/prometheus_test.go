package runner

import (
	"testing"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
)

func TestAnExpectationOnAllQueriesIsALimitOnTheSkippedOnes(t *testing.T) {
	t.Parallel()
	for expect, want := range map[string]int{"value < 5": 1, "value{verb=GET} < 5": 1, "value{query=a} < 5": 0} {
		report := &reports.Report{Measurements: []reports.Result{{Verdict: reports.Pass, Checks: []reports.Check{
			{Default: true, Verdict: reports.Skipped, Reason: `query "b" has no sample`}, {Metric: "value", Expect: expect, Verdict: reports.Pass},
		}}}}
		if got := newSkipPolicy(&plan.Scenario{}, Options{Prometheus: true}).unjudgedLimits(report); len(got) != want {
			t.Errorf("%s gave %v, want %d findings", expect, got, want)
		}
	}
}
