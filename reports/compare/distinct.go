package compare

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/internal/layout"
)

// Distinct makes each run count once, where runs were read from folders that may overlap or hold copies.
// A run on both sides counts as new, unless that would leave no base run. Two sides that hold the very
// same runs stay so. The notes say what was done.
func Distinct(base, next []*reports.Report) (distinctBase, distinctNext []*reports.Report, notes []string) {
	given := len(base) + len(next)
	base, next = without(base, nil), without(next, nil)
	if copies := given - len(base) - len(next); copies > 0 {
		notes = append(notes, fmt.Sprintf("Left out, as the copy of another: %s.", layout.Count(copies, "report")))
	}
	onlyBase, onlyNext := without(base, next), without(next, base)
	shared := layout.Count(len(base)-len(onlyBase), "run")
	switch {
	case len(onlyBase) == len(base):
	case len(onlyBase) > 0:
		base = onlyBase
		notes = append(notes, "On both sides, and counted only as new: "+shared+".")
	case len(onlyNext) > 0:
		next = onlyNext
		notes = append(notes, "On both sides, and counted only as base: "+shared+".")
	default:
		notes = append(notes, "Both sides hold the same runs, so this comparison cannot show a regression.")
	}
	return base, next, notes
}

// without returns one of each run that is not among others.
func without(runs, others []*reports.Report) (kept []*reports.Report) {
	seen := map[string]bool{}
	for _, r := range others {
		seen[identity(r)] = true
	}
	for _, r := range runs {
		if id := identity(r); !seen[id] {
			seen[id] = true
			kept = append(kept, r)
		}
	}
	return kept
}

// identity includes the figures, as an id need not be unique: that of a ClusterLoader2 run is its folder's name.
func identity(r *reports.Report) string {
	var id strings.Builder
	_ = json.NewEncoder(&id).Encode(r.Run) // it was read from JSON, or will be written as that
	for _, result := range r.Measurements {
		for _, m := range result.Metrics {
			fmt.Fprintln(&id, m.Value)
		}
	}
	return string(r.Verdict) + id.String()
}
