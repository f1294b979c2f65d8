// Package summary decides what is worth saying about a run or a comparison, and in
// which words, so that every format says the same.
package summary

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/internal/layout"
)

// Duration spells a length of time.
func Duration(seconds float64) string {
	if seconds >= 120 && seconds < 1e9 {
		return (time.Duration(seconds+0.5) * time.Second).String()
	}
	return reports.Seconds.Format(seconds)
}

// Name tells a result from the others of its run.
func Name(r *reports.Report, result reports.Result) string {
	name := cmp.Or(result.Identifier, result.Method)
	if name != result.Method && result.Method != "" {
		name += " (" + result.Method + ")"
	}
	if result.Cluster != "" && len(r.Run.Clusters) > 1 {
		name += " on " + result.Cluster
	}
	if result.Ordinal > 1 {
		name += fmt.Sprintf(" #%d", result.Ordinal)
	}
	return name
}

// StepName numbers a step from 1.
func StepName(index int, step reports.Step) string {
	return strings.TrimSpace(fmt.Sprintf("%d. %s", index+1, step.Name))
}

// Clusters describes each cluster of a run in a line.
func Clusters(run reports.Run) []string {
	var lines []string
	for _, c := range run.Clusters {
		line := fmt.Sprintf("Cluster %s: %s, %s", c.Name, strings.TrimSpace(c.Provider+" "+c.KubernetesVersion), layout.Count(c.Nodes, "node"))
		lines = append(lines, line)
	}
	return lines
}

// Simulated is the line that every summary carries when pods ran no containers, or else empty.
func Simulated(clusters []reports.Cluster) string {
	simulated, all := 0, 0
	for _, c := range clusters {
		all += c.Nodes
		if c.Provider == "local" {
			simulated += c.Nodes
		} else {
			simulated += c.SimulatedNodes
		}
	}
	if simulated == 0 {
		return ""
	}
	return fmt.Sprintf("Pods were simulated on %d of %s: they ran no containers, so their figures describe the control plane.",
		simulated, layout.Count(all, "node"))
}

