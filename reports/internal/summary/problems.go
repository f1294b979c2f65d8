package summary

import (
	"cmp"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/internal/layout"
)

// Problem is one reason why a run did not pass.
type Problem struct {
	Verdict reports.Verdict
	Where   string
	Reason  string
	// isClaim marks an unmet claim.
	isClaim bool
}

// Problems lists what failed, and then what is in doubt and which claims are unmet, each once.
func Problems(r *reports.Report) []Problem {
	var problems problemList
	for _, result := range r.Measurements {
		if isProblem(result.Verdict) {
			problems = append(problems, Problem{Verdict: result.Verdict, Where: Name(r, result), Reason: result.Reason})
		}
		if result.Saturation != nil {
			problems = append(problems, Problem{Verdict: result.Verdict, Where: Name(r, result), Reason: result.Saturation.String()})
		}
	}
	for i, step := range r.Steps {
		problems.addIfNew(Problem{Verdict: step.Verdict, Where: "Step " + StepName(i, step), Reason: step.Reason})
	}
	switch {
	case r.Run.Interrupted:
		problems = append(problems, ofRun(reports.Inconclusive, "it was interrupted before its last step"))
	case !r.Run.Finished:
		problems = append(problems, ofRun(reports.Inconclusive, "it has not finished, or was killed"))
	}
	for _, claim := range r.UnmetClaims() {
		reason := claim.What + ": " + claim.Reason
		problems = append(problems, Problem{Verdict: reports.Inconclusive, Where: claimPlace(claim), Reason: reason, isClaim: true})
	}
	if r.Reason != "" || len(problems) == 0 {
		problems.addIfNew(ofRun(r.Verdict, cmp.Or(r.Reason, "no reason was recorded")))
	}
	slices.SortStableFunc(problems, func(a, b Problem) int { return cmp.Compare(rank(a.Verdict), rank(b.Verdict)) })
	return problems
}

func isProblem(verdict reports.Verdict) bool {
	return verdict != reports.Pass && verdict != reports.Skipped
}

func ofRun(verdict reports.Verdict, reason string) Problem {
	return Problem{Verdict: verdict, Where: "The run", Reason: reason}
}

func claimPlace(claim reports.Claim) string { return cmp.Or(claim.At, "The "+string(claim.Kind)) }

// ClaimName says where a claim is made, and what it asks for.
func ClaimName(claim reports.Claim) string { return claimPlace(claim) + ": " + claim.What }

type problemList []Problem

// addIfNew leaves out a problem whose reason only quotes one that is listed, as a step's quotes its measurement's.
func (l *problemList) addIfNew(problem Problem) {
	isQuoted := func(listed Problem) bool {
		return listed.Reason != "" && listed.Verdict == problem.Verdict && strings.Contains(problem.Reason, listed.Reason)
	}
	if isProblem(problem.Verdict) && !slices.ContainsFunc(*l, isQuoted) {
		*l = append(*l, problem)
	}
}

// AllowSkipAdvice gives the one flag that accepts all of a run's skipped limits. It is empty if there are none.
func AllowSkipAdvice(r *reports.Report) string {
	var methods []string
	for _, claim := range r.UnmetClaims() {
		if claim.AllowSkip != "" {
			methods = append(methods, claim.AllowSkip)
		}
	}
	if len(methods) == 0 {
		return ""
	}
	slices.Sort(methods)
	return "To accept that the skipped limits go unjudged, add: --allow-skip " + strings.Join(slices.Compact(methods), ",")
}

// rank sorts verdicts, the most pressing first.
func rank(v reports.Verdict) int {
	return slices.Index([]reports.Verdict{reports.Fail, reports.Inconclusive, reports.Pass, reports.Skipped}, reports.Worst(v))
}

// Reason says in one line why a run did not pass.
func Reason(r *reports.Report) string {
	if r.Reason != "" {
		return r.Reason
	}
	var lines []string
	for _, p := range Problems(r) {
		lines = append(lines, p.Where+": "+p.Reason)
	}
	return strings.Join(layout.First(lines, 3), "; ")
}
