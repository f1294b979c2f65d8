package judge

import (
	"math"
	"time"

	"github.com/plimsoll/plimsoll/reports"
)

// Kind is what a figure says of the cluster.
type Kind int

const (
	// Given is a figure that no source fed, and Current is a value of the present.
	Given Kind = iota
	Current
	// Total is the increase of a counter since the start. Like a value of the present, one good reading gives it.
	Total
	// The remaining kinds are figures of the history.
	Min
	Max
	Mean
	Duration
)

// OfHistory reports whether states that went unseen could change a figure of this kind.
func (k Kind) OfHistory() bool { return k >= Min }

// Figure is a metric as the fold saw it, with what its sources may have missed.
type Figure struct {
	Metric reports.Metric
	Kind   Kind
	// Signed says that the figure can be below zero.
	Signed bool
	// OfHistogram says that the samples are whatever a program counted between two readings.
	OfHistogram bool
	// Stale says that one of the sources did not catch up.
	Stale bool
	// HasGap says that one of the sources has a gap that could hide something which counts.
	HasGap     bool
	LongestGap time.Duration
}

// withoutWindow returns the caveat of a figure that was read as soon as the fold had started, or nil.
func (f Figure) withoutWindow() *reports.Caveat {
	const reason = "the measurement was gathered as soon as it had started: start it before the steps that it is to watch"
	switch {
	case f.Kind == Total, f.Kind == Max:
		return &reports.Caveat{Meets: reports.MeetsSome, Reason: reason}
	case f.Kind == Min, f.Kind == Mean, f.OfHistogram:
		return &reports.Caveat{Meets: reports.MeetsNothing, Reason: reason}
	default: // any other Duration has samples of its own, or is left out
		return nil
	}
}

// widened returns the metric with every value that it may truly have. It is the one place that decides what
// missing evidence does to a figure. unproven says that the history of the sources could not be proved whole.
func (f Figure) widened(unproven bool) reports.Metric {
	low, high := f.Metric.Bounds()
	floor, ceiling := min(low, 0), math.Inf(1)
	if f.Signed {
		floor = -reports.Infinite
	}
	if f.Metric.Unit == reports.Ratio {
		ceiling = max(high, 1)
	}
	// What a gap hides is bounded by the gap's length. What a stale or unproven view hides has no bound.
	unbounded := f.Stale || unproven && f.Kind.OfHistory()
	inGap := f.HasGap && f.Kind.OfHistory()
	if f.Kind == Given || !unbounded && !inGap {
		return f.Metric.Between(low, high)
	}
	switch {
	case f.Kind == Current || f.Kind == Total || f.Kind == Mean:
		return f.Metric.Between(floor, ceiling)
	case f.Kind == Min:
		return f.Metric.Between(floor, high)
	case f.Kind == Max || unbounded:
		return f.Metric.Between(low, ceiling)
	default:
		return f.Metric.Between(low, max(high, f.LongestGap.Seconds()))
	}
}
