package params

import (
	"cmp"
	"time"
)

// Thresholds are ClusterLoader2's limits on the percentiles of a time. All is the limit on those that have none of their own.
type Thresholds struct{ All, P50, P90, P99 time.Duration }

// Limit is the most that a percentile may be. Suffix names the percentile, as in ".p99".
type Limit struct {
	Suffix string
	Most   time.Duration
}

// Limits starts with p99. A limit that follows from a higher percentile's is left out, unless its own param sets it.
// That way an expectation on p99 alone replaces the whole default.
func (t Thresholds) Limits() (limits []Limit) {
	var tightest time.Duration
	for _, own := range []Limit{{".p99", t.P99}, {".p90", t.P90}, {".p50", t.P50}} {
		most := cmp.Or(own.Most, t.All)
		if own.Most == 0 && tightest != 0 && most >= tightest {
			continue
		}
		tightest = min(most, cmp.Or(tightest, most))
		limits = append(limits, Limit{own.Suffix, most})
	}
	return limits
}
