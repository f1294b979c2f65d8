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

// Skip records why a rule could not be judged. It names the metric only for a rule that is enforced,
// which tells a run that it has a limit that went unjudged.
func Skip(sheet *fold.Sheet, metric, why string, enforced bool) {
	if !enforced {
		metric = ""
	}
	sheet.Decide(metric, reports.Skipped, why)
}
