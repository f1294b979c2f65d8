package selection

import (
	"fmt"
	"strings"

	"github.com/plimsoll/plimsoll/framework/fold"
)

// Unsampled is a number of things that gave no sample for one reason.
type Unsampled struct {
	Count int
	Why   string
}

// NoteUnsampled adds a note that says how many things gave no sample of a metric, and why. If all gave one, it adds nothing.
func NoteUnsampled(sheet *fold.Sheet, total int, things string, samples int, metric string, reasons ...Unsampled) {
	var parts []string
	for _, reason := range reasons {
		if reason.Count > 0 {
			parts = append(parts, fmt.Sprint(reason.Count, " ", reason.Why))
		}
	}
	if len(parts) > 0 {
		sheet.Unsampledf("%d of %d %s have no %s: %s", total-samples, total, things, metric, strings.Join(parts, "; "))
	}
}
