package page

import (
	"cmp"
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/compare"
	"github.com/plimsoll/plimsoll/reports/internal/summary"
)

const (
	mostOverlaid = 8 // runs a side
	mostOverlays = 12
)

// overlay is one series or distribution, as each run that has it recorded it. The base runs come first.
type overlay[T any] struct {
	measurement string
	items       []T
	classes     []string
	origins     []time.Time
	// latest is the result that holds the last item. The chart shows its limits.
	latest reports.Result
}

// overlaidRun is a run with its side's class, and the time at which its lines begin.
type overlaidRun struct {
	*reports.Report
	class  string
	origin time.Time
}

type overlaySet[T any] struct {
	list  []*overlay[T]
	byKey map[[2]string]*overlay[T]
}

func (s *overlaySet[T]) add(run overlaidRun, result reports.Result, name string, item T) {
	measurement := cmp.Or(summary.Name(run.Report, result), "measurement")
	key := [2]string{measurement, name}
	if s.byKey[key] == nil {
		s.byKey[key] = &overlay[T]{measurement: measurement}
		s.list = append(s.list, s.byKey[key])
	}
	o := s.byKey[key]
	o.items = append(o.items, item)
	o.classes = append(o.classes, run.class)
	o.origins = append(o.origins, run.origin)
	o.latest = result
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
			run := overlaidRun{r, class, r.Run.Started.Add(time.Duration(active.from * float64(time.Second)))}
			longest = max(longest, active.to-active.from)
			for _, result := range latest(r) {
				for _, s := range result.Series {
					lines.add(run, result, labelled(s.Name, s.Labels), s)
				}
				for _, d := range result.Distributions {
					if hasShape(d) && !summary.IsMinorPhase(result, d.Name) {
						curves.add(run, result, labelled(d.Name, d.Labels), d)
					}
				}
			}
		}
	}
	x, ticks := timeAxis(span{0, longest})
	for _, o := range lines.onBothSides() {
		values := seriesValues(o.items)
		if slices.ContainsFunc(o.items, x.visible) && slices.Min(values) < slices.Max(values) {
			series = append(series, overlaidSeries(o, x, ticks))
		}
	}
	for _, o := range curves.onBothSides() {
		ch := distributionChart(o.items, o.classes, percentileLimits(o.latest, o.items[len(o.items)-1]))
		ch.Subtitle = o.measurement
		distributions = append(distributions, ch)
	}
	return series, distributions
}

func overlaidSeries(o *overlay[reports.Series], x axis, ticks []tick) chart {
	last := len(o.items) - 1
	like := o.items[last]
	limits := timeline{origin: o.origins[last]}.seriesLimits(o.latest, []reports.Series{heldToTheEnd(o)})
	ch := chart{Title: labelled(like.Name, like.Labels), Subtitle: o.measurement, X: ticks}
	var y axis
	y, ch.Y = valueAxis(like.Unit, withLimits(seriesValues(o.items), limits))
	for i, s := range o.items {
		ch.Lines = append(ch.Lines, line{Class: o.classes[i], Path: stairs(s, o.origins[i], x, y)})
	}
	ch.addLimits(limits, x, y, y)
	return ch
}

// heldToTheEnd returns the last series, made to last until every line has ended, so that its limits span all the runs.
func heldToTheEnd(o *overlay[reports.Series]) reports.Series {
	start := func(i int) float64 { return o.items[i].Started.Sub(o.origins[i]).Seconds() }
	end := 0.0
	for i, s := range o.items {
		end = max(end, start(i)+length(s))
	}
	last := len(o.items) - 1
	held := o.items[last]
	if len(held.Points) > 0 {
		point := held.Points[len(held.Points)-1]
		point[0] = end - start(last)
		held.Points = append(slices.Clone(held.Points), point)
	}
	return held
}
