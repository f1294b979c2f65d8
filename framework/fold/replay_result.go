package fold

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/reports"
)

// outcomeFor gives the replay's result in place of a recorded one.
func (p *playing) outcomeFor(recorded reports.Result, extra []reports.Expectation, cut error) reports.Result {
	w := p.wanted[recorded.Entry]
	var result reports.Result
	switch {
	case recorded.Entry == 0:
		return kept(recorded, extra, errors.New("it does not take its evidence from the journal"))
	case w.actor != nil && w.actor.lost() != nil:
		return kept(recorded, extra, w.actor.lost())
	case cut != nil && !w.concluded && (w.gathering == nil || w.gathering.page == nil):
		result.Doubt(cut.Error())
	case w.gathering == nil || w.gathering.page == nil:
		return kept(recorded, extra, errors.New("its gather took another course than in the run"))
	case !w.concluded:
		result = w.gathering.result(cmp.Or(cut, errors.New("the recording has no proof of its history")))
	default:
		result = w.judge(recorded)
	}
	result.Method, result.Identifier, result.Cluster = recorded.Method, recorded.Identifier, recorded.Cluster
	result.Ordinal, result.Gathered, result.Entry = recorded.Ordinal, recorded.Gathered, recorded.Entry
	return result
}

// judge gives the result of a gather that was replayed to its end.
func (w *wanted) judge(recorded reports.Result) reports.Result {
	asRun := *w.gathering
	asRun.plan.expect = asRun.plan.expect[:len(asRun.plan.expect)-len(w.extra)]
	result := asRun.result(w.unproven)
	milder := result.Verdict == reports.Pass && cmp.Or(recorded.Verdict, reports.Pass) != reports.Pass
	if len(w.extra) > 0 {
		result = w.gathering.result(cmp.Or(w.unproven, w.gathering.provedInReplay()))
	} else {
		if result.Empty != "" && result.Reason == result.Empty && recorded.Verdict == reports.Pass {
			result.Verdict, result.Checks = reports.Pass, nil // the run's scenario was not strict
		}
		if result.Verdict == recorded.Verdict {
			result.Reason, result.Notes = recorded.Reason, recorded.Notes // with the causes that the run looked up
		}
	}
	if milder {
		result.Doubt("the replay passes, but the run itself did not: " + recorded.Reason)
	}
	return result
}

// doubtSkipped keeps added expectations from passing on what was skipped. One that names a query is about no other.
func doubtSkipped(result reports.Result, extra []reports.Expectation) reports.Result {
	inPart := slices.ContainsFunc(result.Checks, func(c reports.Check) bool { return c.Verdict == reports.Skipped })
	for _, e := range extra {
		if result.Verdict == reports.Skipped || inPart && !strings.Contains(e.String(), "query=") {
			result.Doubt(fmt.Sprintf("%s cannot be judged on what was skipped", e))
		}
	}
	return result
}

// kept is a recorded result that could not be replayed. An added expectation can fail on its figures, but not pass.
func kept(recorded reports.Result, extra []reports.Expectation, why error) reports.Result {
	if recorded.Verdict == reports.Skipped {
		return recorded
	}
	text := "not replayed, as " + why.Error()
	recorded.Notes = append(slices.Clone(recorded.Notes), text+": this is the recorded result")
	if len(extra) > 0 {
		recorded.Expect(extra...)
		recorded.Doubt(text)
	}
	return recorded
}
