package reports

import (
	"fmt"
	"slices"
	"strings"
)

// Outcome gives a run's verdict: the worst of its steps, its results and the findings that belong to neither.
// A run in which all was skipped is inconclusive.
func (r *Report) Outcome(others ...Finding) Finding {
	findings := slices.Clone(others)
	for _, step := range r.Steps {
		findings = append(findings, Finding{step.Verdict, fmt.Sprintf("step %q: %s", step.Name, step.Reason)})
	}
	for _, result := range r.Measurements {
		found := result.Finding()
		told := func(other Finding) bool {
			return other.Verdict == found.Verdict && strings.Contains(other.Reason, found.Reason)
		}
		if found.Verdict == Pass || !slices.ContainsFunc(findings, told) {
			findings = append(findings, found)
		}
	}
	if outcome := Weigh(findings...); len(findings) > 0 && outcome.Verdict != Skipped {
		return outcome
	}
	return Finding{Inconclusive, "nothing was tested"}
}
