package page

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/internal/summary"
)

type searchView struct {
	Line       string
	Charts     []chart
	MoreCharts int
	Trials     table
}

// plot is one metric through the trials, in the order of their loads.
type plot struct {
	metric reports.Metric
	trials []reports.Trial
	values []float64
}

func newSearchView(s *reports.Search, beside folder, budget *int) *searchView {
	if s == nil {
		return nil
	}
	v := &searchView{Line: summary.LoadLine(s)}
	v.Trials = tableOf(s.Trials, 200, budget, "Verdict,Report,Load,Time,Reason", func(t reports.Trial) row {
		return row{
			Verdict: reports.Worst(t.Verdict),
			Cells:   []string{t.Dir, fmt.Sprint(s.Variable, "=", t.Value), summary.Duration(t.Seconds), t.Reason},
			Links:   map[int]string{0: beside.pageOf(t.Dir)},
		}
	})
	var loads []float64
	var plots []*plot
	byID := map[string]*plot{}
	for _, t := range slices.SortedStableFunc(slices.Values(s.Trials), func(a, b reports.Trial) int { return cmp.Compare(a.Value, b.Value) }) {
		loads = append(loads, float64(t.Value))
		for _, m := range t.Metrics {
			p := byID[m.ID()]
			if p == nil {
				p = &plot{metric: m}
				byID[m.ID()] = p
				plots = append(plots, p)
			}
			p.trials = append(p.trials, t)
			p.values = append(p.values, m.Value)
		}
	}
	plots = slices.DeleteFunc(plots, func(p *plot) bool { return slices.Min(p.values) == slices.Max(p.values) })
	plots, v.MoreCharts = first(plots, mostCharts/2)
	x, ticks := valueAxis(reports.Count, loads)
	for _, p := range plots {
		c := p.chart(x)
		c.X, c.Caption = ticks, s.Variable
		if s.Passes != nil {
			upright := fmt.Sprintf("M%d 0V%d", x.place(float64(*s.Passes)), box)
			c.Lines = append(c.Lines, line{Name: "load line " + strconv.Itoa(*s.Passes), Class: "target", Path: upright})
			c.Legend = append(c.Legend, c.Lines[len(c.Lines)-1])
		}
		v.Charts = append(v.Charts, c)
	}
	return v
}

// chart joins the trials with a line, and colours each by its verdict.
func (p *plot) chart(x axis) chart {
	labels := maps.Clone(p.metric.Labels)
	delete(labels, "measurement")
	limits := p.limits()
	y, ticks := valueAxis(p.metric.Unit, withLimits(p.values, limits))
	c := chart{Title: labelled(p.metric.Name, labels), Subtitle: p.metric.Labels["measurement"], Y: ticks}
	var points []string
	byVerdict := map[reports.Verdict]string{}
	for i, t := range p.trials {
		point := fmt.Sprint(x.place(float64(t.Value)), " ", box-y.place(p.values[i]))
		points = append(points, point)
		byVerdict[reports.Worst(t.Verdict)] += "M" + point + "h0"
	}
	c.Lines = []line{{Class: "base", Path: "M" + strings.Join(points, "L")}}
	c.addLimits(limits, x, y, y)
	for _, verdict := range slices.Sorted(maps.Keys(byVerdict)) {
		c.Lines = append(c.Lines, line{Class: "dot " + string(verdict), Path: byVerdict[verdict]})
	}
	return c
}
