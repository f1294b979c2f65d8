package compare_test

import (
	"fmt"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/compare"
)

func Example() {
	// Saved runs come from store.ReadRuns.
	runsWith := func(seconds ...float64) (runs []*reports.Report) {
		for _, value := range seconds {
			result := reports.Result{Method: "PodStartupLatency", Identifier: "web", Verdict: reports.Pass}
			result.Add(reports.Metric{Name: "startup.p99", Value: value, Unit: reports.Seconds, Better: reports.Lower})
			runs = append(runs, &reports.Report{Verdict: reports.Pass, Run: reports.Run{Finished: true}, Measurements: []reports.Result{result}})
		}
		return runs
	}
	base, next := runsWith(1.02, 0.97, 1.05, 0.99, 1.01), runsWith(1.31, 1.22, 1.25, 1.34, 1.28)

	comparison, err := compare.Runs(base, next, compare.Options{Policy: compare.Policy{Tolerance: "15%"}})
	if err != nil {
		panic(err)
	}
	worst := comparison.Changes[0]
	fmt.Println(comparison.Verdict, "-", worst.Subject, worst.Status, worst.Unit.Format(worst.Base.Center), worst.Unit.Format(worst.New.Center))
	// Output: fail - startup.p99 of web regressed 1.01s 1.28s
}
