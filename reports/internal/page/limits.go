package page

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/reports"
)

const (
	mostLimits = 6
	// farthestLimit is how many times its length an axis may grow to take in a limit. Any more would flatten the lines.
	farthestLimit = 10
)

// limitMark is a limit as a chart shows it.
type limitMark struct {
	name  string
	value float64
	// path draws the mark on the chart's axes.
	path func(x, y axis) string
}

func limitName(subject string, limit reports.Limit, unit reports.Unit) string {
	op := strings.NewReplacer("<=", "≤", ">=", "≥", "==", "=").Replace(string(limit.Op))
	return fmt.Sprintf("limit: %s %s %s", subject, op, unit.Format(limit.Value))
}

// withLimits returns the values, and those of the limits that are near enough to share their axis.
func withLimits(values []float64, marks []limitMark) []float64 {
	largest := 0.0
	for _, v := range values {
		largest = max(largest, math.Abs(v))
	}
	all := slices.Clone(values)
	for _, mark := range marks {
		if largest == 0 || math.Abs(mark.value) <= farthestLimit*largest {
			all = append(all, mark.value)
		}
	}
	return all
}

// addLimits draws the marks whose values lie on the axis scale, which is x or y. The legend names the others too.
func (c *chart) addLimits(marks []limitMark, x, y, scale axis) {
	var entries []line
	for _, mark := range marks {
		entry := line{Name: mark.name + ", off the chart", Class: "limit beyond"}
		if scale.covers(mark.value) {
			entry = line{Name: mark.name, Class: "limit"}
			c.Lines = appendIfNew(c.Lines, line{Class: "limit", Path: mark.path(x, y)})
		}
		entries = appendIfNew(entries, entry)
	}
	entries, _ = first(entries, mostLimits)
	c.Legend = append(c.Legend, entries...)
}

func appendIfNew(lines []line, l line) []line {
	if slices.Contains(lines, l) {
		return lines
	}
	return append(lines, l)
}

// percentileLimits marks each limit on a percentile with an upright, from the foot of the chart to that percentile.
func percentileLimits(result reports.Result, d reports.Distribution) []limitMark {
	var marks []limitMark
	fractions := map[string]float64{"p50": 0.5, "p90": 0.9, "p99": 0.99, "max": 1}
	for _, name := range []string{"p50", "p90", "p99", "max"} {
		for _, limit := range result.LimitsOn(reports.Metric{Name: d.Name + "." + name, Labels: d.Labels, Unit: d.Unit}) {
			marks = append(marks, limitMark{limitName(name, limit, d.Unit), limit.Value, func(x, y axis) string {
				return fmt.Sprintf("M%d %dV%d", x.place(limit.Value), box, box-y.place(fractions[name]))
			}})
		}
	}
	return marks
}

// seriesLimit is a limit, with the stretch of the run in which it bounds a series.
type seriesLimit struct {
	reports.Limit
	metric string
	during span
	atEnd  bool
}

// seriesLimits marks the limits on the series of one chart. A limit that only some of them have is named with its labels.
func (t timeline) seriesLimits(result reports.Result, series []reports.Series) []limitMark {
	type rule struct {
		metric string
		op     reports.Comparison
		value  float64
	}
	limits := make([][]seriesLimit, len(series))
	namesakes, holders := map[string]int{}, map[rule]int{}
	for i, s := range series {
		limits[i] = t.limitsOn(result, s)
		namesakes[s.Name]++
		for _, l := range limits[i] {
			holders[rule{l.metric, l.Op, l.Value}]++
		}
	}
	var marks []limitMark
	for i, s := range series {
		for _, l := range limits[i] {
			subject := l.Metric
			if holders[rule{l.metric, l.Op, l.Value}] == namesakes[s.Name] {
				subject = l.metric
			}
			marks = append(marks, l.mark(limitName(subject, l.Limit, s.Unit)))
		}
	}
	return marks
}

func (l seriesLimit) mark(name string) limitMark {
	const endWidth = box / 25
	if l.atEnd {
		name += " at the end"
	}
	return limitMark{name, l.Value, func(x, y axis) string {
		from, to := x.place(l.during.from), x.place(l.during.to)
		return fmt.Sprintf("M%d %dH%d", max(min(from, to-endWidth), 0), box-y.place(l.Value), to)
	}}
}

// limitsOn finds what bounds a series NAME: a ceiling on NAME.max, a floor under NAME.min, and at its end a limit on NAME.
// A series of the largest of several values is itself called NAME.max.
func (t timeline) limitsOn(result reports.Result, s reports.Series) []seriesLimit {
	like := func(name string) reports.Metric { return reports.Metric{Name: name, Labels: s.Labels, Unit: s.Unit} }
	whole := t.span(s.Started, length(s))
	var limits []seriesLimit

	name, isLargest := strings.CutSuffix(s.Name, ".max")
	most := like(name + ".max")
	for _, limit := range result.LimitsOn(most) {
		if !strings.Contains(string(limit.Op), ">") {
			limits = append(limits, seriesLimit{Limit: limit, metric: most.Name, during: whole})
		}
	}
	if isLargest {
		return limits
	}

	least := like(name + ".min")
	counted := whole
	if m, ok := result.Metric(least.ID()); ok {
		counted.from += staysAtOrAbove(s, m.Value)
	}
	for _, limit := range result.LimitsOn(least) {
		if !strings.Contains(string(limit.Op), "<") {
			limits = append(limits, seriesLimit{Limit: limit, metric: least.Name, during: counted})
		}
	}

	// A metric of the series' name is its last value, unless it counts something else.
	last, ok := result.Metric(like(name).ID())
	if ok && last.Value == s.Points[len(s.Points)-1][1] {
		for _, limit := range result.LimitsOn(last) {
			limits = append(limits, seriesLimit{Limit: limit, metric: name, during: span{whole.to, whole.to}, atEnd: true})
		}
	}
	return limits
}

// staysAtOrAbove returns when a series stops being below its reported minimum. A minimum leaves out a workload's first rise.
func staysAtOrAbove(s reports.Series, minimum float64) (seconds float64) {
	for _, p := range slices.Backward(s.Points) {
		if p[1] < minimum {
			break
		}
		seconds = p[0]
	}
	return seconds
}

// limits marks the limits on a metric through the trials.
// One that every trial has is a line across the chart. One that follows from the load is a stroke at its trial.
func (p *plot) limits() []limitMark {
	const halfStroke = box / 40
	id := p.metric.ID()
	var marks []limitMark
	for i, t := range p.trials {
		for _, limit := range t.Limits {
			lacksIt := func(other reports.Trial) bool { return !slices.Contains(other.Limits, limit) }
			switch {
			case limit.Metric != id:
			case slices.ContainsFunc(p.trials, lacksIt):
				marks = append(marks, limitMark{"limit at that load", limit.Value, func(x, y axis) string {
					return fmt.Sprintf("M%d %dh%d", x.place(float64(t.Value))-halfStroke, box-y.place(limit.Value), 2*halfStroke)
				}})
			case i == 0:
				marks = append(marks, limitMark{limitName(p.metric.Name, limit, p.metric.Unit), limit.Value, func(_, y axis) string {
					return fmt.Sprintf("M0 %dH%d", box-y.place(limit.Value), box)
				}})
			}
		}
	}
	return marks
}
