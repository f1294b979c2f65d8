package reports_test

import (
	"fmt"

	"github.com/plimsoll/plimsoll/reports"
)

// A measurement adds metrics and its own rules. A user's expectation replaces the rule on the same metric.
func Example() {
	var startup reports.Samples
	startup.Add(0.8)
	startup.Add(1.2)
	startup.AddUnfinished(3) // a pod that is still starting after three seconds

	var result reports.Result
	result.AddSamples(reports.Metric{Name: "startup", Unit: reports.Seconds, Better: reports.Lower}, &startup)
	result.Decide("startup.p99", reports.Inconclusive, "a pod is still starting")
	fmt.Printf("%s: %s\n", result.Verdict, result.Reason)

	stricter, err := reports.ParseExpectation("startup.p99 < 2s")
	if err != nil {
		panic(err)
	}
	result.Expect(stricter)
	fmt.Printf("%s: %s\n", result.Verdict, result.Reason)
	// Output:
	// inconclusive: a pod is still starting
	// fail: expected startup.p99 < 2s, found 3s or more
}