// Skipped lists the measurements, and parts of them, that were not taken, each once.
func Skipped(r *reports.Report) []string {
	var lines []string
	add := func(result reports.Result, reason string) {
		result.Ordinal = 0
		if line := Name(r, result) + ": " + reason; !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	for _, result := range r.Measurements {
		if result.Verdict == reports.Skipped {
			add(result, result.Reason)
			continue
		}
		for _, check := range result.Checks {
			if check.Verdict == reports.Skipped {
				add(result, check.Reason)
			}
		}
	}
	return lines
}

// Pace sets the rates that a step reached against those that it asked for.
func Pace(step reports.Step) string {
	var parts []string
	for _, rate := range step.Rates {
		part := layout.Count(rate.Actions, "action")
		if rate.Achieved > 0 {
			part += " at " + reports.PerSecond.Format(rate.Achieved)
		}
		if rate.Asked > 0 {
			part += " (asked " + reports.PerSecond.Format(rate.Asked) + ")"
		}
		if rate.LatencyP99 > 0 {
			part += ", p99 " + reports.Seconds.Format(rate.LatencyP99)
		}
		parts = append(parts, part)
	}
	return strings.Join(layout.First(parts, 2), "; ")
}

// Fault describes an injected fault.
func Fault(f reports.Fault) string {
	text := f.Type
	if len(f.Targets) > 0 {
		text += " on " + strings.Join(layout.First(f.Targets, 3), ", ")
	}
	if f.Request != "" {
		text += " at " + f.Request
	}
	if f.Seconds > 0 {
		text += " for " + Duration(f.Seconds)
	}
	return text
}

// Doubts lists what limits the trust that a run's figures deserve.
func Doubts(r *reports.Report) []string {
	var lines []string
	if spells := r.Trust.BlindSpells; len(spells) > 0 {
		longest := slices.MaxFunc(spells, func(a, b reports.BlindSpell) int { return cmp.Compare(a.Seconds, b.Seconds) })
		line := fmt.Sprintf("%s; the longest lasted %s (%s of %s)",
			layout.Count(len(spells), "blind spell"), Duration(longest.Seconds), longest.Cause, longest.Stream)
		if slices.ContainsFunc(spells, func(s reports.BlindSpell) bool { return s.Lossy }) {
			line += "; some states may have gone unseen"
		}
		lines = append(lines, line)
	}
	if lag := r.Trust.WatchLagSeconds; lag >= 0.1 {
		lines = append(lines, "Events may have been seen up to "+Duration(lag)+" late")
	}
	for i, step := range r.Steps {
		for _, rate := range step.Rates {
			if rate.Missed() {
				lines = append(lines, fmt.Sprintf("Step %s missed its rate: %s of the %s asked for",
					StepName(i, step), reports.PerSecond.Format(rate.Achieved), reports.PerSecond.Format(rate.Asked)))
			}
		}
	}
	return lines
}

// LeftOver lists what the run changed and did not put back.
func LeftOver(r *reports.Report) []string {
	lines := slices.Clone(r.Trust.LeftOver)
	for _, f := range r.Faults {
		if !f.Undone && !r.Run.Finished {
			lines = append(lines, "the fault "+Fault(f))
		}
	}
	return lines
}

// Extent is for a headline: how long the run took, and how much it skipped.
func Extent(r *reports.Report) string {
	if skipped := len(Skipped(r)); skipped > 0 {
		return fmt.Sprintf("%s, %d skipped", Duration(r.Run.Seconds), skipped)
	}
	return Duration(r.Run.Seconds)
}

// Run outlines a run in full, with its steps and several figures for each measurement.
func Run(r *reports.Report) layout.Outline {
	return outline(r, steps(r, false), measurements(r, false))
}

// Brief outlines a run at a glance: the verdict, what went wrong, and a line for each load and each measurement.
func Brief(r *reports.Report) layout.Outline {
	o := outline(r, steps(r, true), measurements(r, true))
	if len(r.Steps) > 0 {
		o.Lead = append(o.Lead, stepCounts(r.Steps))
	}
	return o
}

func stepCounts(steps []reports.Step) string {
	counts := make([]int, 5)
	for _, step := range steps {
		if step.NotRun {
			counts[4]++
		} else {
			counts[rank(step.Verdict)]++
		}
	}
	var parts []string
	for i, word := range []string{"failed", "inconclusive", "passed", "skipped", "not run"} {
		if counts[i] > 0 {
			parts = append(parts, fmt.Sprint(counts[i], " ", word))
		}
	}
	return "Steps: " + strings.Join(parts, ", ")
}

func outline(r *reports.Report, steps, measurements layout.Section) layout.Outline {
	o := layout.Outline{Title: fmt.Sprintf("%s  %s  (%s)", strings.ToUpper(string(r.Verdict)), r.Run.Scenario, Extent(r))}
	o.Lead = Clusters(r.Run)
	if line := Simulated(r.Run.Clusters); line != "" {
		o.Lead = append(o.Lead, line)
	}
	var tried layout.Section
	if r.Search != nil {
		o.Lead = append(o.Lead, LoadLine(r.Search))
		tried = trials(r.Search)
	}
	if r.Exploration != nil {
		o.Lead = append(o.Lead, Explored(r.Exploration))
		o.Add(exploration(r.Exploration)...)
	}
	var failed, doubted, unmet []string
	for _, p := range Problems(r) {
		line := p.Where + ": " + layout.Clip(p.Reason, 1000)
		switch {
		case p.isClaim:
			unmet = append(unmet, line)
		case p.Verdict == reports.Fail && r.Exploration != nil: // the findings have said so
		case p.Verdict == reports.Fail:
			failed = append(failed, line)
		default:
			doubted = append(doubted, line)
		}
	}
	unmet = layout.First(unmet, 20)
	if advice := AllowSkipAdvice(r); advice != "" {
		unmet = append(unmet, advice)
	}
	o.Add(
		layout.Section{Heading: "Failed", Items: layout.First(failed, 20)},
		layout.Section{Heading: "Inconclusive", Items: layout.First(doubted, 20)},
		layout.Section{Heading: "Unmet claims", Items: unmet},
		tried,
		steps,
		measurements,
		layout.Section{Heading: "Skipped", Items: layout.First(Skipped(r), 40)},
		layout.Section{Heading: "Trust", Items: layout.First(Doubts(r), 8)},
		layout.Section{Heading: "Left over", Items: layout.First(LeftOver(r), 40)},
		layout.Section{Heading: "Warnings", Items: layout.First(r.Warnings, 10)},
	)
	return o
}

// steps lists every step of a short run; of a long one, those that did not pass and the slowest.
// In brief it lists only a few, of those that made load at a pace.
func steps(r *reports.Report, brief bool) layout.Section {
	heading, most := "Steps", 20
	if brief {
		heading, most = "Load", 8
	}
	var order []int
	for i, step := range r.Steps {
		if !brief || len(step.Rates) > 0 {
			order = append(order, i)
		}
	}
	slices.SortStableFunc(order, func(i, j int) int {
		a, b := r.Steps[i], r.Steps[j]
		return cmp.Or(cmp.Compare(rank(a.Verdict), rank(b.Verdict)), cmp.Compare(b.Seconds, a.Seconds))
	})
	s := layout.Section{Heading: heading, Columns: []string{"Verdict", "Step", "Time", ""}, Folded: true}
	if len(order) > most {
		s.Items = []string{fmt.Sprintf("and %d more, in the report", len(order)-most)}
		order = order[:most]
	}
	slices.Sort(order)
	for _, i := range order {
		step := r.Steps[i]
		took, detail := Duration(step.Seconds), Pace(step)
		if step.NotRun {
			took, detail = "", "not run"
		}
		s.Rows = append(s.Rows, []string{string(step.Verdict), StepName(i, step), took, detail})
	}
	return s
}

func measurements(r *reports.Report, brief bool) layout.Section {
	const mostFigures, mostResults = 6, 40
	s := layout.Section{Heading: "Measurements", Columns: []string{"Verdict", "Measurement", "Metric", "Value"}}
	if brief {
		s.Columns = []string{"Verdict", "Measurement", "Figures"}
	}
	results := slices.DeleteFunc(ResultsToShow(r), func(x reports.Result) bool { return x.Verdict == reports.Skipped })
	if len(results) > mostResults {
		s.Items = []string{fmt.Sprintf("and %d more, in the report", len(results)-mostResults)}
		results = results[:mostResults]
	}
	for _, result := range results {
		for _, note := range result.Unsampled {
			s.Items = append(s.Items, Name(r, result)+", "+note)
		}
		if brief {
			s.Rows = append(s.Rows, []string{string(result.Verdict), Name(r, result), headline(result)})
			continue
		}
		figures := MainFigures(result, mostFigures)
		if len(figures) == 0 {
			figures = []Figure{{}}
		}
		verdict, name := string(result.Verdict), Name(r, result)
		for _, f := range figures {
			s.Rows = append(s.Rows, []string{verdict, name, f.Name, f.Value})
			verdict, name = "", ""
		}
	}
	return s
}

// ResultsToShow returns the last gather of each measurement, since gathers are cumulative,
// and any earlier one that did not pass. The most pressing come first.
func ResultsToShow(r *reports.Report) []reports.Result {
	var results []reports.Result
	seen := map[[3]string]bool{}
	for _, result := range slices.Backward(r.Measurements) {
		key := [3]string{result.Method, result.Identifier, result.Cluster}
		if !seen[key] || rank(result.Verdict) < rank(reports.Pass) {
			results = append(results, result)
		}
		seen[key] = true
	}
	slices.Reverse(results)
	slices.SortStableFunc(results, func(a, b reports.Result) int { return cmp.Compare(rank(a.Verdict), rank(b.Verdict)) })
	return results
}
