package explore

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/internal/redact"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
	"github.com/plimsoll/plimsoll/scenarios/internal/trials/explore/points"
	"github.com/plimsoll/plimsoll/scenarios/internal/trials/explore/state"
)

// The kinds of [reports.Symptom].
const (
	died           = "died"
	neverSettled   = "unsettled"
	differsInState = "state"
	differsInPast  = "history"
	brokeRule      = "rule"
	failedStep     = "step"
)

// symptom is one thing that went wrong. Two trials went wrong in the same way if they have a symptom with the same cause.
type symptom struct {
	reports.Symptom
	cause string
}

func newSymptom(kind, about, text string) symptom {
	return symptom{reports.Symptom{Kind: kind, Text: text}, kind + " " + about}
}

func hasCause(symptoms []symptom, cause string) bool {
	return slices.ContainsFunc(symptoms, func(s symptom) bool { return s.cause == cause })
}

// result is a trial that has ended.
type result struct {
	*trial
	number int
	dir    string
	report *reports.Report
}

// placeOf returns the file and line of a moment's step, or nothing if the user wrote no such step.
func (r *result) placeOf(at moment) string {
	if at < 0 {
		return ""
	}
	return r.steps[at].At.String()
}

// judgement is what a trial counts as.
type judgement struct {
	outcome reports.Outcome
	// symptoms has the most telling first. It is empty unless the trial broke.
	symptoms []symptom
	// reason says in a line why the trial did not survive.
	reason string
}

// judgeClean needs no baseline.
func (r *result) judgeClean() judgement {
	failures := r.failures()
	switch {
	case len(failures) > 0:
		return judgement{reports.Broke, failures, failures[0].Text}
	case r.judgesLimits && r.report.Verdict == reports.Fail:
		return judgement{outcome: reports.Broke, reason: r.report.Reason}
	case r.judgesLimits && r.report.Verdict != reports.Pass, !r.evidence.complete, r.doubt() != "":
		return judgement{outcome: reports.NotReached, reason: cmp.Or(r.doubt(), r.report.Reason)}
	}
	return judgement{outcome: reports.Survived}
}

// judge is for a trial with a fault. base may know more than the trial's own baseline did.
func (r *result) judge(base *baseline) judgement {
	unjudged := func(reason string) judgement { return judgement{outcome: reports.NotReached, reason: reason} }
	e := r.evidence
	switch {
	case e.missed:
		return unjudged(errMissed.Error())
	case !e.struck:
		return unjudged("the trial went wrong before the write: " + r.troubleBeforeFault(base))
	case e.failure == nil && r.stepMetDeadProcess():
		return unjudged(fmt.Sprintf("step %q failed while the process was down", r.steps[r.at].Name))
	}
	// Only a trial that was given up for a reason has a state that is worth judging.
	failures := r.failures()
	if !e.complete && len(failures) == 0 && !r.gaveUp {
		return unjudged(r.report.Reason)
	}
	symptoms := slices.Concat(base.differences(e, r.observer.redactor), failures)
	slices.SortStableFunc(symptoms, func(a, b symptom) int { return cmp.Compare(a.rank(), b.rank()) })
	switch {
	case len(symptoms) > 0:
		return judgement{reports.Broke, symptoms, symptoms[0].Text}
	case !e.complete:
		return unjudged("the trial was given up for a difference that clean runs have too")
	case r.doubt() != "":
		return unjudged(r.doubt())
	}
	return judgement{outcome: reports.Survived}
}

// rank puts the state before a step that failed, as the state says why.
func (s symptom) rank() int {
	return slices.Index([]string{died, neverSettled, differsInState, differsInPast, brokeRule, failedStep}, s.Kind)
}

func (r *result) troubleBeforeFault(base *baseline) string {
	if symptoms := slices.Concat(r.failures(), base.differences(r.evidence, r.observer.redactor)); len(symptoms) > 0 {
		return symptoms[0].Text
	}
	return r.report.Reason
}

