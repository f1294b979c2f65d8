package compare

import (
	"fmt"
	"math"
	"slices"

	"github.com/plimsoll/plimsoll/reports/internal/layout"
)

// gate judges the metrics of one comparison.
//
// Each condition for a regression can only become true when a new run gets worse, and each condition for a pass only false.
// So no level, scale or limit may depend on the new runs' values.
type gate struct {
	// sequential says that the comparison is made again after each pair of runs.
	sequential bool
	// tests is how many metrics share the chance of a false alarm.
	tests int
	// criticals remembers the critical values by the number of runs, as they are dear to work out.
	criticals map[int]float64
}

// pair is a metric cut into the two sides of a comparison.
type pair struct {
	*metric
	base, next side
}

// newGate counts as one test the metrics whose base runs are alike, as p99 and max are below 100 samples.
func newGate(pairs []pair, sequential bool) gate {
	distinct := map[string]bool{"new kinds": true}
	for _, p := range pairs {
		if p.gated() && !p.Exact && !p.isNewKind && len(p.base.seen) > 0 {
			distinct[fmt.Sprint(p.base.seen)] = true
		}
	}
	return gate{sequential: sequential, tests: len(distinct), criticals: map[int]float64{}}
}

// runs is how many runs of the smaller side have the metric.
func (p pair) runs() int { return min(len(p.base.seen), len(p.next.seen)) }

// critical is the t statistic that shows a metric to be worse.
func (g gate) critical(runs int) float64 {
	level := alarmLevel / float64(g.tests)
	if g.sequential {
		return criticalAlways(level, runs)
	}
	if _, known := g.criticals[runs]; !known {
		g.criticals[runs] = criticalOnce(level, runs)
	}
	return g.criticals[runs]
}

// runsToRepeat is how often a count must come out worse where the base runs all agree.
// Unchanged runs do that n times with a chance of at most one in 4 to the power of n.
func (g gate) runsToRepeat() int {
	if g.sequential {
		return MinRuns + 1
	}
	return MinRuns
}

func (g gate) judge(p pair) Change {
	c := Change{Subject: Subject(p.Shown), Unit: p.Unit, Better: p.Better, Base: p.sampleOf(p.base), New: p.sampleOf(p.next)}
	switch {
	case p.ignore:
		c.Status, c.Detail = Ignored, p.reason
	case !p.gated():
		c.Status, c.Detail, c.RunsNeeded = p.statusIfNeutral()
	case c.Base == nil && p.isNamed && p.isNewName && p.base.runs > 0:
		c.Status, c.Detail = Uncertain, "a rule names it, but no base run has measured it"
	case c.Base == nil:
		c.Status = Added
	case c.New == nil:
		c.Status, c.Detail = Informational, p.presence()
	case p.MixedUnits:
		c.Status, c.Detail = Uncertain, "its unit differs between the runs"
	default:
		c.Status, c.Detail = g.status(p)
		c.Limit, c.Interval = p.limitAsValue(), g.interval(p)
		if c.Status == Uncertain {
			c.RunsNeeded = g.runsNeeded(p)
		}
	}
	if p.gated() && c.Base != nil && c.Status != Regressed && p.vanished() {
		c.Status, c.Detail, c.RunsNeeded = Vanished, p.presence(), 0
	}
	return c
}

// statusIfNeutral judges a kind of request that has multiplied, which a large total would hide.
func (p pair) statusIfNeutral() (status Status, detail string, runsNeeded int) {
	if !p.isKind || p.runs() == 0 || !p.isFarApart(slices.Max(p.base.worst), slices.Min(p.next.best)) {
		return Informational, "", 0
	}
	detail = "far more of one kind of " + p.describeKind()
	if p.runs() < MinRuns {
		return Uncertain, detail + ", but there are too few runs to tell that from noise", MinRuns
	}
	return Regressed, detail, 0
}

func (p pair) sampleOf(s side) *Sample {
	if len(s.seen) == 0 {
		return nil
	}
	return &Sample{Center: p.loss(p.center(s)), Values: s.measured.mapped(p.loss)}
}

// center is the loss that stands for a side.
func (p pair) center(s side) float64 {
	switch {
	case p.Exact:
		return slices.Max(s.seen)
	case len(p.base.seen) == 0:
		return s.seen.median()
	default:
		return p.scaleFor(p.base.seen).center(s.seen)
	}
}

