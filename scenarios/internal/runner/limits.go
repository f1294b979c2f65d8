package runner

import (
	"fmt"
	"slices"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/claims"
	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
)

// limitKeeper records which of the plan's limits a run has judged.
type limitKeeper struct {
	policy   skipPolicy
	evidence *claims.Evidence
	// doubt keeps the run from passing.
	doubt func(reason string)
}

// noteSkips takes the limits that the plan knows to be on parts that are not measured.
func (k limitKeeper) noteSkips() {
	for _, skip := range k.policy.scenario.Skips {
		if skip.Claim != nil {
			k.skipped(skip.Claim, skip.Method, skip.Reason, k.policy.allows(skip.Method))
		}
	}
}

// noteResult takes the result of a call that gathers.
func (k limitKeeper) noteResult(call *plan.Call, result reports.Result) {
	limits := call.Limits()
	for _, limit := range limits {
		reason, isSkipped := k.whySkipped(call, result, limit)
		switch {
		case isSkipped:
			k.skipped(limit.Claim, result.Method, reason, k.policy.allowsSkipOf(call, limit))
		case judges(result, limit):
			k.evidence.Meet(limit.Claim)
		default:
			k.evidence.Miss(limit.Claim, "it could not be judged")
		}
	}
	// A method may skip a part with a limit that the plan could not know of.
	part, inPart := k.unjudgedPart(call, result)
	claimed := slices.ContainsFunc(limits, func(limit plan.Limit) bool {
		_, isSkipped := k.whySkipped(call, result, limit)
		return isSkipped
	})
	if inPart && !claimed && !k.policy.allowsSkipOf(call, plan.Limit{}) {
		k.doubt(fmt.Sprintf("%s: a limit on %s: %s", call, part.Metric, notAllowed(result.Method, part.Reason)))
	}
}

// whySkipped reports whether the limit is on something that the result has skipped.
func (k limitKeeper) whySkipped(call *plan.Call, result reports.Result, limit plan.Limit) (reason string, skipped bool) {
	nothingToCount := limit.Rule == nil && slices.ContainsFunc(result.Checks, k.isVacuous(call))
	if result.Verdict == reports.Skipped && !nothingToCount {
		return result.Reason, true
	}
	part, skipped := k.unjudgedPart(call, result)
	if limit.Rule != nil {
		part, skipped = result.SkippedPartUnder(*limit.Rule)
	}
	return part.Reason, skipped
}

// unjudgedPart returns a skipped part that has a limit.
func (k limitKeeper) unjudgedPart(call *plan.Call, result reports.Result) (reports.Check, bool) {
	result.Checks = slices.DeleteFunc(slices.Clone(result.Checks), k.isVacuous(call))
	return result.UnjudgedPart()
}

// isVacuous tells the skipped checks of a ClusterLoader2 config in which ClusterLoader2 would find nothing to count.
func (k limitKeeper) isVacuous(call *plan.Call) func(reports.Check) bool {
	return func(check reports.Check) bool {
		return !k.policy.scenario.Strict && check.Verdict == reports.Skipped && slices.Contains(call.Needs.VacuousMetrics, check.Metric)
	}
}

// judges reports whether the result says that the limit holds, or that it is broken.
func judges(result reports.Result, limit plan.Limit) bool {
	if limit.Rule == nil {
		return result.Verdict != reports.Inconclusive
	}
	return slices.ContainsFunc(result.Checks, func(check reports.Check) bool {
		decided := check.Verdict == reports.Pass || check.Verdict == reports.Fail
		return decided && check.Rule != nil && check.Rule.Equal(*limit.Rule)
	})
}

func (k limitKeeper) skipped(claim *claims.Claim, method, reason string, allowed bool) {
	if allowed {
		k.evidence.Waive(claim, "it is skipped, as "+reason)
	} else {
		k.evidence.Skip(claim, method, notAllowed(method, reason))
	}
}

func notAllowed(method, reason string) string {
	return fmt.Sprintf("it is skipped, as %s (--allow-skip %s accepts that)", reason, method)
}