// differences compares a trial's objects with those of the clean runs.
func (b *baseline) differences(e evidence, redactor *redact.Redactor) (found []symptom) {
	add := func(kind string, differences []state.Difference) {
		for _, d := range differences {
			s := newSymptom(kind, d.Cause(), d.Describe(redactor))
			s.Ignore = d.Ignore()
			found = append(found, s)
		}
	}
	if norm := b.norms[e.differsAt]; e.differing != nil && norm != nil {
		add(differsInState, norm.Differences(e.differing))
	}
	if e.last != nil {
		add(differsInPast, b.norms[end].Excess(e.last))
	}
	return found
}

// failures lists what went wrong, whatever the clean runs do.
func (r *result) failures() (found []symptom) {
	if err := r.evidence.failure; err != nil {
		found = append(found, newSymptom(died, "", err.Error()))
	}
	if err := r.evidence.unsettled; err != nil {
		found = append(found, newSymptom(neverSettled, "", err.Error()))
	}
	if r.stalled {
		what := "the final wait"
		if r.at >= 0 {
			what = fmt.Sprintf("step %q", r.steps[r.at].Name)
		}
		return append(found, newSymptom(failedStep, what, what+" does not end, and does in every clean run"))
	}
	if r.report.Run.Interrupted { // its waits were cut short
		return found
	}
	for _, measured := range r.report.Measurements {
		isFinalGather := measured.Step == 0
		if isFinalGather && r.at != end || r.isTooEarlyFor(measured.Step-1) {
			continue
		}
		for _, check := range checksOnObjects(measured, reports.Fail) {
			found = append(found, newSymptom(brokeRule, measured.Identifier+" "+check.Metric, measured.Identifier+": "+check.Reason))
		}
	}
	return append(found, r.failedSteps()...)
}

// isTooEarlyFor reports whether a step is of the teardown of a trial that was given up. It may then fail for what was never made.
func (r *result) isTooEarlyFor(step int) bool { return step >= len(r.steps) && !r.evidence.complete }

// failedSteps leaves out those of measurements and of checkpoints, and that of the process, which have symptoms of their own.
func (r *result) failedSteps() (found []symptom) {
	for i, step := range r.report.Steps {
		hasMeasured := slices.ContainsFunc(r.report.Measurements, func(m reports.Result) bool { return m.Step == i+1 })
		isTold := hasMeasured || r.evidence.failure != nil || r.gaveUp && moment(i) == r.at
		if step.Verdict == reports.Fail && !isTold && !r.isTooEarlyFor(i) {
			found = append(found, newSymptom(failedStep, step.Name, fmt.Sprintf("step %q fails: %s", step.Name, step.Reason)))
		}
	}
	return found
}

// stepMetDeadProcess reports whether a step of the scenario failed during the crash, as on a webhook that did not answer.
// That is no fault of the process.
func (r *result) stepMetDeadProcess() bool {
	if r.fault.Fault != points.Crash || r.at < 0 || r.gaveUp || r.stalled {
		return false
	}
	switch r.steps[r.at].Action.(type) {
	case nil, *steps.Process:
		return false
	}
	step := r.report.Steps[r.at]
	_, back := r.fault.span()
	ended := step.Started.Add(time.Duration(step.Seconds * float64(time.Second)))
	return step.Verdict == reports.Fail && ended.Before(back.Add(time.Second))
}

// doubt is empty unless a wait or a rule about objects could not be judged.
func (r *result) doubt() string {
	for _, measured := range r.report.Measurements {
		if checks := checksOnObjects(measured, reports.Inconclusive); len(checks) > 0 {
			return measured.Identifier + ": " + checks[0].Reason
		}
	}
	return ""
}

// checksOnObjects returns the checks with a verdict, but for the limits on time and cost, which a fault is bound to break.
func checksOnObjects(measured reports.Result, verdict reports.Verdict) []reports.Check {
	checks := measured.Checks
	if len(checks) == 0 {
		checks = []reports.Check{{Verdict: measured.Verdict, Reason: measured.Reason}}
	}
	return slices.DeleteFunc(slices.Clone(checks), func(check reports.Check) bool {
		isOnTimeOrCost := func(m reports.Metric) bool {
			isWeightedByTime := strings.HasSuffix(m.Name, ".mean")
			return m.Name == check.Metric && (isWeightedByTime || m.Unit != reports.Count && m.Unit != "")
		}
		return check.Verdict != verdict || slices.ContainsFunc(measured.Metrics, isOnTimeOrCost)
	})
}