// limitAsValue is the limit in the metric's own terms, and not as a loss.
func (p pair) limitAsValue() *float64 {
	base := p.center(p.base)
	limit := p.limit(base)
	if p.isSteadyCount(p.base.seen) {
		limit = p.steadyLimit(base)
	}
	value := p.loss(limit)
	if math.IsInf(value, 0) {
		return nil
	}
	return &value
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
		// Zeros were added to the base for a label that only some new runs have.
		return inNext < p.next.runs && !p.isNewLabel
	default:
		return 2*inNext <= p.next.runs
	}
}

func (p pair) presence() string {
	return fmt.Sprintf("measured in %d of %s, and in %d of %d new",
		len(p.base.seen), layout.Count(p.base.runs, "base run"), len(p.next.seen), p.next.runs)
}

// status fails a metric only if it regresses wherever in their ranges the values truly lie.
func (g gate) status(p pair) (Status, string) {
	if p.base.isBounded() && g.regressed(p, p.base.worst, p.next.best) {
		return Regressed, p.describeLimit()
	}
	if doubt := g.doubt(p); doubt != "" {
		return Uncertain, doubt
	}
	base, next := p.center(p.base), p.center(p.next)
	switch {
	case p.accept != nil && beyond(next, base+p.allowance(base)):
		return Accepted, p.describeAcceptance()
	case p.next.shareOpen() > 0:
		return Unchanged, "runs on both sides know only a lower bound for it"
	case beyond(base-p.allowance(base), next) && g.isImproved(p):
		return Improved, ""
	case beyond(next, base+p.tolerance*math.Abs(base)):
		return Unchanged, "under the floor of " + p.Unit.Format(p.floor)
	default:
		return Unchanged, ""
	}
}

// isImproved asks of a gain the evidence that a regression would need.
func (g gate) isImproved(p pair) bool {
	base, next := p.base.seen, p.next.seen
	if p.Exact || p.isConfirmed || p.isFarApart(slices.Max(next), slices.Min(base)) {
		return true
	}
	s := p.scaleFor(base)
	base, next = base.mapped(s.of).negated(), next.mapped(s.of).negated()
	t, _ := clearestWorsening(base, next, base.mean(), p.leastNoise(s, p.center(p.base)))
	return p.runs() >= MinRuns && t > g.critical(p.runs())
}

// regressed reports whether the evidence for a regression outweighs the noise.
func (g gate) regressed(p pair, base, next sample) bool {
	worstBase, worstNext, bestNext := slices.Max(base), slices.Max(next), slices.Min(next)
	runs := p.runs()
	switch {
	case p.Exact && base.isConstant() && !p.isLowWaterMark():
		return beyond(worstNext, p.limit(worstBase))
	case p.Exact:
		isRepeated := runs >= g.runsToRepeat() && beyond(bestNext, p.limit(worstBase))
		return isRepeated || p.isFarApart(worstBase, worstNext)
	case p.isConfirmed:
		return beyond(bestNext, p.limit(worstBase))
	case p.isFarApart(worstBase, bestNext) && (runs > 1 || !g.sequential):
		return true
	case runs >= g.runsToRepeat() && p.leftSteadyCount(base, next):
		return true
	case runs < MinRuns:
		return false
	}
	t, _ := p.worsening(base, next)
	return t > g.critical(runs) && overlap(base, next) <= mostOverlap(len(base), len(next))
}

// worsening is [clearestWorsening] of two sides' losses.
func (m *metric) worsening(base, next sample) (float64, estimate) {
	s := m.scaleFor(base)
	center := s.center(base)
	return clearestWorsening(base.mapped(s.of), next.mapped(s.of), s.of(m.limit(center)), m.leastNoise(s, center))
}

// leftSteadyCount reports whether a count on which all base runs agree is past its tolerance in every new run.
func (m *metric) leftSteadyCount(base, next sample) bool {
	return m.isSteadyCount(base) && beyond(slices.Min(next), m.steadyLimit(base[0]))
}

// seemsWorse reports whether the values, taken as they are, are past the limit.
// It asks the mean and the median difference, so that one odd run on either side hides nothing.
func (m *metric) seemsWorse(base, next sample) bool {
	if m.Exact {
		worst := slices.Max(base)
		return beyond(slices.Max(next), m.limit(worst)) || isShifted(base, next, m.limit(worst)-worst)
	}
	s := m.scaleFor(base)
	center := s.center(base)
	limit := s.of(m.limit(center))
	scaledBase, scaledNext := base.mapped(s.of), next.mapped(s.of)
	return m.isMeanWorse(base, next) || isShifted(scaledBase, scaledNext, limit-s.of(center)) || m.leftSteadyCount(base, next)
}

