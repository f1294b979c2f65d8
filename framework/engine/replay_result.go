package engine

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework/internal/entry"
	"github.com/plimsoll/plimsoll/framework/internal/gather"
	"github.com/plimsoll/plimsoll/framework/internal/judge"
	"github.com/plimsoll/plimsoll/reports"
)

var (
	errOtherCourse = errors.New("its gather took another course than in the run")
	errNoProof     = errors.New("the recording has no proof of its history")
)

// reportedResult is a result of the run's report, with what the replay has found out about its gather.
type reportedResult struct {
	stored reports.Result
	// added are the expectations that the replay puts on it.
	added []reports.Expectation

	fold   *recordedFold
	gather *gather.Gather
	// terms are those under which the run judged it. They are complete once concluded is set.
	terms     judge.Terms
	concluded bool
}

// noteBeginning takes the recorded beginning of the gather. It does nothing if r is nil.
func (r *reportedResult) noteBeginning(g *gather.Gather, expect []reports.Expectation, begin entry.Entry) {
	if r == nil {
		return
	}
	r.gather = g
	r.terms.Expect = expect
	r.terms.KeptRules = begin.KeptRules
	r.terms.NeedsVerdict = true
	// The first release did not record this term. If its run passed an empty wait, the term held.
	r.terms.EmptyWaitPasses = ptr.Deref(begin.EmptyWaitPasses, r.stored.Verdict == reports.Pass)
}

// noteConclusion takes the terms that the run recorded when it judged the gather. It does nothing if r is nil.
func (r *reportedResult) noteConclusion(conclusion entry.Entry) {
	if r == nil {
		return
	}
	r.concluded = true
	r.terms.Unproven = conclusion.Failure.Err()
	r.terms.WroteAwaitedKind = conclusion.WroteAwaitedKind
	r.terms.LoadLost = conclusion.LoadLost
}

// result gives the replay's result in place of the stored one. cut is why the recording ends early, or nil.
func (r *reportedResult) result(steps []reports.Step, cut error) reports.Result {
	result, stored := r.judge(cut), r.stored
	result.Method, result.Identifier, result.Cluster = stored.Method, stored.Identifier, stored.Cluster
	result.Ordinal, result.Gathered, result.Entry = stored.Ordinal, stored.Gathered, stored.Entry
	result.Step = 0
	if r.isAsStored(result) { // otherwise the reason of its step tells of another result
		result.Step = stepOf(stored, steps)
	}
	return result
}

func (r *reportedResult) isAsStored(result reports.Result) bool {
	return len(r.added) == 0 && result.Verdict == r.stored.Verdict
}

func (r *reportedResult) judge(cut error) reports.Result {
	wasRead := r.gather != nil && r.gather.WasRead()
	switch {
	case r.stored.Entry == 0:
		return r.keepStored(errNotAFold)
	case r.fold != nil && r.fold.err() != nil:
		return r.keepStored(r.fold.err())
	case !wasRead && !r.concluded && cut != nil:
		return judge.Finished(reports.Result{}, judge.Terms{Doubts: []string{cut.Error()}})
	case !wasRead:
		return r.keepStored(errOtherCourse)
	case !r.concluded:
		terms := r.terms
		terms.Added, terms.Unproven = r.added, cmp.Or(cut, errNoProof)
		return r.gather.Judge(terms).Result
	default:
		return r.judgeConcluded()
	}
}

// judgeConcluded gives the result of a gather that was replayed to its end.
func (r *reportedResult) judgeConcluded() reports.Result {
	terms := r.terms
	// The run may have known something that is not in the recording, so a replay is never milder than the run.
	runDidNotPass := r.stored.Verdict != "" && r.stored.Verdict != reports.Pass
	isMilder := runDidNotPass && r.gather.Judge(terms).Result.Verdict == reports.Pass
	if isMilder {
		terms.Doubts = []string{"the replay passes, but the run itself did not: " + r.stored.Reason}
	}
	if len(r.added) > 0 {
		terms.Added = r.added
		terms.Unproven = cmp.Or(terms.Unproven, proveFromRecording(r.gather))
	}
	result := r.gather.Judge(terms).Result
	if r.isAsStored(result) && !isMilder {
		// The stored texts also have the causes that the run looked up in the cluster.
		result.Reason, result.Notes = r.stored.Reason, r.stored.Notes
	}
	return result
}

// keepStored gives a result that cannot be replayed. An added expectation can fail on its figures, but not pass.
func (r *reportedResult) keepStored(why error) reports.Result {
	result, terms := r.stored, judge.Terms{Added: r.added}
	if result.Verdict != reports.Skipped {
		notReplayed := "not replayed, as " + why.Error()
		result.Notes = append(slices.Clone(result.Notes), notReplayed+": this is the recorded result")
		if len(r.added) > 0 {
			terms.Doubts = []string{notReplayed}
		}
	}
	return judge.Finished(result, terms)
}

// stepOf returns a stored result's Step. The first release did not store it, so there it is the step that was under way.
func stepOf(result reports.Result, steps []reports.Step) int {
	if result.Step != 0 {
		return result.Step
	}
	return 1 + slices.IndexFunc(steps, func(step reports.Step) bool {
		ended := step.Started.Add(time.Duration(step.Seconds * float64(time.Second)))
		return result.Gathered.After(step.Started) && !result.Gathered.After(ended)
	})
}
