package compare

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/internal/layout"
)

// Options adjust the gate. The zero value is the default gate.
type Options struct {
	Policy Policy
	// AllowMismatch compares runs of different scenarios, sizes or providers, and sides that mix set-ups.
	AllowMismatch bool
	// AllowMissingBase lets the new runs' own verdicts decide when there are no base runs.
	AllowMissingBase bool
	// Sequential is for a comparison that is made again after each pair of runs, until it is settled.
	// It takes more evidence to fail, and it passes only when each gated metric is shown to be within its tolerance.
	Sequential bool
	// Whole are the runs that the compared ones were cut from, if any. A rule of the policy may be about the rest of them.
	Whole []*reports.Report
}

// Runs sets the next runs against the base runs. An error means bad input; a regression is a verdict.
func Runs(base, next []*reports.Report, options Options) (*Comparison, error) {
	policy, err := options.Policy.compile()
	switch {
	case err != nil:
		return nil, err
	case len(next) == 0:
		return nil, errors.New("there are no new runs to compare")
	case len(base) == 0 && !options.AllowMissingBase:
		return nil, errors.New("there are no base runs to compare with")
	}
	c := &Comparison{
		Scenario:   next[0].Run.Scenario,
		Base:       Side{len(base), base},
		New:        Side{len(next), next},
		Sequential: options.Sequential,
		Problems:   []Problem{},
		Changes:    []Change{},
	}
	c.judgeRuns("new", next, reports.Fail)
	c.judgeRuns("base", base, reports.Pass)
	comparable := true
	if len(base) == 0 {
		c.Notes = append(c.Notes, "There are no base runs, so only the new runs' own verdicts decide.")
	} else {
		comparable = c.listDifferences(options.AllowMismatch)
	}
	wereRunsSound := len(c.Problems) == 0 && !slices.ContainsFunc(base, hasFailed)
	c.judgeMetrics(slices.DeleteFunc(complete(base), skippedSteps), complete(next), policy, comparable)
	metricsOf(options.Whole, 0, policy) // marks the rules that apply there
	if err := policy.unused(); err != nil {
		if wereRunsSound {
			return nil, err
		}
		// The metric may be missing only because a run went wrong.
		c.problem(reports.Inconclusive, "%s", err)
	}

	c.Verdict = reports.Pass
	for _, p := range c.Problems {
		c.Verdict = reports.Worst(c.Verdict, p.Verdict)
	}
	// "fail" sorts before "inconclusive".
	slices.SortStableFunc(c.Problems, func(a, b Problem) int { return cmp.Compare(a.Verdict, b.Verdict) })
	return c, nil
}

// Doubt records why the comparison could not be taken further. It can then fail, but not pass.
func (c *Comparison) Doubt(reason string) {
	failures := slices.IndexFunc(c.Problems, func(p Problem) bool { return p.Verdict != reports.Fail })
	if failures < 0 {
		failures = len(c.Problems)
	}
	c.Problems = slices.Insert(c.Problems, failures, Problem{reports.Inconclusive, reason})
	c.Verdict = reports.Worst(c.Verdict, reports.Inconclusive)
}

func (c *Comparison) problem(verdict reports.Verdict, format string, args ...any) {
	c.Problems = append(c.Problems, Problem{verdict, fmt.Sprintf(format, args...)})
}

// judgeRuns adds a problem for each run whose own verdict is not a pass. A failed run counts as ifFailed.
func (c *Comparison) judgeRuns(side string, runs []*reports.Report, ifFailed reports.Verdict) {
	for i, r := range runs {
		name := "the " + side + " run"
		if len(runs) > 1 {
			name = fmt.Sprintf("%s run %d of %d", side, i+1, len(runs))
		}
		if where := cmp.Or(r.Dir, r.Run.ID); where != "" {
			name += " (" + where + ")"
		}
		switch {
		case r.Verdict == reports.Fail && ifFailed == reports.Fail:
			c.problem(reports.Fail, "%s failed%s", name, cause(r))
		case cutShort(r):
			c.problem(reports.Inconclusive, "%s was interrupted, or has not finished", name)
		case skippedSteps(r):
			c.problem(reports.Inconclusive, "%s did not get through its steps%s", name, cause(r))
		case r.Verdict == reports.Fail:
			c.Notes = append(c.Notes, fmt.Sprintf("Its figures count, although %s failed%s", name, cause(r)))
		case r.Verdict != reports.Pass:
			c.problem(reports.Inconclusive, "%s was %s%s", name, cmp.Or(r.Verdict, reports.Inconclusive), cause(r))
		}
	}
}

func cause(r *reports.Report) string {
	reason := r.Reason
	for _, result := range r.Measurements {
		if reason == "" && result.Verdict == r.Verdict {
			reason = result.Identifier + ": " + result.Reason
		}
	}
	if reason == "" {
		return ""
	}
	return ": " + layout.Clip(reason, 500)
}