func (m *metric) isMeanWorse(base, next sample) bool {
	s := m.scaleFor(base)
	return beyond(s.center(next), m.limit(s.center(base)))
}

// doubt says why a metric that has not regressed cannot pass either. It returns "" if the metric can.
func (g gate) doubt(p pair) string {
	baseOpen, nextOpen := p.base.shareOpen(), p.next.shareOpen()
	switch {
	case nextOpen > 0 && baseOpen == 0, nextOpen > baseOpen+0.5:
		return "a new run knows only a lower bound for it, since something had not finished"
	case p.seemsWorse(p.base.seen, p.next.seen):
		return g.whyUnproved(p)
	case p.hasWorseStalls():
		return "a few new runs are so much worse that the mean of all is past the tolerance"
	// To set the base's best end against the new runs' worst would never pass a metric
	// that always has a range, such as a percentile from a histogram.
	case p.seemsWorse(p.base.best, p.next.best), baseOpen == 0 && p.seemsWorse(p.base.worst, p.next.worst):
		return "it is known only within a range, and one end of that is past the tolerance"
	case g.sequential && !p.isShownWithinLimit():
		return "it is not yet shown to be within its tolerance"
	default:
		return ""
	}
}

// whyUnproved says why a metric that seems worse has not regressed.
func (g gate) whyUnproved(p pair) string {
	switch {
	case p.Exact:
		return "it is worse, but such a count can differ between unchanged runs"
	case g.regressed(p, p.base.seen, p.next.seen):
		return "it is known only within a range, which allows that it has not changed"
	case p.runs() < MinRuns:
		return p.describeLimit() + ", but there are too few runs to tell that from noise"
	case p.isMeanWorse(p.base.seen, p.next.seen):
		return p.describeLimit() + ", but the runs vary too much to be sure"
	default:
		return "most new runs are past the tolerance, but the runs vary too much to be sure"
	}
}

// isShownWithinLimit reports whether the confidence sequence rules out a regression.
func (p pair) isShownWithinLimit() bool {
	// Neither a correctness count nor a base that is mostly a lower bound has a mean to bound.
	if p.Exact || p.base.shareOpen() > 0.5 {
		return true
	}
	if p.runs() < MinRuns {
		// With so few pairs, the comparison as a whole cannot pass. A metric that most runs lack would never be settled.
		return p.base.runs < MinRuns || 2*p.runs() <= p.base.runs
	}
	s := p.scaleFor(p.base.seen)
	limit := s.of(p.boundLimit(s.center(p.base.seen)))
	return isShownBelow(p.base.seen.mapped(s.of), p.next.seen.mapped(s.of), limit, criticalAlways(passLevel, p.runs()))
}

// boundLimit is the largest loss that an upper bound may allow. A tail varies so much that it would take
// hundreds of runs to bound it within the default tolerance, so it gets three times that.
func (m *metric) boundLimit(base float64) float64 {
	if m.isTail() && !m.hasOwnTolerance && !m.hasOwnFloor {
		return max(base+3*m.allowance(base), m.limit(base))
	}
	return m.limit(base)
}

// interval bounds the change of a metric that was tested, in the metric's unit.
func (g gate) interval(p pair) *[2]float64 {
	if p.Exact || p.runs() < MinRuns {
		return nil
	}
	s, critical := p.scaleFor(p.base.seen), g.critical(p.runs())
	base, next := p.base.seen.mapped(s.of), p.next.seen.mapped(s.of)
	margin := critical * standardError(base.variance(), next.variance(), len(base), len(next))
	low, high := next.mean()-margin, next.mean()+margin
	if t, capped := p.worsening(p.base.seen, p.next.seen); t > critical {
		low = max(low, capped.mean-critical*capped.standardError)
	}
	from := p.loss(p.center(p.base))
	least := math.Inf(-1)
	if slices.Min(slices.Concat(p.base.seen, p.next.seen).mapped(p.loss)) >= 0 {
		least = 0 // a count or a time cannot be less
	}
	a, b := max(p.loss(s.loss(low)), least)-from, max(p.loss(s.loss(high)), least)-from
	if margin == 0 || math.IsInf(a-b, 0) || math.IsNaN(a-b) {
		return nil
	}
	return &[2]float64{min(a, b), max(a, b)}
}
