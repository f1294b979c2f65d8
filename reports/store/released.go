package store

import (
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/reports"
)

// The first release stored no notRun and no unsampled, and gave such steps and notes these texts.
// They are part of the stored format, whatever a run writes today.
const (
	releasedNotRunReason    = "not run, as the run had ended"
	releasedUnsampledPrefix = "not sampled: "
)

// addMarks gives a report of the first release the typed marks that later ones store.
func addMarks(r *reports.Report) {
	for i, step := range r.Steps {
		if step.Verdict == reports.Skipped && step.Reason == releasedNotRunReason {
			r.Steps[i].NotRun = true
		}
	}
	for i := range r.Measurements {
		result := &r.Measurements[i]
		for _, note := range result.Notes {
			if strings.HasPrefix(note, releasedUnsampledPrefix) && !slices.Contains(result.Unsampled, note) {
				result.Unsampled = append(result.Unsampled, note)
			}
		}
	}
}
