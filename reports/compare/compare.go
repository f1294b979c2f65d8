package compare

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/internal/layout"
	"github.com/plimsoll/plimsoll/reports/internal/tracks"
)

// Options adjust the gate. The zero value is the default gate.
type Options struct {
	Policy Policy
	// AllowMismatch compares runs of different scenarios, sizes or providers.
	AllowMismatch bool
	// AllowMissingBase lets the new runs' own verdicts decide when there are no base runs.
	AllowMissingBase bool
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
		Scenario: next[0].Run.Scenario,
		Base:     Side{len(base), base},
		New:      Side{len(next), next},
		Problems: []Problem{},
		Changes:  []Change{},
	}
	c.judgeRuns("new", next, reports.Fail)
	c.judgeRuns("base", base, reports.Pass)
	comparable := true
	if len(base) == 0 {
		c.Notes = append(c.Notes, "There are no base runs, so only the new runs' own verdicts decide.")
	} else {
		comparable = c.listDifferences(options.AllowMismatch)
	}
	c.judgeMetrics(complete(base), complete(next), policy, comparable)

	c.Verdict = reports.Pass
	for _, p := range c.Problems {
		c.Verdict = reports.Worst(c.Verdict, p.Verdict)
	}
	// "fail" sorts before "inconclusive".
	slices.SortStableFunc(c.Problems, func(a, b Problem) int { return cmp.Compare(a.Verdict, b.Verdict) })
	return c, nil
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
		if r.Run.ID != "" {
			name += " (" + r.Run.ID + ")"
		}
		switch {
		case r.Verdict == reports.Fail && ifFailed == reports.Fail:
			c.problem(reports.Fail, "%s failed%s", name, cause(r))
		case cutShort(r):
			c.problem(reports.Inconclusive, "%s was interrupted, or has not finished", name)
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

// complete leaves out the runs that did only part of the work, whose figures say nothing about the whole.
func complete(runs []*reports.Report) []*reports.Report {
	return slices.DeleteFunc(slices.Clone(runs), cutShort)
}

func (c *Comparison) judgeMetrics(base, next []*reports.Report, policy *compiledPolicy, comparable bool) {
	if len(next) == 0 {
		return
	}
	c.Tested = min(len(base), len(next)) >= MinRuns
	matched := tracks.Match(slices.Concat(base, next))
	pairs := make([]pair, len(matched))
	for i, t := range matched {
		pairs[i] = split(t, len(base), len(next), policy.limitsFor(t))
	}
	g := gate{tested: c.Tested, tests: countTests(pairs)}
	gated := 0
	for _, p := range pairs {
		change := g.judge(p)
		c.Changes = append(c.Changes, change)
		if p.gated() && change.Base != nil && change.New != nil || change.Status == Vanished || change.Status == Ignored {
			gated++
		}
	}
	order := []Status{Regressed, Vanished, Uncertain, Accepted, Noisy, Improved, Added, Unchanged, Informational, Ignored}
	slices.SortStableFunc(c.Changes, func(a, b Change) int {
		return cmp.Compare(slices.Index(order, a.Status), slices.Index(order, b.Status))
	})
	if len(base) == 0 {
		return
	}
	c.addUnusedRules(policy)
	if !c.Tested {
		c.Notes = append(c.Notes, fmt.Sprintf(
			"Too few runs for a statistical test (%d base, %d new), so tolerances alone decide, and noise can raise an alarm. "+
				"A test needs %d runs a side; 5 are better.",
			len(base), len(next), MinRuns))
	}
	if gated == 0 {
		c.problem(reports.Inconclusive, "the two sides have no gated metric in common, so nothing was compared")
	}
	// A change between runs that were not set up alike says nothing, and the mismatch is a problem already.
	if comparable {
		for _, change := range c.Changes {
			c.addProblemOf(change)
		}
	}
}

// addUnusedRules names the rules that changed nothing, which are likely to be misspelt.
// A rule that would have tightened the gate is a limit that went unjudged, so the comparison cannot pass.
func (c *Comparison) addUnusedRules(policy *compiledPolicy) {
	for i, rule := range policy.rules {
		switch {
		case rule.used:
			continue
		case policy.isTightenedBy(rule):
			c.problem(reports.Inconclusive, "%s", rule.whyUnused(i+1))
		default:
			c.Notes = append(c.Notes, rule.whyUnused(i+1)+".")
		}
	}
}

func (c *Comparison) addProblemOf(change Change) {
	switch change.Status {
	case Regressed:
		c.problem(reports.Fail, "%s regressed from %s to %s, %s: %s", change.Subject,
			change.Unit.Format(change.Base.Center), change.Unit.Format(change.New.Center), change.Text(), change.Detail)
	case Vanished:
		c.problem(reports.Inconclusive, "%s vanished: %s", change.Subject, change.Detail)
	case Uncertain:
		c.problem(reports.Inconclusive, "%s may have regressed: %s", change.Subject, change.Detail)
	}
}
