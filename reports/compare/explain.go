package compare

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/internal/layout"
	"github.com/plimsoll/plimsoll/reports/internal/metricid"
)

// role orders metrics from causes to effects: a new request explains a total, and that explains CPU time and latency.
type role int

const (
	correctness role = iota
	newKind
	count
	usage
	timing
)

func (j judged) role() role {
	switch {
	case j.pair.Exact:
		return correctness
	case j.pair.isNewKind:
		return newKind
	case j.Unit == reports.Count:
		return count
	case j.Unit == reports.Bytes || j.Unit == reports.Cores || strings.HasPrefix(j.pair.Name, "cpu."):
		return usage
	default:
		return timing
	}
}

var percentile = regexp.MustCompile(`\.(p90|p99|max)$`)

// growth ranks the metrics of one role: counts by how much they grew, and the others by what factor.
func (j judged) growth() float64 {
	if j.Base == nil || j.New == nil {
		return 0
	}
	base, next := j.pair.center(j.pair.base), j.pair.center(j.pair.next)
	if j.Unit == reports.Count {
		return next - base
	}
	return (next - base) / (math.Abs(base) + j.pair.scaleFor(j.pair.base.seen).linearUpTo)
}

// byWeight puts first the metric that says most: one that is past its tolerance,
// a cause before an effect, a median before its tail, a whole before its minor phases, and then the larger change.
func byWeight(a, b judged) int {
	last := func(is func(judged) bool) int {
		switch {
		case is(a) == is(b):
			return 0
		case is(a):
			return 1
		default:
			return -1
		}
	}
	return cmp.Or(
		last(judged.seemsWithinLimit), cmp.Compare(a.role(), b.role()),
		last(judged.isOuter), last(judged.isMinorPhase), cmp.Compare(b.growth(), a.growth()),
	)
}

func (j judged) seemsWithinLimit() bool {
	return j.Status == Uncertain && j.Base != nil && !j.pair.seemsWorse(j.pair.base.seen, j.pair.next.seen)
}

func (j judged) isOuter() bool { return j.role() == timing && percentile.MatchString(j.pair.Name) }

func (j judged) isMinorPhase() bool { return metricid.MinorPhase(j.Method, j.pair.Name) != "" }

// explain returns a problem for each group of metrics that did not pass. The most telling metric leads each.
func (c *Comparison) explain(all []judged) []Problem {
	var problems []Problem
	for _, status := range []Status{Regressed, Vanished, Uncertain} {
		if status == Uncertain && len(problems) > 0 && problems[0].Verdict == reports.Fail {
			break // more runs would not change the verdict, and the table of changes has these metrics
		}
		troubled := slices.DeleteFunc(slices.Clone(all), func(j judged) bool { return j.Status != status })
		slices.SortStableFunc(troubled, byWeight)
		for _, group := range groups(troubled) {
			reason := describe(group, all)
			if c.RunsNeeded > 0 {
				reason += describeNeed(group, c.Sequential)
			}
			problems = append(problems, Problem{status.Verdict(), reason})
		}
	}
	return problems
}

// groups puts together the metrics of each measurement, over all its gathers, and keeps their order.
// A correctness count stands alone, as nothing else explains it.
func groups(troubled []judged) [][]judged {
	var all [][]judged
	places := map[Subject]int{}
	for _, j := range troubled {
		key := Subject{Method: j.Method, Identifier: j.Identifier, Cluster: j.Cluster}
		if j.role() == correctness && j.Status != Vanished {
			key.Metric = j.pair.Name
		}
		if _, known := places[key]; !known {
			places[key] = len(all)
			all = append(all, nil)
		}
		all[places[key]] = append(all[places[key]], j)
	}
	return all
}

func describe(group, all []judged) string {
	lead := group[0]
	var text string
	switch {
	case lead.Status == Vanished:
		text = fmt.Sprintf("%s vanished: %s", lead.Subject, lead.Detail)
	case lead.Base == nil:
		text = fmt.Sprintf("%s could not be compared: %s", lead.Subject, lead.Detail)
	case lead.Status == Regressed:
		text = fmt.Sprintf("%s regressed %s: %s", lead.Subject, lead.fromTo(), lead.Detail)
	default:
		text = fmt.Sprintf("%s is uncertain, %s: %s", lead.Subject, lead.fromTo(), lead.Detail)
	}
	if requests := grownRequests(lead, all); len(requests) > 0 {
		text += ". The requests that grew most: " + strings.Join(requests, ", ")
	}
	var others []string
	for _, j := range group[1:] {
		if j.Metric != lead.Metric && !slices.Contains(others, j.Metric) {
			others = append(others, j.Metric)
		}
	}
	if len(others) > 0 {
		text += ". Likewise " + strings.Join(layout.First(others, 4), ", ")
	}
	return text
}

// manyRuns is a number of runs a side beyond which most people would rather change the policy.
const manyRuns = 30

// describeNeed says how many runs would settle a group, if any would.
func describeNeed(group []judged, sequential bool) string {
	slowest := slices.MaxFunc(group, func(a, b judged) int { return cmp.Compare(a.RunsNeeded, b.RunsNeeded) })
	needed, shortcut := slowest.RunsNeeded, ""
	if needed > manyRuns {
		shortcut = ", or a wider tolerance for " + slowest.Metric
	}
	switch {
	case needed == 0:
		return ""
	case needed >= mostRunsForeseen:
		return fmt.Sprintf(". It would take over %d runs a side to settle %s, unless it has its own tolerance", mostRunsForeseen, slowest.Metric)
	case sequential:
		return fmt.Sprintf(". About %s would settle it%s", layout.Count(needed-slowest.pair.next.runs, "more pair"), shortcut)
	default:
		return fmt.Sprintf(". About %d runs a side would settle it%s", needed, shortcut)
	}
}

func (j judged) fromTo() string {
	return fmt.Sprintf("from %s to %s, %s", j.Unit.Format(j.Base.Center), j.Unit.Format(j.New.Center), j.Text())
}

// grownRequests breaks a count that has grown down into the kinds of request that its measurement has counted.
func grownRequests(lead judged, all []judged) []string {
	const most = 3
	if lead.role() != count || lead.pair.isKind || lead.growth() <= 0 {
		return nil
	}
	kinds := slices.DeleteFunc(slices.Clone(all), func(j judged) bool {
		return !j.pair.isKind || gatherOf(j.pair.Track) != gatherOf(lead.pair.Track) || j.growth() < max(lead.growth()/10, 1)
	})
	slices.SortStableFunc(kinds, func(a, b judged) int { return cmp.Compare(b.growth(), a.growth()) })
	var requests []string
	for _, j := range kinds[:min(len(kinds), most)] {
		requests = append(requests, fmt.Sprintf("%s from %.0f to %.0f", j.pair.request(), j.Base.Center, j.New.Center))
	}
	return requests
}
