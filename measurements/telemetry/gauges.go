package telemetry

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/scrape"
	"github.com/plimsoll/plimsoll/reports"
)

// maxCharts keeps a gauge with many label sets from filling the report with timelines.
const maxCharts = 20

// gauges follows the gauges of all instances, summed over the labels that are not in by.
type gauges struct {
	by   []string
	sums map[string]*gauge
	// readings counts the calls of sample.
	readings int
}

// gauge is the history of one sum of a gauge's series. Its values may be infinite.
type gauge struct {
	scrape.Series
	min, max float64
	samples  int
	// reading is the number of the latest reading that had the gauge.
	reading int
	// nanReading is the number of the latest reading in which a series of the sum was NaN.
	nanReading int
	// hasGap says that a reading was lost, as some series of the sum had a value and another was NaN.
	hasGap bool
	// undefined says that it was once the sum of +Inf and -Inf.
	undefined bool
	timeline  *reports.Timeline
}

// sample takes one page of each instance.
func (all *gauges) sample(pages []scrape.Page, at time.Time) {
	all.readings++
	var present []*gauge
	for _, page := range pages {
		for _, s := range page.NaN {
			all.sumOf(s.Keeping(all.by)).nanReading = all.readings
		}
		for _, key := range slices.Sorted(maps.Keys(page.Series)) {
			s := page.Series[key]
			if s.Kind != scrape.KindGauge {
				continue
			}
			g := all.sumOf(s.Keeping(all.by))
			if g.reading != all.readings {
				g.reading = all.readings
				g.Value = 0
				present = append(present, g)
			}
			if math.Abs(s.Value) >= reports.Infinite {
				s.Value *= math.Inf(1)
			}
			g.Value += s.Value
		}
	}
	for _, g := range present {
		if g.nanReading == all.readings {
			g.hasGap = true
		} else {
			g.sample(at)
		}
	}
}

func (all *gauges) sumOf(s scrape.Series) *gauge {
	key := s.Key()
	if all.sums[key] == nil {
		g := &gauge{Series: s, min: math.Inf(1), max: math.Inf(-1)}
		if len(all.sums) < maxCharts {
			g.timeline = &reports.Timeline{}
		}
		all.sums[key] = g
	}
	return all.sums[key]
}

// sample adds the gauge's present value to its history.
func (g *gauge) sample(at time.Time) {
	if math.IsNaN(g.Value) {
		g.undefined = true
		return
	}
	g.samples++
	g.min = min(g.min, g.Value)
	g.max = max(g.max, g.Value)
	if g.timeline != nil && !math.IsInf(g.Value, 0) {
		g.timeline.Set(at, g.Value)
	}
}

// write writes the sums of one family. hasGap says that some scrapes failed or were never made.
func (all *gauges) write(sheet *fold.Sheet, name string, hasGap bool) (served bool) {
	for _, key := range slices.Sorted(maps.Keys(all.sums)) {
		g := all.sums[key]
		if g.Family != name {
			continue
		}
		served = true
		if g.undefined {
			sheet.Doubt(key + " has no value, as it is the sum of +Inf and -Inf")
			continue
		}
		switch all.readings {
		case g.nanReading:
			sheet.Current(g.unknown(""))
		case g.reading:
			sheet.Current(g.figure("", g.Value, 1))
		}
		g.writeExtremes(sheet, hasGap)
	}
	return served
}

func (g *gauge) writeExtremes(sheet *fold.Sheet, hasGap bool) {
	if g.samples == 0 {
		sheet.Current(g.unknown(".min"), g.unknown(".max"))
		return
	}
	least, most := g.figure(".min", g.min, g.samples), g.figure(".max", g.max, g.samples)
	if hasGap || g.hasGap { // the sheet opens a minimum only down to zero, and a gauge can be negative
		least = least.Between(-reports.Infinite, least.Value)
	}
	if g.hasGap {
		most = most.Between(most.Value, math.Inf(1))
	}
	sheet.Min(least)
	sheet.Max(most)
	g.writeTimeline(sheet)
}

// unknown is a figure that is NaN. It is written all the same, or a limit on all label sets would pass over it.
func (g *gauge) unknown(suffix string) reports.Metric {
	return g.figure(suffix, 0, 0).Between(-reports.Infinite, math.Inf(1))
}

func (g *gauge) figure(suffix string, value float64, samples int) reports.Metric {
	return figure(g.Series, suffix, unitOf(g.Family), reports.Finite(value), samples)
}

func (g *gauge) writeTimeline(sheet *fold.Sheet) {
	if g.timeline == nil {
		return
	}
	for label, value := range g.Labels {
		sheet = sheet.With(label, value)
	}
	sheet.Series(framework.MetricInfo{Name: g.Family, Unit: unitOf(g.Family)}, g.timeline)
}
