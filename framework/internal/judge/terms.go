package judge

import (
	"fmt"
	"slices"

	"github.com/plimsoll/plimsoll/framework/internal/hub"
	"github.com/plimsoll/plimsoll/reports"
)

// Terms are the judge's inputs that do not come from the measurement.
type Terms struct {
	// Expect are the user's expectations, and Added are those that a replay adds.
	Expect, Added []reports.Expectation
	// KeptRules names the metrics whose default rules no expectation replaces.
	KeptRules []string
	// EmptyWaitPasses lets a wait that had nothing to wait for pass, unless there are expectations.
	EmptyWaitPasses bool
	// WroteAwaitedKind says that the run has made objects of the kind that such a wait is for. The wait then
	// cannot pass, as its selector has probably missed them.
	WroteAwaitedKind bool
	// LoadLost says that a part of the run's load was not made. That may be the cause of a failure.
	LoadLost bool
	// NeedsVerdict makes a result with no rule inconclusive. A Go caller may put rules on it later.
	NeedsVerdict bool
	// Unproven is why the history that the fold saw may not be whole, or nil.
	Unproven error
	// Doubts are further reasons why the result cannot pass.
	Doubts []string
}

// Expectations returns Expect and Added.
func (t Terms) Expectations() []reports.Expectation { return slices.Concat(t.Expect, t.Added) }

// Finished judges a result whose default rules are judged already: that of a measurement which is not a fold,
// or a recorded result that cannot be replayed.
func Finished(result reports.Result, terms Terms) reports.Result {
	result.Checks = slices.Clone(result.Checks)
	result.Expect(terms.Expectations()...)
	return terms.conclude(result)
}

// Panicked gives the result of a measurement that has panicked.
func Panicked(method string, p *hub.PanicError) reports.Result {
	return Finished(reports.Result{Method: method, Notes: []string{p.Stack}}, Terms{Doubts: []string{p.Error()}})
}

// conclude applies the terms that are about the result as a whole.
func (t Terms) conclude(result reports.Result) reports.Result {
	if t.NeedsVerdict && !result.Verdict.Known() {
		result.Verdict, result.Reason = reports.Inconclusive, "the measurement gave no verdict, and nothing was expected of it"
	}
	if t.LoadLost && result.Verdict == reports.Fail {
		reason := reports.Reason{Kind: reports.FailedWithoutLoad, Text: result.Reason}
		result.Verdict, result.Checks = "", nil
		result.AddCheck(reports.Judgement{Default: true, Verdict: reports.Inconclusive, Reason: reason}.Check())
	}
	for _, doubt := range slices.Concat(t.Doubts, t.addedOnSkipped(result)) {
		result.Doubt(doubt)
	}
	return result
}

// addedOnSkipped returns a doubt for each added expectation that is about something which was skipped.
func (t Terms) addedOnSkipped(result reports.Result) (doubts []string) {
	for _, e := range t.Added {
		_, onSkippedPart := result.SkippedPartUnder(e)
		if onSkippedPart || result.Verdict == reports.Skipped {
			doubts = append(doubts, fmt.Sprintf("%s cannot be judged on what was skipped", e))
		}
	}
	return doubts
}
