package reports

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/plimsoll/plimsoll/internal/wording"
)

// reasonsShown is how many reasons a combined finding spells out.
const reasonsShown = 3

// Finding is a verdict with its reason.
type Finding struct {
	Verdict Verdict `json:"verdict"`
	Reason  string  `json:"reason"`
}

// Finding returns the result's verdict, with a reason that names the measurement.
func (r Result) Finding() Finding {
	return Finding{r.Verdict, cmp.Or(r.Identifier, r.Method) + ": " + r.Reason}
}

// Weigh returns the worst verdict, with the first few reasons for it.
func Weigh(findings ...Finding) Finding {
	verdicts := make([]Verdict, len(findings))
	for i, f := range findings {
		verdicts[i] = f.Verdict
	}
	worst := Worst(verdicts...)
	if worst == Pass {
		return Finding{Verdict: Pass}
	}
	var reasons []string
	for _, f := range findings {
		if f.Verdict == worst {
			reasons = append(reasons, f.Reason)
		}
	}
	return Finding{worst, wording.Some(reasons, reasonsShown, "; ")}
}

// Judge returns the run's verdict: the worst of its Findings, its Steps and its Measurements. It changes nothing.
// If those all pass, an unmet claim makes the run inconclusive. A run in which everything was skipped is inconclusive.
func (r *Report) Judge() Finding {
	findings := r.allFindings()
	judged := Weigh(findings...)
	if len(findings) == 0 || judged.Verdict == Skipped {
		return Finding{Inconclusive, "nothing was tested"}
	}
	if judged.Verdict == Pass {
		return r.judgeClaims()
	}
	// A failure outranks the interruption, but the reader still has to learn that steps are missing.
	failedAndCutShort := judged.Verdict == Fail && r.Run.Interrupted && len(r.Findings) > 0
	if failedAndCutShort && r.Findings[0].Verdict != Fail {
		judged.Reason += "; " + r.Findings[0].Reason
	}
	return judged
}

func (r *Report) judgeClaims() Finding {
	findings := []Finding{{Verdict: Pass}}
	for _, claim := range r.UnmetClaims() {
		findings = append(findings, Finding{Inconclusive, claim.String()})
	}
	return Weigh(findings...)
}

// allFindings lists everything that counts toward the run's verdict, each thing once.
func (r *Report) allFindings() []Finding {
	findings := slices.Clone(r.Findings)
	for _, step := range r.Steps {
		findings = append(findings, Finding{step.Verdict, fmt.Sprintf("step %q: %s", step.Name, step.Reason)})
	}
	listed := map[Finding]bool{}
	for _, result := range r.Measurements {
		found := result.Finding()
		if !listed[found] && !r.stepTellsOf(result) {
			listed[found] = true
			findings = append(findings, found)
		}
	}
	return findings
}

// stepTellsOf reports whether the step that gathered a result has taken on its verdict, and with that its reason.
func (r *Report) stepTellsOf(result Result) bool {
	inStep := result.Step >= 1 && result.Step <= len(r.Steps)
	return inStep && r.Steps[result.Step-1].Verdict == result.Verdict
}
