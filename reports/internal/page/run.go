package page

import (
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/internal/layout"
	"github.com/plimsoll/plimsoll/reports/internal/summary"
)

// The page stays small however large the run was: the report has the rest.
const (
	mostResults = 100
	mostRows    = 3000
)

type runView struct {
	head
	Search            *searchView
	Exploration       *explorationView
	Timeline          timeline
	Distributions     []chart
	MoreDistributions int
	Results           []resultView
	MoreResults       int
	Histories         []historyView
	Skipped           []string
	Steps             table
	Doubts            []string
	Trust, About      []summary.Figure
	Spells            table
	LeftOver          []string
	Warnings          []string
}

type resultView struct {
	Verdict                     reports.Verdict
	Name, Reason                string
	Figures                     []summary.Figure
	Checks, Violations, Metrics table
	Notes                       []string
}

type historyView struct {
	Object  string
	Entries table
}

type table struct {
	Columns []string
	Rows    []row
	More    int
}

// row starts with a badge if it has a verdict.
type row struct {
	Verdict reports.Verdict
	Cells   []string
	// Links has the addresses of the cells that are links, by their index.
	Links map[int]string
}

// Total counts the rows left off too.
func (t table) Total() int { return len(t.Rows) + t.More }

// ColumnOf names the column of a row's cell, for a screen that is too narrow for columns.
func (t table) ColumnOf(r row, cell int) string { return t.Columns[len(t.Columns)-len(r.Cells)+cell] }

// tableOf makes rows of the first items, and takes them out of the page's budget.
func tableOf[T any](items []T, most int, budget *int, columns string, toRow func(T) row) table {
	t := table{Columns: strings.Split(columns, ",")}
	items, t.More = first(items, min(most, *budget))
	*budget -= len(items)
	for _, item := range items {
		t.Rows = append(t.Rows, toRow(item))
	}
	return t
}

// Run writes the page of a run. It links to the files in dir, unless that is nil.
func Run(w io.Writer, r *reports.Report, dir fs.FS) error {
	beside := folder{dir}
	v := runView{
		head: head{
			Verdict:   reports.Worst(r.Verdict),
			Title:     r.Run.Scenario,
			Subtitle:  r.Run.Started.UTC().Format("2 January 2006, 15:04 UTC") + " · " + summary.Extent(r),
			Facts:     layout.First(summary.Clusters(r.Run), 8),
			Simulated: summary.Simulated(r.Run.Clusters),
			Files:     beside.linkGroups(r.Run.Started),
		},
		Timeline: newTimeline(r),
		Skipped:  layout.First(summary.Skipped(r), 60),
		Doubts:   layout.First(summary.Doubts(r), 20),
		Trust:    trust(r),
		About:    about(r.Run),
		LeftOver: layout.First(summary.LeftOver(r), 60),
		Warnings: layout.First(r.Warnings, 40),
	}
	v.setProblems(summary.Problems(r))
	v.Advice = summary.AllowSkipAdvice(r)
	v.Distributions, v.MoreDistributions = distributions(r)

	budget := mostRows
	v.Search = newSearchView(r.Search, beside, &budget)
	v.Exploration = newExplorationView(r.Exploration, beside)
	v.Steps = stepTable(r.Steps, beside, &budget)
	v.Spells = blindSpellTable(r, &budget)
	results := slices.DeleteFunc(summary.ResultsToShow(r), func(x reports.Result) bool { return x.Verdict == reports.Skipped })
	results, v.MoreResults = first(results, mostResults)
	for _, result := range results {
		v.Results = append(v.Results, viewOf(r, result, &budget))
	}
	histories, _ := first(r.Histories, mostResults)
	for _, history := range histories {
		v.Histories = append(v.Histories, historyView{Object: history.Object.String(), Entries: historyTable(r.Run, history)})
	}
	return write(w, "run.html", v)
}

func stepTable(steps []reports.Step, beside folder, budget *int) table {
	index := 0
	columns := "Verdict,Step,Time,Detail"
	hasOutput := slices.ContainsFunc(steps, func(step reports.Step) bool { return step.Output != "" })
	if hasOutput {
		columns += ",Output"
	}
	return tableOf(steps, 400, budget, columns, func(step reports.Step) row {
		r := row{Verdict: reports.Worst(step.Verdict)}
		r.Cells = []string{summary.StepName(index, step), summary.Duration(step.Seconds), cmp.Or(step.Reason, summary.Pace(step))}
		if hasOutput {
			r.Links = map[int]string{len(r.Cells): beside.href(step.Output)}
			r.Cells = append(r.Cells, step.Output)
		}
		index++
		return r
	})
}

func blindSpellTable(r *reports.Report, budget *int) table {
	return tableOf(r.Trust.BlindSpells, 50, budget, "Cause,Stream,At,For,Effect", func(spell reports.BlindSpell) row {
		effect := "seen late"
		if spell.Lossy {
			effect = "states may be unseen"
		}
		at := summary.Duration(spell.Started.Sub(r.Run.Started).Seconds())
		return row{Cells: []string{spell.Cause, spell.Stream, at, summary.Duration(spell.Seconds), effect}}
	})
}

