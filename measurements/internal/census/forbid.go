package census

import (
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/reports"
)

// Forbid fails on a breach, unless that is empty. If it is not enforced, the breach is only a note.
func Forbid(sheet *fold.Sheet, metric, breach string, enforced bool) {
	switch {
	case !enforced:
		if sheet.Decide("", reports.Pass, ""); breach != "" {
			sheet.Notef("not counted as a failure: %s", breach)
		}
	case breach != "":
		sheet.Decide(metric, reports.Fail, breach)
	default:
		sheet.Decide(metric, reports.Pass, "")
	}
}
