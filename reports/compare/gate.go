package compare

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/internal/layout"
	"github.com/plimsoll/plimsoll/reports/internal/tracks"
)

// pair is a track cut into the two sides of a comparison.
type pair struct {
	*tracks.Track
	limits     limits
	base, next side
}

// side is a metric on one side: the values seen, and the best and the worst that they may truly be.
type side struct {
	seen, best, worst []float64
	// runs also counts the runs that lack the metric.
	runs int
}

// shareUnbounded is the share of the values that have no worst end.
func (s side) shareUnbounded() float64 {
	open := 0
	for _, v := range s.worst {
		if math.IsInf(v, 0) {
			open++
		}
	}
	return float64(open) / float64(len(s.worst))
}

func split(t *tracks.Track, baseRuns, nextRuns int, l limits) pair {
	p := pair{Track: t, limits: l, base: side{runs: baseRuns}, next: side{runs: nextRuns}}
	for _, r := range t.Readings {
		s := &p.base
		if r.Run >= baseRuns {
			s = &p.next
		}
		best, worst := r.Low, r.High
		if t.Better == reports.Higher {
			best, worst = worst, best
		}
		s.seen = append(s.seen, r.Value)
		s.best = append(s.best, best)
		s.worst = append(s.worst, worst)
	}
	return p
}

func (p pair) gated() bool { return p.Better != reports.Neutral && !p.limits.ignore }

// countTests counts the tests that could raise an alarm. Metrics with the same values,
// as p99 and max have below 100 samples, are one test.
func countTests(pairs []pair) int {
	distinct := map[string]bool{}
	for _, p := range pairs {
		if !p.gated() || p.Exact || len(p.base.seen) < 2 || len(p.next.seen) < 2 {
			continue
		}
		if all := slices.Concat(p.base.seen, p.next.seen); slices.Min(all) != slices.Max(all) {
			key := []byte(p.Better)
			for _, v := range all {
				key = binary.BigEndian.AppendUint64(key, math.Float64bits(v))
			}
			distinct[string(key)] = true
		}
	}
	return max(len(distinct), 1)
}

// gate judges the metrics of one comparison.
type gate struct {
	tested bool
	tests  int
}

func (g gate) judge(p pair) Change {
	c := Change{Subject: Subject(p.Shown), Unit: p.Unit, Better: p.Better, Base: sampleOf(p.base.seen), New: sampleOf(p.next.seen)}
	var e estimate
	if c.Base != nil && c.New != nil {
		e = g.estimate(p, p.base.seen, p.next.seen)
		c.Base.Center, c.New.Center = e.base, e.next
	}
	if e.tested && p.gated() {
		if low, high := e.interval(); !math.IsInf(high-low, 0) {
			c.Interval, c.P = &[2]float64{low, high}, &e.p
		}
	}
	switch {
	case p.limits.ignore:
		c.Status, c.Detail = Ignored, p.limits.reason
	case !p.gated():
		c.Status = Informational
	case c.Base == nil:
		c.Status = Added
	case c.New == nil && p.vanished():
		c.Status, c.Detail = Vanished, p.presence()
	case c.New == nil:
		c.Status, c.Detail = Informational, p.presence()
	case p.MixedUnits:
		c.Status, c.Detail = Uncertain, "its unit differs between the runs"
	default:
		c.Status, c.Detail = g.status(p, e)
		if c.Status != Regressed && p.vanished() {
			c.Status, c.Detail = Vanished, p.presence()
		}
	}
	return c
}

func sampleOf(values []float64) *Sample {
	if len(values) == 0 {
		return nil
	}
	return &Sample{Center: median(values), Values: values}
}

// vanished tells a metric that is gone from one that some runs lack by chance, as a latency does when nothing happened.
func (p pair) vanished() bool {
	inBase, inNext := len(p.base.seen), len(p.next.seen)
	switch {
	case len(p.Labels) > 0 && !p.Exact:
		// Labels come and go with what happened in a run, such as the kinds of API call.
		return inNext == 0 && inBase == p.base.runs
	case inNext == 0:
		return 2*inBase > p.base.runs
	case inBase < p.base.runs:
		return false
	case p.Exact:
		return inNext < p.next.runs
	default:
		return 2*inNext <= p.next.runs
	}
}

func (p pair) presence() string {
	return fmt.Sprintf("measured in %d of %s, and in %d of %d new",
		len(p.base.seen), layout.Count(p.base.runs, "base run"), len(p.next.seen), p.next.runs)
}

