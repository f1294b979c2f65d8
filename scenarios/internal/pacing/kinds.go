package pacing

import (
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/time/rate"
)

// Steady starts perSecond actions a second, evenly.
func Steady(perSecond float64) Pace {
	return Pace{asked: perSecond, offset: func(i int) time.Duration { return seconds(float64(i) / perSecond) }}
}

// Randomized leaves gaps that are uniform between zero and twice the mean.
func Randomized(perSecond float64, random *rand.Rand) Pace {
	return withGaps(perSecond, func() float64 { return 2 * random.Float64() })
}

// Poisson leaves exponential gaps.
func Poisson(perSecond float64, random *rand.Rand) Pace {
	return withGaps(perSecond, random.ExpFloat64)
}

// withGaps draws each gap from a function whose mean is 1, and scales it to the rate.
func withGaps(perSecond float64, gap func() float64) Pace {
	var sum float64
	var drawn int
	return Pace{asked: perSecond, offset: func(i int) time.Duration {
		for ; drawn < i; drawn++ {
			sum += gap()
		}
		return seconds(sum / perSecond)
	}}
}

// Stepped starts a burst of actions after each delay.
func Stepped(burst int, delay time.Duration) Pace {
	if delay <= 0 {
		return Pace{}
	}
	return Pace{
		asked:  float64(burst) / delay.Seconds(),
		burst:  burst,
		offset: func(i int) time.Duration { return seconds(float64(i/burst) * delay.Seconds()) },
	}
}

// Within spreads n actions evenly over limit.
func Within(limit time.Duration, n int) Pace {
	if limit <= 0 {
		return Pace{}
	}
	return Steady(float64(n) / limit.Seconds())
}

// RandomlyWithin starts each of n actions at its own random time within limit.
func RandomlyWithin(limit time.Duration, n int, random *rand.Rand) Pace {
	if limit <= 0 {
		return Pace{order: random.Perm(n)}
	}
	offsets := make([]time.Duration, n)
	for i := range offsets {
		offsets[i] = time.Duration(random.Int64N(int64(limit)))
	}
	slices.Sort(offsets)
	return Pace{
		asked:  float64(n) / limit.Seconds(),
		order:  random.Perm(n),
		offset: func(i int) time.Duration { return offsets[i] },
	}
}

// Parallel keeps that many actions running.
func Parallel(actions int) Pace { return Pace{inFlight: actions} }

// Bucket draws on a token bucket that starts full. Phases that run the same Pace share it.
func Bucket(perSecond float64, burst int) Pace {
	return Pace{asked: perSecond, bucket: rate.NewLimiter(rate.Limit(perSecond), max(burst, 1))}
}

// seconds converts with no overflow: a tiny rate must not wrap round into a flood.
func seconds(s float64) time.Duration {
	const century = 100 * 365 * 24 * 3600
	return time.Duration(min(s, century) * float64(time.Second))
}
