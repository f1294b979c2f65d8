package clusterloader2

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/internal/junit"
	"github.com/plimsoll/plimsoll/reports/internal/summary"
)

// addCases adds a JUnit case for the test as a whole, one for each step or for each measurement
// that the step names, and one for each unmet claim.
func (t Test) addCases(suite *junit.Suite) {
	report := t.Report
	name := cmp.Or(t.ID, report.Run.Scenario)
	suite.Time += junit.Seconds(report.Run.Seconds)
	addCase(suite, fmt.Sprintf("%s overall (%s)", name, t.ConfigPath), report.Run.Seconds, report.Verdict, summary.Reason(report))
	for i, step := range report.Steps {
		title := fmt.Sprintf("%s: [step: %02d] %s", name, i+1, step.Name)
		if i < len(t.Identifiers) && len(t.Identifiers[i]) > 0 {
			addMeasurementCases(suite, title, report, step, t.Identifiers[i])
		} else {
			addCase(suite, title, step.Seconds, step.Verdict, step.Reason)
		}
	}
	for _, claim := range report.UnmetClaims() {
		addCase(suite, name+": [claim] "+summary.ClaimName(claim), 0, reports.Inconclusive, claim.Reason)
	}
}

func addMeasurementCases(suite *junit.Suite, title string, report *reports.Report, step reports.Step, identifiers []string) {
	results := gatheredIn(report, step, identifiers)
	// Unless a result explains the step's verdict, every measurement of the step gets that verdict.
	explained := slices.ContainsFunc(results, func(result *reports.Result) bool { return result != nil && result.Verdict == step.Verdict })
	for i, result := range results {
		verdict, reason := step.Verdict, step.Reason
		if result != nil && (explained || result.Verdict != reports.Pass) {
			verdict, reason = result.Verdict, result.Reason
		} else if explained {
			verdict = reports.Pass
		}
		addCase(suite, fmt.Sprintf("%s [%02d] - %s", title, i, identifiers[i]), step.Seconds, verdict, reason)
	}
}

func addCase(suite *junit.Suite, title string, seconds float64, verdict reports.Verdict, reason string) {
	// ClusterLoader2 has only failures, and what reads its files may not look for errors.
	if verdict != reports.Pass && verdict != reports.Skipped && verdict != reports.Fail {
		verdict, reason = reports.Fail, inconclusivePrefix+reason
	}
	suite.Add(junit.Case{Name: title, Class: suiteName, Time: junit.Seconds(seconds)}, verdict, reason)
}

// gatheredIn returns the result, if any, that each measurement of a step gave.
func gatheredIn(r *reports.Report, step reports.Step, identifiers []string) []*reports.Result {
	results := make([]*reports.Result, len(identifiers))
	for i := range r.Measurements {
		result := &r.Measurements[i]
		if at := result.Gathered.Sub(step.Started).Seconds(); at < 0 || at > step.Seconds {
			continue
		}
		for j, identifier := range identifiers {
			if results[j] == nil && identifier == result.Identifier {
				results[j] = result
				break
			}
		}
	}
	return results
}
