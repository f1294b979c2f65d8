package render

import (
	"strings"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/internal/junit"
	"github.com/plimsoll/plimsoll/reports/internal/layout"
	"github.com/plimsoll/plimsoll/reports/internal/summary"
)

// runSuite has a case for the run as a whole, so that one that was cut short cannot look green.
func runSuite(r *reports.Report) junit.Suite {
	name := r.Run.Scenario
	suite := junit.Suite{Name: name, Time: junit.Seconds(r.Run.Seconds)}
	if !r.Run.Started.IsZero() {
		suite.Timestamp = r.Run.Started.UTC().Format("2006-01-02T15:04:05")
	}
	suite.Add(junit.Case{Name: "run", Class: name, Output: summary.Simulated(r.Run.Clusters)}, r.Verdict, summary.Reason(r))
	for i, step := range r.Steps {
		c := junit.Case{Name: summary.StepName(i, step), Class: name + ".steps", Time: junit.Seconds(step.Seconds)}
		suite.Add(c, step.Verdict, step.Reason)
	}
	for _, result := range r.Measurements {
		var lines []string
		for _, f := range summary.MainFigures(result, 20) {
			lines = append(lines, layout.Clean(f.Name+": "+f.Value))
		}
		c := junit.Case{Name: summary.Name(r, result), Class: name + ".measurements", Output: strings.Join(lines, "\n")}
		suite.Add(c, result.Verdict, result.Reason)
	}
	return suite
}
