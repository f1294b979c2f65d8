package page

import (
	"cmp"
	"io"
	"io/fs"
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/compare"
	"github.com/plimsoll/plimsoll/reports/internal/layout"
	"github.com/plimsoll/plimsoll/reports/internal/summary"
)

const (
	mostChanges  = 400
	mostOverlaid = 8 // runs a side
	mostOverlays = 12
)

type comparisonView struct {
	head
	Functions          layout.Section
	Groups             []changeGroup
	Series             []chart
	Distributions      []chart
	Differences, Notes []string
}

type changeGroup struct {
	Heading string
	Open    bool
	Changes []changeView
	More    int
}

type changeView struct {
	compare.Change
	BaseText, NewText string
	// BaseDots and NewDots place each run on a scale from zero, as one path a side.
	BaseDots, NewDots string
}

// Comparison writes the page of a comparison. It links to the runs in dir, unless that is nil.
func Comparison(w io.Writer, c *compare.Comparison, dir fs.FS) error {
	v := comparisonView{
		head: head{
			Verdict:   c.Verdict,
			Title:     c.Scenario,
			Subtitle:  summary.Sides(c),
			Facts:     []string{summary.Tally(c)},
			Simulated: summary.SimulatedIn(c),
			Files:     folder{dir}.linkGroups(firstStart(c)),
		},
		Functions:   summary.Functions(c),
		Differences: layout.First(c.Differences, 40),
		Notes:       layout.First(c.Notes, 40),
	}
	if line := summary.Method(c); line != "" {
		v.Notes = append(slices.Clone(v.Notes), line)
	}
	problems := make([]summary.Problem, len(c.Problems))
	for i, p := range c.Problems {
		problems[i] = summary.Problem{Verdict: p.Verdict, Reason: p.Reason}
	}
	v.setProblems(problems)

	groups := []changeGroup{{Heading: "Changes", Open: true}, {Heading: "Unchanged"}, {Heading: "Not gated"}}
	for _, change := range c.Changes {
		switch {
		case summary.Notable(change):
			groups[0].add(change)
		case change.Status == compare.Unchanged:
			groups[1].add(change)
		default:
			groups[2].add(change)
		}
	}
	v.Groups = slices.DeleteFunc(groups, func(g changeGroup) bool { return len(g.Changes) == 0 })
	if len(v.Groups) > 0 {
		v.Groups[0].Open = true
	}
	v.Series, v.Distributions = overlays(c)
	return write(w, "comparison.html", v)
}

func firstStart(c *compare.Comparison) (earliest time.Time) {
	for i, r := range slices.Concat(c.Base.Reports, c.New.Reports) {
		if i == 0 || r.Run.Started.Before(earliest) {
			earliest = r.Run.Started
		}
	}
	return earliest
}

// Total counts the changes left off too.
func (g changeGroup) Total() int { return len(g.Changes) + g.More }

func (g *changeGroup) add(c compare.Change) {
	if len(g.Changes) == mostChanges {
		g.More++
		return
	}
	var base, next []float64
	if c.Base != nil {
		base = c.Base.Values
	}
	if c.New != nil {
		next = c.New.Values
	}
	x, _ := valueAxis(c.Unit, slices.Concat(base, next))
	g.Changes = append(g.Changes, changeView{
		Change:   c,
		BaseText: summary.Center(c.Unit, c.Base),
		NewText:  summary.Center(c.Unit, c.New),
		BaseDots: dots(base, x, 250),
		NewDots:  dots(next, x, 750),
	})
}

// overlay is one series or distribution, as each run that has it recorded it.
type overlay[T any] struct {
	measurement string
	items       []T
	classes     []string
	origins     []time.Time
}

type overlaySet[T any] struct {
	list  []*overlay[T]
	byKey map[[2]string]*overlay[T]
}

func (s *overlaySet[T]) add(measurement, name string, item T, class string, origin time.Time) {
	key := [2]string{measurement, name}
	if s.byKey[key] == nil {
		s.byKey[key] = &overlay[T]{measurement: measurement}
		s.list = append(s.list, s.byKey[key])
	}
	o := s.byKey[key]
	o.items = append(o.items, item)
	o.classes = append(o.classes, class)
	o.origins = append(o.origins, origin)
}

// onBothSides returns the first overlays that have something to compare.
func (s *overlaySet[T]) onBothSides() []*overlay[T] {
	both := slices.DeleteFunc(s.list, func(o *overlay[T]) bool { return o.classes[0] == o.classes[len(o.classes)-1] })
	both, _ = first(both, mostOverlays)
	return both
}

// overlays draws the latest runs of both sides over each other, each from its first step.
func overlays(c *compare.Comparison) (series, distributions []chart) {
	lines := overlaySet[reports.Series]{byKey: map[[2]string]*overlay[reports.Series]{}}
	curves := overlaySet[reports.Distribution]{byKey: map[[2]string]*overlay[reports.Distribution]{}}
	longest := 0.0
	for side, runs := range [][]*reports.Report{c.Base.Reports, c.New.Reports} {
		class := []string{"base", "new"}[side]
		for _, r := range runs[max(len(runs)-mostOverlaid, 0):] {
			active := activity(r)
			origin := r.Run.Started.Add(time.Duration(active.from * float64(time.Second)))
			longest = max(longest, active.to-active.from)
			for _, result := range latest(r) {
				name := cmp.Or(summary.Name(r, result), "measurement")
				for _, s := range result.Series {
					lines.add(name, labelled(s.Name, s.Labels), s, class, origin)
				}
				for _, d := range result.Distributions {
					if hasShape(d) && !summary.IsMinorPhase(result, d.Name) {
						curves.add(name, labelled(d.Name, d.Labels), d, class, origin)
					}
				}
			}
		}
	}
	x, ticks := timeAxis(span{0, longest})
	for _, o := range lines.onBothSides() {
		values := seriesValues(o.items)
		if !slices.ContainsFunc(o.items, x.visible) || slices.Min(values) == slices.Max(values) {
			continue
		}
		like := o.items[0]
		ch := chart{Title: labelled(like.Name, like.Labels), Subtitle: o.measurement, X: ticks}
		var y axis
		y, ch.Y = valueAxis(like.Unit, values)
		for i, s := range o.items {
			ch.Lines = append(ch.Lines, line{Class: o.classes[i], Path: stairs(s, o.origins[i], x, y)})
		}
		series = append(series, ch)
	}
	for _, o := range curves.onBothSides() {
		ch := distributionChart(o.items, o.classes, nil)
		ch.Subtitle = o.measurement
		distributions = append(distributions, ch)
	}
	return series, distributions
}
