package page

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/internal/summary"
)

// A plot is drawn in a box of 1000 by 1000 that stretches to fit, and its
// labels are HTML, so that they keep their size on a narrow screen.
const box = 1000

type chart struct {
	Title, Subtitle string
	Caption         string
	Lines           []line
	Legend          []line
	X, Y            []tick
	// Marks lie behind the lines.
	Marks []line
}

type line struct{ Name, Class, Path string }

// tick is a label at a percentage of its axis.
type tick struct{ At, Label string }

// axis maps values from low to high onto the box.
type axis struct{ low, high float64 }

func (a axis) fraction(v float64) float64 {
	f := (v - a.low) / (a.high - a.low)
	if math.IsNaN(f) {
		return 0
	}
	return min(max(f, 0), 1)
}

func (a axis) covers(v float64) bool {
	rounding := (a.high - a.low) / box
	return v >= a.low-rounding && v <= a.high+rounding
}

func (a axis) place(v float64) int { return int(math.Round(a.fraction(v) * box)) }

func (a axis) percent(v float64) string { return percent(a.fraction(v)) }

func percent(fraction float64) string {
	return strconv.FormatFloat(math.Round(fraction*1e4)/100, 'f', -1, 64)
}

// valueAxis covers zero and all values, and ends on round figures.
func valueAxis(unit reports.Unit, values []float64) (axis, []tick) {
	a := axis{}
	for _, v := range values {
		if !math.IsNaN(v) && !math.IsInf(v, 0) {
			a.low, a.high = min(a.low, v), max(a.high, v)
		}
	}
	if a.high == a.low {
		a.high = 1
	}
	step := roundStep((a.high - a.low) / 4)
	switch unit {
	case reports.Count:
		step = max(step, 1)
	case reports.Bytes:
		step = math.Exp2(math.Ceil(math.Log2((a.high - a.low) / 4)))
	case reports.Ratio:
		if step == 0.5 && a.high <= 1 {
			step = 0.25
		}
	}
	a.low, a.high = math.Floor(a.low/step)*step, math.Ceil(a.high/step)*step
	return a, a.ticks(step, unit.Format)
}

func timeAxis(s span) (axis, []tick) {
	a := axis{s.from, max(s.to, s.from+0.001)}
	least := (a.high - a.low) / 7
	step := roundStep(least)
	if step > 10 {
		steps := []float64{15, 30, 60, 120, 300, 600, 900, 1800, 3600, 2 * 3600, 6 * 3600, 12 * 3600}
		if i, _ := slices.BinarySearch(steps, least); i < len(steps) {
			step = steps[i]
		}
	}
	return a, a.ticks(step, func(v float64) string {
		return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(summary.Duration(v))
	})
}

func (a axis) ticks(step float64, format func(float64) string) []tick {
	var ticks []tick
	for i := range 12 {
		v := (math.Ceil(a.low/step-1e-6) + float64(i)) * step
		if !(v <= a.high+step/1e6) {
			break
		}
		ticks = append(ticks, tick{a.percent(v), format(v)})
	}
	return ticks
}

// roundStep is the least of 1, 2, 5, 10, 20 and so on that is no less than least.
func roundStep(least float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(least)))
	for _, factor := range []float64{1, 2, 5} {
		if factor*power >= least {
			return factor * power
		}
	}
	return 10 * power
}

// stairs draws a series, each of whose values holds until the next. Points that fall
// close together are drawn as one upright stroke from the least to the greatest.
func stairs(s reports.Series, origin time.Time, x, y axis) string {
	const column = 4
	offset := s.Started.Sub(origin).Seconds()
	var b strings.Builder
	level := -1
	for i := 0; i < len(s.Points); {
		at := x.place(offset + s.Points[i][0])
		low, high, last := box, 0, 0
		end := at
		for ; i < len(s.Points) && x.place(offset+s.Points[i][0]) < at+column; i++ {
			last = box - y.place(s.Points[i][1])
			low, high, end = min(low, last), max(high, last), max(end, x.place(offset+s.Points[i][0]))
			if level < 0 {
				level = last
				fmt.Fprintf(&b, "M%d %d", at, level)
			}
		}
		fmt.Fprintf(&b, "H%d", end)
		for _, v := range []int{low, high, last} {
			if v != level {
				level = v
				fmt.Fprintf(&b, "V%d", v)
			}
		}
	}
	return b.String()
}

// curve draws the share of samples at or below each value.
func curve(d reports.Distribution, x axis) string {
	var b strings.Builder
	quantiles, _ := first(d.Quantiles, 100)
	for i, q := range quantiles {
		command := "L"
		if i == 0 {
			command = "M"
		}
		fmt.Fprintf(&b, "%s%d %d", command, x.place(q.Value), box-axis{0, 1}.place(q.Fraction))
	}
	return b.String()
}

// distributionChart draws each curve in the class at the same index.
func distributionChart(curves []reports.Distribution, classes []string, limits []limitMark) chart {
	var values []float64
	for _, d := range curves {
		for _, q := range d.Quantiles {
			values = append(values, q.Value)
		}
	}
	x, ticks := valueAxis(curves[0].Unit, withLimits(values, limits))
	c := chart{Title: labelled(curves[0].Name, curves[0].Labels), X: ticks, Y: []tick{{"0", "0%"}, {"50", "50%"}, {"100", "100%"}}}
	for i, d := range curves {
		c.Lines = append(c.Lines, line{Class: classes[i], Path: curve(d, x)})
	}
	c.addLimits(limits, x, axis{0, 1}, x)
	return c
}

func labelled(name string, labels map[string]string) string {
	return reports.Metric{Name: name, Labels: labels}.ID()
}

func seriesValues(series []reports.Series) []float64 {
	var values []float64
	for _, s := range series {
		for _, p := range s.Points {
			values = append(values, p[1])
		}
	}
	return values
}

// span is a stretch of a run, in seconds from its start.
type span struct{ from, to float64 }

// bands draws spans as rectangles from top to the foot of the box, merging those that touch.
func bands(spans []span, x axis, top int) string {
	const narrowest = 2
	var covered [box + narrowest + 1]bool
	for _, s := range spans {
		from := x.place(s.from)
		for i := from; i < max(x.place(s.to), from+narrowest); i++ {
			covered[i] = true
		}
	}
	var b strings.Builder
	for i, on := range covered {
		switch was := i > 0 && covered[i-1]; {
		case on && !was:
			fmt.Fprintf(&b, "M%d %dV%d", i, top, box)
		case was && !on:
			fmt.Fprintf(&b, "H%dV%dZ", i, top)
		}
	}
	return b.String()
}

// dots draws values as strokes of no length, whose round caps keep their shape when the box stretches.
// Of dots that crowd together, only the first and the last are drawn. None is moved, as that could take it across a limit.
func dots(values []float64, x axis, height int) string {
	const grain = 25
	places := make([]int, len(values))
	for i, v := range values {
		places[i] = x.place(v)
	}
	slices.Sort(places)
	places = slices.Compact(places)
	var b strings.Builder
	for i, at := range places {
		if i > 0 && i < len(places)-1 && places[i-1]/grain == places[i+1]/grain {
			continue
		}
		fmt.Fprintf(&b, "M%d %dh0", at, height)
	}
	return b.String()
}
