package render

import (
	"fmt"
	"strings"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/compare"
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
	output := strings.TrimSpace(summary.Simulated(r.Run.Clusters) + "\n" + summary.AllowSkipAdvice(r))
	suite.Add(junit.Case{Name: "run", Class: name, Output: output}, r.Verdict, summary.Reason(r))
	for i, step := range r.Steps {
		c := junit.Case{Name: summary.StepName(i, step), Class: name + ".steps", Time: junit.Seconds(step.Seconds)}
		suite.Add(c, step.Verdict, step.Reason)
	}
	for _, result := range r.Measurements {
		var lines []string
		for _, f := range summary.MainFigures(result, 20) {
			lines = append(lines, layout.Clean(f.Name+": "+f.Value))
		}
		if result.Saturation != nil {
			lines = append(lines, layout.Clean(result.Saturation.String()))
		}
		c := junit.Case{Name: summary.Name(r, result), Class: name + ".measurements", Output: strings.Join(lines, "\n")}
		suite.Add(c, result.Verdict, result.Reason)
	}
	for _, claim := range r.UnmetClaims() {
		c := junit.Case{Name: summary.ClaimName(claim), Class: name + ".claims"}
		suite.Add(c, reports.Inconclusive, claim.Reason)
	}
	return suite
}

// comparisonSuite has a case for the comparison as a whole, and one for each gated metric.
func comparisonSuite(c *compare.Comparison) junit.Suite {
	suite := junit.Suite{Name: c.Scenario + " compared"}
	var reasons []string
	for _, p := range c.Problems {
		reasons = append(reasons, p.Reason)
	}
	whole := junit.Case{Name: "comparison", Class: c.Scenario, Output: strings.TrimSpace(summary.Sides(c) + "\n" + summary.SimulatedIn(c))}
	suite.Add(whole, c.Verdict, strings.Join(layout.First(reasons, 10), "; "))
	for _, change := range c.Changes {
		if change.Status == compare.Informational {
			continue
		}
		figures := strings.TrimSpace(fmt.Sprintf("%s: %s to %s %s", change.Status,
			summary.Center(change.Unit, change.Base), summary.Center(change.Unit, change.New), change.Text()))
		metric := junit.Case{Name: change.Metric, Class: c.Scenario + "." + change.Measurement(), Output: layout.Clean(figures)}
		suite.Add(metric, change.Status.Verdict(), strings.TrimSuffix(figures+": "+change.Detail, ": "))
	}
	return suite
}
