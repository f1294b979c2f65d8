package page

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/internal/summary"
)

const (
	mostCharts = 24
	mostLines  = 6
	mostBlocks = 150
)

// timeline is a run's steps, faults, blind spells and series on one axis.
type timeline struct {
	Lanes      []lane
	Charts     []chart
	MoreCharts int
	X          []tick

	origin time.Time
	x      axis
}

type lane struct {
	Name   string
	Blocks []block
}

type block struct{ Left, Width, Class, Label, Hint string }

// activity is the stretch of a run in which anything was recorded, which leaves out the cluster's start and removal.
func activity(r *reports.Report) span {
	all := span{math.Inf(1), math.Inf(-1)}
	include := func(started time.Time, seconds float64) {
		from := started.Sub(r.Run.Started).Seconds()
		all = span{min(all.from, from), max(all.to, from+seconds)}
	}
	for _, step := range r.Steps {
		if step.NotRun {
			continue
		}
		if step.Started.IsZero() {
			include(r.Run.Started, r.Run.Seconds)
		} else {
			include(step.Started, step.Seconds)
		}
	}
	for _, f := range r.Faults {
		include(f.Started, f.Seconds)
	}
	for _, result := range r.Measurements {
		for _, s := range result.Series {
			include(s.Started, length(s))
		}
	}
	if all.from > all.to {
		return span{0, r.Run.Seconds}
	}
	return all
}

func length(s reports.Series) float64 {
	if len(s.Points) == 0 {
		return 0
	}
	return s.Points[len(s.Points)-1][0]
}

// visible reports whether a series lasts long enough to be more than an upright stroke. That of a short wait does not.
func (a axis) visible(s reports.Series) bool { return length(s) > (a.high-a.low)/50 }

func newTimeline(r *reports.Report) timeline {
	t := timeline{origin: r.Run.Started}
	t.x, t.X = timeAxis(activity(r))
	steps, stepMarks := t.stepLane(r.Steps)
	faults, faultMarks := t.faultLane(r)
	spells, spellMarks := t.blindSpellLane(r.Trust.BlindSpells)
	t.Lanes = slices.DeleteFunc([]lane{steps, faults, spells}, func(l lane) bool { return len(l.Blocks) == 0 })

	marks := []line{faultMarks, spellMarks, stepMarks}
	for _, result := range latest(r) {
		for _, series := range byUnit(result.Series) {
			if !slices.ContainsFunc(series, t.x.visible) {
				continue
			}
			if len(t.Charts) == mostCharts {
				t.MoreCharts++
				continue
			}
			t.Charts = append(t.Charts, t.chart(summary.Name(r, result), series, result, marks))
		}
	}
	return t
}

// stepLane also returns the marks that show the start of each step in every chart. So do the other lanes.
func (t timeline) stepLane(steps []reports.Step) (lane, line) {
	l := lane{Name: "Steps"}
	var edges strings.Builder
	previousEnd, lastEdge := 0.0, 0
	for i, step := range steps {
		if step.NotRun {
			continue
		}
		s := t.span(step.Started, step.Seconds)
		if step.Started.IsZero() {
			s = span{previousEnd, previousEnd + step.Seconds}
		}
		previousEnd = s.to
		if at := t.x.place(s.from); at > lastEdge+2 {
			lastEdge = at
			fmt.Fprintf(&edges, "M%d 0V%d", at, box)
		}
		// In a long run the lane has room only for the steps that can be seen.
		if len(steps) <= mostBlocks || step.Verdict != reports.Pass || step.Seconds > (t.x.high-t.x.low)/mostBlocks {
			name := summary.StepName(i, step)
			hint := fmt.Sprintf("%s: %s, %s", name, step.Verdict, summary.Duration(step.Seconds))
			l.add(t.block(s, string(reports.Worst(step.Verdict)), name, hint))
		}
	}
	return l, line{Class: "edge", Path: edges.String()}
}