func cutShort(r *reports.Report) bool { return r.Run.Interrupted || !r.Run.Finished }

func hasFailed(r *reports.Report) bool { return r.Verdict == reports.Fail }

// skippedSteps reports whether a failure ended the run before it had made all of its load.
func skippedSteps(r *reports.Report) bool {
	return hasFailed(r) && slices.ContainsFunc(r.Steps, func(s reports.Step) bool { return s.NotRun })
}

// complete leaves out the runs that did only part of the work, whose figures say nothing about the whole.
func complete(runs []*reports.Report) []*reports.Report {
	return slices.DeleteFunc(slices.Clone(runs), cutShort)
}

// judged is a metric with the judgement on it.
type judged struct {
	Change
	pair pair
}

func (c *Comparison) judgeMetrics(base, next []*reports.Report, policy *compiledPolicy, comparable bool) {
	if len(next) == 0 {
		return
	}
	runs := min(len(base), len(next))
	c.Tested = runs >= MinRuns
	all := judgeAll(base, next, policy, c.Sequential)
	for _, j := range all {
		c.Changes = append(c.Changes, j.Change)
	}
	// A change between runs that were not set up alike says nothing, and the mismatch is a problem already.
	if len(base) == 0 || !comparable {
		return
	}
	switch {
	case slices.ContainsFunc(all, judged.wasCompared):
	case slices.ContainsFunc(all, judged.isExcused):
		c.Notes = append(c.Notes, "The policy ignores every gated metric, so only the runs' own verdicts decide.")
	default:
		c.problem(reports.Inconclusive, "the two sides have no gated metric in common, so nothing was compared")
	}
	if slices.ContainsFunc(base, hasFailed) {
		c.doubtAddedMetrics(all)
	}
	if len(c.Problems) == 0 {
		c.RunsNeeded = c.runsToSettle(all, runs)
	}
	c.Problems = append(c.Problems, c.explain(all)...)
	c.noteStall(all)
	switch {
	case c.Tested:
	case c.Sequential && c.RunsNeeded > 0:
		c.problem(reports.Inconclusive, "it takes %d pairs of runs to see the noise", MinRuns)
	case !c.Sequential:
		c.Notes = append(c.Notes, fmt.Sprintf(
			"Too few runs to see the noise (%d base, %d new), so only a correctness count or a very large change is a regression. "+
				"A test needs %d runs a side.", len(base), len(next), MinRuns))
	}
}

// judgeAll returns the judgement on each metric, the most pressing first.
func judgeAll(base, next []*reports.Report, policy *compiledPolicy, sequential bool) []judged {
	var pairs []pair
	for _, m := range metricsOf(slices.Concat(base, next), len(base), policy) {
		p := pair{m, m.side(0, len(base)), m.side(len(base), len(base)+len(next))}
		pairs = append(pairs, p.withStallsCapped())
	}
	g := newGate(pairs, sequential)
	all := make([]judged, len(pairs))
	for i, p := range pairs {
		all[i] = judged{g.judge(p), p}
	}
	order := []Status{Regressed, Vanished, Uncertain, Accepted, Improved, Added, Unchanged, Informational, Ignored}
	slices.SortStableFunc(all, func(a, b judged) int {
		return cmp.Compare(slices.Index(order, a.Status), slices.Index(order, b.Status))
	})
	return all
}

func (j judged) wasCompared() bool {
	return j.pair.gated() && j.Base != nil && j.New != nil || j.Status == Vanished
}

// isExcused reports whether only the policy keeps a metric from being compared.
func (j judged) isExcused() bool {
	return j.Status == Ignored && j.Base != nil && j.Better != reports.Neutral
}

// doubtAddedMetrics is for a base that failed, which may be why it lacks a figure of the new runs.
func (c *Comparison) doubtAddedMetrics(all []judged) {
	at := slices.IndexFunc(all, func(j judged) bool { return j.Status == Added && len(j.pair.Labels) == 0 })
	if at >= 0 {
		c.problem(reports.Inconclusive, "%s could not be compared: a base run failed, and none has measured it", all[at].Subject)
	}
}

func (c *Comparison) runsToSettle(all []judged, runs int) int {
	// More runs change nothing once a metric has regressed, or if a rule names one that the base lacks.
	isSettled := func(j judged) bool { return j.Status == Regressed || j.Status == Uncertain && j.Base == nil }
	if slices.ContainsFunc(all, isSettled) {
		return 0
	}
	needed := 0
	if c.Sequential && runs < MinRuns {
		needed = MinRuns
	}
	for _, j := range all {
		needed = max(needed, j.RunsNeeded)
	}
	return needed
}
