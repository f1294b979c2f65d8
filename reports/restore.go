package reports

import "strings"

// Restore completes a report that has just been decoded from JSON. It is the only place that reads a stored text.
//
// A check's rule is stored as its Expect line. The first release also stored no mark on a step that was not run,
// or on a note about missing samples, but it gave each a fixed text.
func (r *Report) Restore() {
	for i := range r.Steps {
		step := &r.Steps[i]
		if step.Verdict == Skipped && step.Reason == notRunReason {
			step.NotRun = true
		}
	}
	for i := range r.Measurements {
		r.Measurements[i].restore()
	}
}

func (r *Result) restore() {
	for i, check := range r.Checks {
		// A check with no line, or with one that does not parse, has a verdict but no rule.
		if rule, err := ParseExpectation(check.Expect); err == nil {
			r.Checks[i].Rule = &rule
		}
	}
	if len(r.Unsampled) > 0 {
		return
	}
	for _, note := range r.Notes {
		if strings.HasPrefix(note, unsampledPrefix) {
			r.Unsampled = append(r.Unsampled, note)
		}
	}
}