// historyTable has a budget of its own, so that large tables of metrics do not crowd out the histories.
func historyTable(run reports.Run, history reports.History) table {
	budget := mostResults
	return tableOf(history.Entries, mostResults, &budget, "Time,What,", func(entry reports.HistoryEntry) row {
		return row{Cells: []string{fmt.Sprintf("%.3fs", entry.At.Sub(run.Started).Seconds()), entry.What, entry.Text}}
	})
}

func viewOf(r *reports.Report, result reports.Result, budget *int) resultView {
	v := resultView{
		Verdict: reports.Worst(result.Verdict), Name: summary.Name(r, result), Reason: result.Reason,
		Figures: summary.MainFigures(result, 6), Notes: layout.First(result.Notes, 10),
	}
	checks := slices.DeleteFunc(slices.Clone(result.Checks), func(c reports.Check) bool { return c.Expect+c.Metric+c.Reason == "" })
	v.Checks = tableOf(checks, 30, budget, "Verdict,Rule,Found", func(c reports.Check) row {
		return row{Verdict: reports.Worst(c.Verdict), Cells: []string{cmp.Or(c.Expect, c.Metric), cmp.Or(c.Found, c.Reason)}}
	})
	v.Violations = tableOf(result.Violations, 50, budget, "Kind,Object,At,For,Detail", func(x reports.Violation) row {
		length := summary.Duration(x.Seconds)
		if !x.Healed {
			length += ", not healed"
		}
		return row{Cells: []string{x.Kind, x.Object, summary.Duration(x.Started.Sub(r.Run.Started).Seconds()), length, x.Detail}}
	})
	v.Metrics = tableOf(result.Metrics, 400, budget, "Metric,Value,Better,Samples", func(m reports.Metric) row {
		return row{Cells: []string{m.ID(), m.Text(), string(m.Better), strconv.Itoa(m.Samples)}}
	})
	return v
}

func distributions(r *reports.Report) (charts []chart, more int) {
	const mostEach = 8
	for _, result := range latest(r) {
		for i, d := range result.Distributions {
			if !hasShape(d) || summary.IsMinorPhase(result, d.Name) {
				continue
			}
			if len(charts) == mostCharts || i >= mostEach {
				more++
				continue
			}
			c := distributionChart([]reports.Distribution{d}, []string{"c1"}, percentileLimits(result, d))
			c.Subtitle = cmp.Or(result.Identifier, result.Method) + ", " + layout.Count(d.Samples, "sample")
			var parts []string
			for _, suffix := range []string{"p50", "p99", "max"} {
				if m, ok := result.Metric(labelled(d.Name+"."+suffix, d.Labels)); ok {
					parts = append(parts, suffix+" "+m.Text())
				}
			}
			c.Caption = strings.Join(parts, " · ")
			charts = append(charts, c)
		}
	}
	return charts, more
}

// hasShape reports whether a chart would say more than the percentiles do.
func hasShape(d reports.Distribution) bool { return len(d.Quantiles) > 0 && d.Samples >= 5 }

func trust(r *reports.Report) []summary.Figure {
	t := r.Trust
	leftOver := summary.Figure{Name: "Left over", Value: strconv.Itoa(len(summary.LeftOver(r)))}
	if r.Search != nil || r.Exploration != nil {
		return []summary.Figure{leftOver} // only the trials watched anything
	}
	figures := []summary.Figure{
		{Name: "Blind spells", Value: strconv.Itoa(len(t.BlindSpells))},
		{Name: "Watch lag, at most", Value: summary.Duration(t.WatchLagSeconds)},
		leftOver,
	}
	if t.CPUSeconds > 0 {
		figures = append(figures, summary.Figure{Name: "Plimsoll's CPU time", Value: summary.Duration(t.CPUSeconds)})
	}
	if t.PeakMemoryBytes > 0 {
		figures = append(figures, summary.Figure{Name: "Plimsoll's peak memory", Value: reports.Bytes.Format(float64(t.PeakMemoryBytes))})
	}
	return figures
}

func about(run reports.Run) []summary.Figure {
	figures := []summary.Figure{
		{Name: "Run", Value: run.ID},
		{Name: "Plimsoll", Value: run.ToolVersion},
		{Name: "Scenario digest", Value: layout.Clip(run.ScenarioDigest, 20)},
	}
	if run.Seed != 0 {
		figures = append(figures, summary.Figure{Name: "Seed", Value: fmt.Sprint(run.Seed)})
	}
	keys, _ := first(slices.Sorted(maps.Keys(run.Values)), 50)
	for _, key := range keys {
		figures = append(figures, summary.Figure{Name: key, Value: run.Values[key]})
	}
	return slices.DeleteFunc(figures, func(f summary.Figure) bool { return f.Value == "" })
}
