package loadline

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/plimsoll/plimsoll/reports"
)

// Report says what the trials show. The first trial's run stands for them all: it is at Low in every search, so two can be compared.
func (plan Plan) Report(first reports.Run, trials []reports.Trial) *reports.Report {
	p := pictureOf(trials)
	search := &reports.Search{Variable: plan.Variable, Low: plan.Low, High: plan.High, Passes: known(p.passes), Fails: known(p.fails), Trials: trials}
	result := reports.Result{Method: "Search", Identifier: plan.Variable, Ordinal: 1}
	if p.passes != none {
		most := math.Inf(1)
		if p.fails != none {
			most = float64(p.fails - 1)
		}
		line := reports.Metric{Name: "load_line", Value: float64(p.passes), Unit: reports.Count, Better: reports.Higher, Samples: len(trials)}
		result.Add(line.Between(line.Value, most))
	}
	verdict, reason := plan.judge(p, trials)
	result.Decide("", verdict, reason)

	run := first
	run.ID, run.Seed, run.NamespacePrefix, run.Values = "search-"+first.ID, 0, "", maps.Clone(first.Values)
	delete(run.Values, plan.Variable)
	return &reports.Report{
		SchemaVersion: reports.SchemaVersion, Verdict: verdict, Reason: reason, Run: run, Measurements: []reports.Result{result}, Search: search,
	}
}

func known(value int) *int {
	if value == none {
		return nil
	}
	return &value
}

func (plan Plan) judge(p picture, trials []reports.Trial) (reports.Verdict, string) {
	at := func(value int, verdict reports.Verdict) string {
		i := slices.IndexFunc(trials, func(t reports.Trial) bool { return t.Value == value && t.Verdict == verdict })
		return fmt.Sprintf("%s=%d: %s", plan.Variable, value, trials[i].Reason)
	}
	ceiling := p.triedAbove(p.lastPass, plan.High+1)
	_, unfinished := plan.Next(trials)
	switch {
	case unfinished:
		return reports.Inconclusive, "the search has not ended"
	case p.lastPass == none && p.fails != none:
		return reports.Fail, "the lowest load fails, at " + at(plan.Low, reports.Fail)
	case p.lastPass == none:
		return reports.Inconclusive, "the lowest load is inconclusive, at " + at(plan.Low, reports.Inconclusive)
	case p.contradicts() && (p.passes == none || p.lastPass == plan.High):
		return reports.Inconclusive, fmt.Sprintf("the trials disagree at an end of the range: %d passed, but not %s", p.lastPass, at(p.firstFail, reports.Fail))
	case ceiling <= plan.High && ceiling != p.fails && (p.fails == none || !near(p.lastPass, p.fails, plan.Precision)):
		return reports.Inconclusive, "the line is only a lower bound, as there is no verdict at " + at(ceiling, reports.Inconclusive)
	}
	return reports.Pass, ""
}
