package judge

import (
	"testing"

	"github.com/plimsoll/plimsoll/reports"
)

func TestAnAddedExpectationOnAllQueriesIsAboutTheSkippedOnesToo(t *testing.T) {
	for line, want := range map[string]reports.Verdict{"value < 5": reports.Inconclusive, "value{query=found} < 5": reports.Pass} {
		e, err := reports.ParseExpectation(line)
		if err != nil {
			t.Fatal(err)
		}
		var result reports.Result
		result.Add(reports.Metric{Name: "value", Value: 1, Labels: map[string]string{"query": "found"}})
		result.Decide("", reports.Skipped, "one query has no sample")
		result.Decide("", reports.Pass, "")
		if got := Finished(result, Terms{Added: []reports.Expectation{e}}); got.Verdict != want {
			t.Errorf("%s: got %s, want %s", line, got.Verdict, want)
		}
	}
}
