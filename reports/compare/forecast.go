package compare

import "math"

// mostRunsForeseen is where the estimate of how many runs would settle a metric gives up.
const mostRunsForeseen = 1000

// runsNeeded estimates how many runs a side would settle an uncertain metric, if its change and its noise stay as they are.
func (g gate) runsNeeded(p pair) int {
	// assumedNoise stands in until there are runs enough to see the noise.
	const assumedNoise = 0.1
	runs := max(min(p.base.runs, p.next.runs)+1, MinRuns)
	if p.Exact || p.leftSteadyCount(p.base.seen, p.next.seen) {
		return max(runs, g.runsToRepeat())
	}
	s := p.scaleFor(p.base.seen)
	base, next := p.base.seen.mapped(s.of), p.next.seen.mapped(s.of)
	noise := standardError(base.variance(), next.variance(), 1, 1)
	if p.runs() < MinRuns {
		noise = max(noise, assumedNoise)
	}
	isWorse := p.isMeanWorse(p.base.seen, p.next.seen)
	room := s.of(p.boundLimit(s.center(p.base.seen))) - next.mean()
	// A regression must hold wherever in their ranges the values lie.
	change := next.mean() - base.mean()
	switch {
	case p.base.isBounded():
		change = p.next.best.mapped(s.of).mean() - p.base.worst.mapped(s.of).mean()
	case isWorse && p.base.shareOpen() > 0.5:
		return max(runs, mostRunsForeseen)
	case isWorse:
		runs = max(runs, p.base.open*runsPerStall) // from then on, the open values count as stalls
	}
	shared := overlap(base, next)
	for ; runs < mostRunsForeseen; runs += 1 + runs/20 {
		spread := noise / math.Sqrt(float64(runs))
		wouldFail := isWorse && change > g.critical(runs)*spread && shared <= mostOverlap(runs, runs)
		wouldPass := !isWorse && room > criticalAlways(passLevel, runs)*spread
		if wouldFail || wouldPass {
			return runs
		}
	}
	return max(runs, mostRunsForeseen)
}
