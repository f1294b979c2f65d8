package reports

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Finding is a verdict with its reason.
type Finding struct {
	Verdict Verdict `json:"verdict"`
	Reason  string  `json:"reason"`
}

// Finding names the measurement in its reason.
func (r Result) Finding() Finding {
	return Finding{r.Verdict, cmp.Or(r.Identifier, r.Method) + ": " + r.Reason}
}

// Weigh returns the worst verdict, with the first few reasons for it.
func Weigh(findings ...Finding) Finding {
	const mostReasons = 3
	verdicts := make([]Verdict, len(findings))
	for i, f := range findings {
		verdicts[i] = f.Verdict
	}
	worst := Worst(verdicts...)
	var reasons []string
	for _, f := range findings {
		if worst != Pass && f.Verdict == worst {
			reasons = append(reasons, f.Reason)
		}
	}
	if more := len(reasons) - mostReasons; more > 0 {
		reasons = append(reasons[:mostReasons], fmt.Sprintf("and %d more", more))
	}
	return Finding{worst, strings.Join(reasons, "; ")}
}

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