func (g gate) estimate(p pair, base, next []float64) estimate {
	unbounded := slices.ContainsFunc(slices.Concat(base, next), func(v float64) bool { return math.IsInf(v, 0) })
	switch {
	case p.Exact:
		return estimate{base: p.WorstOf(base...), next: p.WorstOf(next...)}
	case g.tested && len(base) > 1 && len(next) > 1 && !unbounded:
		return welch(base, next, p.limits.floor, g.tests)
	default:
		return estimate{base: median(base), next: median(next)}
	}
}

// hasEvidence reports whether the evidence that this gate asks for is there.
func (g gate) hasEvidence(p pair, e estimate) bool { return p.Exact || !g.tested || e.significant() }

// regresses reports whether an estimate is a regression, be it an accepted one or not.
func (g gate) regresses(p pair, e estimate) bool {
	return g.hasEvidence(p, e) && p.limits.exceeded(e.base, p.Worsening(e.base, e.next))
}

func (g gate) alarms(p pair, e estimate) bool { return g.regresses(p, e) && !p.accepts(e.base, e.next) }

// rangeEstimates returns the most and the least favourable estimate that the ranges of the values allow.
//
// The least favourable one sets best ends against best ends, and worst ends against worst ends. To set the base's best end
// against the new runs' worst would never pass a metric that always has a range, such as a percentile from a histogram.
func (g gate) rangeEstimates(p pair, seen estimate) (best, worst estimate) {
	if slices.Equal(p.base.best, p.base.worst) && slices.Equal(p.next.best, p.next.worst) {
		return seen, seen
	}
	worst = seen
	for _, end := range []estimate{g.estimate(p, p.base.best, p.next.best), g.estimate(p, p.base.worst, p.next.worst)} {
		if g.alarms(p, end) {
			worst = end
		}
	}
	return g.estimate(p, p.base.worst, p.next.best), worst
}

// status fails a metric only if it regresses wherever in their ranges the values truly lie.
// It passes a metric only if neither end of the range has regressed.
func (g gate) status(p pair, seen estimate) (Status, string) {
	best, worst := g.rangeEstimates(p, seen)
	worse := p.Worsening(seen.base, seen.next)
	switch {
	case g.alarms(p, seen) && g.alarms(p, best):
		return Regressed, p.limits.describe(p.Unit)
	case p.next.shareUnbounded() > p.base.shareUnbounded():
		return Uncertain, "a new run knows only a lower bound for it, since something had not finished"
	case g.alarms(p, worst):
		return Uncertain, fmt.Sprintf("it is known only within a range, and may have gone from %s to %s",
			p.Unit.Format(worst.base), p.Unit.Format(worst.next))
	case g.regresses(p, seen):
		return Accepted, p.limits.acceptance()
	case p.farApart():
		return Uncertain, fmt.Sprintf("every new run is far worse (%s at best) than every base run (%s at worst), "+
			"but the runs differ too much for the test: add runs",
			p.Unit.Format(p.BestOf(p.next.seen...)), p.Unit.Format(p.WorstOf(p.base.seen...)))
	case p.next.shareUnbounded() > 0 && !p.limits.exceeded(seen.base, worse):
		return Unchanged, "runs on both sides know only a lower bound for it"
	case p.limits.exceeded(seen.base, worse):
		return Noisy, "beyond tolerance, but within the noise between runs"
	case g.hasEvidence(p, seen) && p.limits.exceeded(seen.base, -worse):
		return Improved, ""
	default:
		return Unchanged, ""
	}
}

// farApart catches what a t-test misses: one very bad run widens the spread enough to hide that all of them are bad.
func (p pair) farApart() bool {
	const factor = 1.5
	base, next := p.WorstOf(p.base.seen...), p.BestOf(p.next.seen...)
	gap := p.Worsening(base, next)
	return min(len(p.base.seen), len(p.next.seen)) >= 3 && gap > (factor-1)*min(math.Abs(base), math.Abs(next)) &&
		p.limits.exceeded(base, gap) && !p.accepts(median(p.base.seen), median(p.next.seen))
}

// accepts reports whether the policy allows the metric to have gone from base to next.
func (p pair) accepts(base, next float64) bool {
	switch a := p.limits.accept; {
	case a == nil:
		return false
	case a.unit == reports.Ratio:
		return !beyond(p.Worsening(base, next), a.value*math.Abs(base))
	default:
		return !beyond(p.Worsening(0, next), p.Worsening(0, a.value))
	}
}

// beyond is a > b, where rounding does not count: 1.1 is not beyond 10% of 1.
func beyond(a, b float64) bool { return a > b+1e-9*math.Abs(b) }
