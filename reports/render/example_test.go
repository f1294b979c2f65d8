package render_test

import (
	"os"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/render"
)

func Example() {
	leases := reports.Result{Method: "LeaseCount", Identifier: "nodes"}
	leases.Add(reports.Metric{Name: "valid.min", Value: 4, Unit: reports.Count, Better: reports.Higher})
	limit, _ := reports.ParseExpectation("valid.min >= 5")
	leases.Expect(limit)
	report := &reports.Report{
		Verdict:      leases.Verdict,
		Run:          reports.Run{Scenario: "lose-a-node", Seconds: 75, Finished: true},
		Measurements: []reports.Result{leases},
	}
	if err := render.Write(os.Stdout, "text", report); err != nil {
		panic(err)
	}
	// Output:
	// FAIL  lose-a-node  (75s)
	//
	// Failed
	//   - nodes (LeaseCount): expected valid.min >= 5, found 4
	//
	// Measurements
	//   Verdict  Measurement         Metric     Value
	//   fail     nodes (LeaseCount)  valid.min  4
}
