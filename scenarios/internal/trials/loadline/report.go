package loadline

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/plimsoll/plimsoll/reports"
)

// Report says what the trials show. It describes the search by the first trial's run:
// that trial is at Low in every search, so that two searches can be compared.
func (plan Plan) Report(first reports.Run, trials []reports.Trial) *reports.Report {
	b := boundsOf(trials)
	result := reports.Result{Method: "Search", Identifier: plan.Variable, Ordinal: 1}
	if b.passes != none {
		most := math.Inf(1)
		if b.fails != none {
			most = float64(b.fails - 1)
		}
		line := reports.Metric{Name: "load_line", Value: float64(b.passes), Unit: reports.Count, Better: reports.Higher}
		line.Samples = len(trials)
		result.Add(line.Between(line.Value, most))
	}
	verdict, reason := plan.judge(b, trials)
	result.Decide("", verdict, reason)

	run := first
	run.ID = "search-" + first.ID
	run.Seed = 0
	run.NamespacePrefix = ""
	run.Values = maps.Clone(first.Values)
	delete(run.Values, plan.Variable)
	return &reports.Report{
		SchemaVersion: reports.SchemaVersion,
		Verdict:       verdict,
		Reason:        reason,
		Run:           run,
		Measurements:  []reports.Result{result},
		Search: &reports.Search{
			Variable: plan.Variable, Low: plan.Low, High: plan.High, Passes: known(b.passes), Fails: known(b.fails), Trials: trials,
		},
	}
}

func known(value int) *int {
	if value == none {
		return nil
	}
	return &value
}

func (plan Plan) judge(b bounds, trials []reports.Trial) (reports.Verdict, string) {
	at := func(value int, verdict reports.Verdict) string {
		i := slices.IndexFunc(trials, func(t reports.Trial) bool { return t.Value == value && t.Verdict == verdict })
		return fmt.Sprintf("%s=%d: %s", plan.Variable, value, trials[i].Reason)
	}
	_, unfinished := plan.Next(trials)
	ceiling := b.triedAbove(b.highestPass, plan.High+1)
	ceilingIsInconclusive := ceiling <= plan.High && ceiling != b.fails
	failsNearby := b.fails != none && near(b.highestPass, b.fails, plan.Precision)
	switch {
	case unfinished:
		return reports.Inconclusive, "the search has not ended"
	case b.highestPass == none && b.fails != none:
		return reports.Fail, "the lowest load fails, at " + at(plan.Low, reports.Fail)
	case b.highestPass == none:
		return reports.Inconclusive, "the lowest load is inconclusive, at " + at(plan.Low, reports.Inconclusive)
	case b.contradictory() && (b.passes == none || b.highestPass == plan.High):
		return reports.Inconclusive, fmt.Sprintf("the trials disagree at an end of the range: %d passed, but not %s",
			b.highestPass, at(b.lowestFail, reports.Fail))
	case ceilingIsInconclusive && !failsNearby:
		return reports.Inconclusive, "the line is only a lower bound, as there is no verdict at " + at(ceiling, reports.Inconclusive)
	}
	return reports.Pass, ""
}
