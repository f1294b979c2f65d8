package compare

import (
	"fmt"
	"math"
	"slices"

	"github.com/plimsoll/plimsoll/reports"
)

// runsPerStall is among how many runs one may count as a stall of the machine.
const runsPerStall = 10

// capStalls brings the worst tenth of the losses down to at most a quarter above the next worst.
// Even a quiet machine stalls a run now and then, and one such run would widen every interval for hundreds of runs.
// No loss falls when another grows.
func (s scale) capStalls(losses sample) sample {
	const margin = 1.25
	stalls := len(losses) / runsPerStall
	if stalls == 0 {
		return losses
	}
	worstUsual := slices.Sorted(slices.Values(losses))[len(losses)-stalls-1]
	ceiling := s.loss(s.of(worstUsual) + math.Log(margin))
	return losses.mapped(func(loss float64) float64 { return min(loss, ceiling) })
}

// withStallsCapped applies [scale.capStalls] to both sides. In a correctness count or a search, every run matters as it is.
func (p pair) withStallsCapped() pair {
	if p.Exact || p.isConfirmed || len(p.base.seen) == 0 {
		return p
	}
	s := p.scaleFor(p.base.seen)
	for _, side := range []*side{&p.base, &p.next} {
		side.seen, side.best, side.worst = s.capStalls(side.seen), s.capStalls(side.best), s.capStalls(side.worst)
	}
	return p
}

// hasWorseStalls keeps the cap on stalls from hiding a build that is far worse now and then.
func (p pair) hasWorseStalls() bool {
	return !p.Exact && p.isMeanWorse(p.base.measured, p.next.measured)
}

// noteStall names a new run that is far worse than every base run, in a metric that passes all the same.
func (c *Comparison) noteStall(all []judged) {
	for _, j := range all {
		if j.Status.Verdict() != reports.Pass || j.Base == nil {
			continue
		}
		worst := slices.Max(j.pair.next.measured)
		if j.pair.isFarApart(slices.Max(j.pair.base.measured), worst) {
			c.Notes = append(c.Notes, fmt.Sprintf(
				"%s was %s in one new run, against a usual %s. So rare a change cannot be told from a stall of the machine.",
				j.Subject, j.Unit.Format(j.pair.loss(worst)), j.Unit.Format(j.New.Center)))
			return
		}
	}
}
