package compare

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/mathext"
)

const (
	// alarmLevel is the chance that unchanged runs show some metric as worse. The metrics share it (Bonferroni).
	alarmLevel = 0.02
	// passLevel is the chance that a metric at its tolerance is shown to be within it. The metrics need not share it,
	// because a pass takes all of them (an intersection-union test).
	passLevel = 0.1
)

// sample is a metric's values on one side, one a run, on a scale on which larger is worse.
type sample []float64

func (s sample) mean() float64 {
	// Differences from the first value keep the mean of equal values free of rounding.
	sum := 0.0
	for _, v := range s {
		sum += v - s[0]
	}
	return s[0] + sum/float64(len(s))
}

func (s sample) variance() float64 {
	if len(s) < 2 {
		return 0
	}
	mean, squares := s.mean(), 0.0
	for _, v := range s {
		squares += (v - mean) * (v - mean)
	}
	return squares / float64(len(s)-1)
}

// varianceAbove is the variance that the values above a center suggest. It cannot fall when a value grows.
func (s sample) varianceAbove(center float64) float64 {
	squares := 0.0
	for _, v := range s {
		excess := max(v-center, 0)
		squares += excess * excess
	}
	return 2 * squares / float64(len(s))
}

func (s sample) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	n := len(sorted)
	return sorted[(n-1)/2]/2 + sorted[n/2]/2
}

func (s sample) isConstant() bool { return slices.Min(s) == slices.Max(s) }

func (s sample) mapped(change func(float64) float64) sample {
	changed := make(sample, len(s))
	for i, v := range s {
		changed[i] = change(v)
	}
	return changed
}

func (s sample) negated() sample { return s.mapped(func(v float64) float64 { return -v }) }

// isShifted reports whether most differences between a new and a base value exceed gap: the Hodges-Lehmann estimate does.
func isShifted(base, next sample, gap float64) bool {
	count := 0
	for _, b := range base {
		for _, n := range next {
			if beyond(n, b+gap) {
				count++
			}
		}
	}
	return 2*count > len(base)*len(next)
}

// overlap is the share of all pairs of a base and a new value in which the new one is not the larger.
func overlap(base, next sample) float64 {
	notLarger := 0
	for _, b := range base {
		for _, n := range next {
			if n <= b {
				notLarger++
			}
		}
	}
	return float64(notLarger) / float64(len(base)*len(next))
}

// mostOverlap is the overlap at which the Mann-Whitney statistic is clearly off its mean. With up to 6 runs a side it is 0.
// It guards the t-test against noise that is far from normal, as on a machine that is busy now and then.
func mostOverlap(baseRuns, nextRuns int) float64 {
	const standardErrors = 2.9
	spread := math.Sqrt(float64(baseRuns+nextRuns+1) / float64(12*baseRuns*nextRuns))
	return max(0.5-standardErrors*spread, 0)
}

// beyond is a > b, where rounding does not count: 1.1 is not beyond 10% of 1.
func beyond(a, b float64) bool { return a > b+1e-9*math.Abs(b) }

// estimate is a mean of the new runs, with the standard error of its distance from the base runs' mean.
type estimate struct{ mean, standardError float64 }

// standardError takes the new runs to vary at least as much as the base runs, as unchanged runs do.
func standardError(baseVariance, nextVariance float64, baseRuns, nextRuns int) float64 {
	return math.Sqrt(baseVariance/float64(baseRuns) + max(baseVariance, nextVariance)/float64(nextRuns))
}

// clearestWorsening returns the t statistic of next against base, and the estimate behind it.
// The statistic is 0 unless the mean is beyond limit. Runs are taken to vary by at least leastNoise.
//
// In a plain t-test one very bad run widens the spread, and so hides that all runs are bad. So the new values are
// winsorized: they are capped at the height that gives the largest statistic, which then cannot fall when a value grows.
func clearestWorsening(base, next sample, limit, leastNoise float64) (t float64, e estimate) {
	if !beyond(next.mean(), limit) {
		return 0, estimate{}
	}
	baseMean, baseVariance := base.mean(), max(base.variance(), leastNoise*leastNoise)
	capped := make(sample, len(next))
	cappedAt := func(height float64) (score float64, e estimate) {
		for i, v := range next {
			capped[i] = min(v, height)
		}
		e = estimate{capped.mean(), standardError(baseVariance, capped.variance(), len(base), len(next))}
		if !beyond(e.mean, limit) {
			return min(e.mean-limit, 0), e
		}
		return (e.mean - baseMean) / e.standardError, e
	}
	// The score has one peak, so a ternary search finds it.
	low, high := slices.Min(next), slices.Max(next)
	for range 60 {
		third := (high - low) / 3
		left, _ := cappedAt(low + third)
		right, _ := cappedAt(high - third)
		if left <= right {
			low += third
		} else {
			high -= third
		}
	}
	return cappedAt(high)
}

// isShownBelow reports whether the upper confidence bound of the new runs' mean is within limit.
// Their variance is taken from the values above the limit, so that the bound cannot fall when a value grows.
func isShownBelow(base, next sample, limit, critical float64) bool {
	margin := critical * standardError(base.variance(), next.varianceAbove(limit), len(base), len(next))
	return !beyond(next.mean()+margin, limit)
}

// freedom is the degrees of freedom of the t statistic. Only the smaller side counts, in case the sides vary differently.
func freedom(runs int) float64 { return float64(2 * (runs - 1)) }

// tailOfT is the chance that Student's t with f degrees of freedom exceeds t, which is not negative.
// gonum's package of distributions has this too, but would bring all of gonum's linear algebra into the build.
func tailOfT(t, f float64) float64 {
	return mathext.RegIncBeta(f/2, 0.5, f/(f+t*t)) / 2
}

// criticalOnce is the value that the t statistic exceeds with the chance level, if it is looked at once.
// Capping takes away some of what the new runs say of the noise, so they count for less than half in the degrees of freedom.
func criticalOnce(level float64, runs int) float64 { return inverseTailOfT(level, 0.7*freedom(runs)) }

func inverseTailOfT(level, f float64) float64 {
	x := mathext.InvRegIncBeta(f/2, 0.5, 2*level)
	return math.Sqrt(f * (1 - x) / x)
}

// criticalAlways is the value that the t statistic ever exceeds with the chance level, however often it is looked at.
//
// It is the boundary of Lai's confidence sequence: the t at which the likelihood ratio, mixed over a normal
// distribution of effect sizes, reaches 1/(2 level). Ville's inequality bounds the chance of that, and half of it lies on each side.
func criticalAlways(level float64, runs int) float64 {
	// The mixture is most sensitive to changes of about three times the noise.
	const effectVariance = 9
	f, spread := freedom(runs), 1+effectVariance*float64(runs)/2
	q := math.Pow(math.Sqrt(spread)/(2*level), 2/(f+1))
	if q >= spread {
		return math.Inf(1)
	}
	return math.Sqrt(f * (q - 1) / (1 - q/spread))
}
