package compare

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/mathext"
)

// alpha is the two-sided level that all of a comparison's tests share. Only the
// worse tail raises an alarm, so for a gate it is a one-sided level of 5%.
const alpha = 0.1

// estimate is the result of setting two samples against each other.
type estimate struct {
	base, next float64
	tested     bool
	// p and interval are corrected for the number of tests.
	p float64
	// interval bounds next - base, if the samples were tested. It costs far more than p, and most estimates never need it.
	interval func() (low, high float64)
}

func (e estimate) significant() bool { return e.tested && e.p < alpha }

// welch tests the logarithms, since noise in a timing mostly scales with it. A fixed delay
// leaves the spread as it was, which the plain values show far better, so they are tried next.
// The floor is added before taking logarithms, so that values near zero do not swamp the rest.
func welch(base, next []float64, floor float64, tests int) estimate {
	least := min(slices.Min(base), slices.Min(next))
	same := func(v float64) float64 { return v }
	plain := welchOn(base, next, tests, same, same)
	if least < 0 || least+floor == 0 {
		return plain
	}
	toLog := func(v float64) float64 { return math.Log(v + floor) }
	fromLog := func(v float64) float64 { return math.Exp(v) - floor }
	logs := welchOn(base, next, tests, toLog, fromLog)
	if plain.significant() && !logs.significant() {
		return plain
	}
	return logs
}

func welchOn(base, next []float64, tests int, scale, unscale func(float64) float64) estimate {
	a, b := momentsOf(base, scale, unscale), momentsOf(next, scale, unscale)
	e := estimate{base: a.center, next: b.center, p: 1, tested: true}
	spread := a.variance + b.variance
	if spread == 0 {
		// Every run of a side gave the same value, so any difference is real.
		e.interval = func() (low, high float64) { return b.center - a.center, b.center - a.center }
		if e.base != e.next {
			e.p = 0
		}
		return e
	}
	shareA, shareB := a.variance/spread, b.variance/spread
	freedom := 1 / (shareA*shareA/float64(len(base)-1) + shareB*shareB/float64(len(next)-1))
	if math.IsNaN(freedom) { // the values are too large to square
		return estimate{base: median(base), next: median(next)}
	}
	standardError := math.Sqrt(spread)
	e.p = min(twoTailedP((b.mean-a.mean)/standardError, freedom)*float64(tests), 1)
	e.interval = func() (low, high float64) {
		margin := criticalT(alpha/float64(tests), freedom) * standardError
		return unscale(b.mean-margin) - a.center, unscale(b.mean+margin) - a.center
	}
	return e
}

// twoTailedP is the chance that Student's t is further from zero than t.
// gonum's package of distributions has this too, but would bring all of gonum's linear algebra into the build.
func twoTailedP(t, freedom float64) float64 {
	return mathext.RegIncBeta(freedom/2, 0.5, freedom/(freedom+t*t))
}

// criticalT is the inverse of twoTailedP.
func criticalT(p, freedom float64) float64 {
	x := mathext.InvRegIncBeta(freedom/2, 0.5, p)
	return math.Sqrt(freedom * (1 - x) / x)
}

// moments are a sample's mean and the variance of that mean on some scale, and the mean brought back from it.
type moments struct{ mean, variance, center float64 }

func momentsOf(values []float64, scale, unscale func(float64) float64) moments {
	if slices.Min(values) == slices.Max(values) {
		return moments{mean: scale(values[0]), center: values[0]} // free of rounding
	}
	n := float64(len(values))
	var sum, squares float64
	for _, v := range values {
		sum += scale(v)
	}
	mean := sum / n
	for _, v := range values {
		deviation := scale(v) - mean
		squares += deviation * deviation
	}
	return moments{mean, squares / (n - 1) / n, unscale(mean)}
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	n := len(sorted)
	return sorted[(n-1)/2]/2 + sorted[n/2]/2
}