func (t timeline) faultLane(r *reports.Report) (lane, line) {
	l := lane{Name: "Faults"}
	var spans []span
	for _, fault := range r.Faults {
		s := t.span(fault.Started, fault.Seconds)
		stillActive := fault.Seconds == 0 && !fault.Undone && !r.Run.Finished
		if stillActive {
			s.to = t.x.high
		}
		spans = append(spans, s)
		l.add(t.block(s, "fault", summary.Fault(fault), summary.Fault(fault)))
	}
	return l, line{Class: "fault", Path: bands(spans, t.x, 0)}
}

func (t timeline) blindSpellLane(spells []reports.BlindSpell) (lane, line) {
	l := lane{Name: "Blind"}
	var spans []span
	for _, spell := range spells {
		s := t.span(spell.Started, spell.Seconds)
		spans = append(spans, s)
		hint := fmt.Sprintf("%s of %s for %s", spell.Cause, spell.Stream, summary.Duration(spell.Seconds))
		l.add(t.block(s, "blind", spell.Cause, hint))
	}
	return l, line{Class: "blind", Path: bands(spans, t.x, 0)}
}

func (l *lane) add(b block) {
	if len(l.Blocks) < 2*mostBlocks {
		l.Blocks = append(l.Blocks, b)
	}
}

func (t timeline) span(started time.Time, seconds float64) span {
	from := started.Sub(t.origin).Seconds()
	return span{from, from + seconds}
}

func (t timeline) block(s span, class, label, hint string) block {
	width := max(t.x.fraction(s.to)-t.x.fraction(s.from), 0)
	if width < 0.03 {
		label = ""
	}
	return block{t.x.percent(s.from), percent(width), class, label, hint}
}

func (t timeline) chart(title string, series []reports.Series, result reports.Result, marks []line) chart {
	c := chart{Title: title, X: t.X, Marks: slices.Clone(marks)}
	series, more := first(series, mostLines)
	if more > 0 {
		c.Subtitle = fmt.Sprintf("%d more series are in the report", more)
	}
	limits := t.seriesLimits(result, series)
	var y axis
	y, c.Y = valueAxis(series[0].Unit, withLimits(seriesValues(series), limits))
	colour := 0
	for _, s := range series {
		class := "target"
		if s.Name != "expected" {
			colour++
			class = fmt.Sprintf("c%d", colour)
		}
		c.Lines = append(c.Lines, line{labelled(s.Name, s.Labels), class, stairs(s, t.origin, t.x, y)})
	}
	c.Legend = slices.Clone(c.Lines)
	c.addLimits(limits, t.x, y, y)
	if violations := result.Violations; len(violations) > 0 {
		spans := make([]span, len(violations))
		for i, v := range violations {
			spans[i] = t.span(v.Started, v.Seconds)
		}
		mark := line{"violation", "violation", bands(spans, t.x, box*9/10)}
		if result.Verdict == reports.Pass {
			mark = line{"allowed breach", "allowed", mark.Path}
		}
		c.Marks, c.Legend = append(c.Marks, mark), append(c.Legend, mark)
	}
	return c
}

// latest returns the last gather of each measurement, which covers the earlier ones, in the order of the run.
func latest(r *reports.Report) []reports.Result {
	var results []reports.Result
	index := map[[3]string]int{}
	for _, result := range r.Measurements {
		result.Ordinal = 0
		key := [3]string{result.Method, result.Identifier, result.Cluster}
		if i, ok := index[key]; ok {
			results[i] = result
			continue
		}
		index[key] = len(results)
		results = append(results, result)
	}
	return results
}

// byUnit groups the series that can share a vertical axis.
func byUnit(series []reports.Series) [][]reports.Series {
	var groups [][]reports.Series
	for _, s := range series {
		if len(s.Points) == 0 {
			continue
		}
		i := slices.IndexFunc(groups, func(g []reports.Series) bool { return g[0].Unit == s.Unit })
		if i < 0 {
			i = len(groups)
			groups = append(groups, nil)
		}
		groups[i] = append(groups[i], s)
	}
	return groups
}
