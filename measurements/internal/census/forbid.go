package census

import (
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/reports"
)

// Forbid decides a rule. breach describes what broke the rule, and is empty if nothing did.
// The breach of a rule that is not enforced is only noted.
func Forbid(sheet *fold.Sheet, metric, breach string, enforced bool) {
	switch {
	case !enforced:
		sheet.Decide("", reports.Pass, "")
		if breach != "" {
			sheet.Notef("not counted as a failure: %s", breach)
		}
	case breach != "":
		sheet.Decide(metric, reports.Fail, breach)
	default:
		sheet.Decide(metric, reports.Pass, "")
	}
}
