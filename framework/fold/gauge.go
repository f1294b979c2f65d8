package fold

import (
	"time"

	"github.com/plimsoll/plimsoll/reports"
)

// Gauge is a count with its history. It is sampled only while the sources are whole, so that
// a state that the cluster was never in, as halfway through a list, sets no record.
type Gauge struct {
	// Value is the fold's to change.
	Value int
	// Min and Max are over the Samples, which count the changes of Value.
	Min, Max, Samples int
	Timeline          reports.Timeline

	last int
}

// NewGauge returns a gauge at zero.
func (s *Sources) NewGauge() *Gauge {
	g := &Gauge{}
	s.gauges = append(s.gauges, g)
	return g
}

func (g *Gauge) sample(at time.Time) {
	if g.Samples == 0 {
		g.Min, g.Max = g.Value, g.Value
	} else if g.Value == g.last {
		return
	}
	g.Samples++
	g.last, g.Min, g.Max = g.Value, min(g.Min, g.Value), max(g.Max, g.Value)
	g.Timeline.Set(at, float64(g.Value))
}
