package load

import (
	"time"

	"github.com/plimsoll/plimsoll/framework/sent"
	"github.com/plimsoll/plimsoll/scenarios/internal/pacing"
)

// Result is how a load went.
type Result struct {
	pacing.Stats
	Pace      sent.Pace
	Latencies sent.Histogram
	// Errors counts failed attempts by their status.
	Errors map[int]int

	merged mergedRates
}

// mergedRates sums up the shards that achieved a rate. A shard with a single turn has no rate, which is not a rate of zero.
type mergedRates struct {
	asked, achieved float64
	longestSeconds  float64
}

// P99 returns the 99th percentile of the requests' latencies, or 0 if the load sent none.
func (r *Result) P99() time.Duration { return r.Latencies.At(sent.Rank(990, r.Latencies.Len())) }

// Merge adds another shard's part of the same load. Of a part's Pace, it keeps only whether the part was behind, how far and why.
func (r *Result) Merge(part *Result) {
	r.Started += part.Started
	r.Asked += part.Asked
	r.Late = max(r.Late, part.Late)
	r.mergeRate(part)
	r.mergePace(part.Pace)
	r.Latencies.Merge(&part.Latencies)
	if r.Errors == nil {
		r.Errors = map[int]int{}
	}
	for code, n := range part.Errors {
		r.Errors[code] += n
	}
}

func (r *Result) mergeRate(part *Result) {
	sum := &r.merged
	if part.Achieved > 0 {
		sum.asked += part.Asked
		sum.achieved += part.Achieved
		sum.longestSeconds = max(sum.longestSeconds, float64(part.Started)/part.Achieved)
	}
	switch {
	case sum.asked > 0:
		r.Achieved = sum.achieved / sum.asked * r.Asked
	case sum.longestSeconds > 0: // with no schedule, the load lasts as long as its slowest shard
		r.Achieved = float64(r.Started) / sum.longestSeconds
	}
}

func (r *Result) mergePace(part sent.Pace) {
	if !part.Behind {
		return
	}
	if !r.Pace.Behind || part.Achieved < r.Pace.Achieved {
		r.Pace.Achieved = part.Achieved
	}
	r.Pace.Behind = true
	r.Pace.Starved = r.Pace.Starved || part.Starved
	r.Pace.Unsent += part.Unsent
}
