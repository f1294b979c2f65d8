package sent

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestMergedPercentilesAreWithinOnePercentOfThePooledSamples(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		var pooled []time.Duration
		var merged Histogram
		for part := range 3 {
			var h Histogram
			for range random.IntN(3000) + 1 {
				d := time.Duration(math.Exp(11 + 3*float64(part) + 2*random.NormFloat64()))
				h.Add(d)
				pooled = append(pooled, d)
			}
			var travelled Histogram
			if data, err := json.Marshal(h); err != nil || json.Unmarshal(data, &travelled) != nil {
				t.Fatalf("%s: %v", data, err)
			}
			merged.Merge(&travelled)
		}
		slices.Sort(pooled)
		for _, permille := range []int{0, 500, 900, 990, 999, 1000} {
			rank := Rank(permille, merged.Len())
			if got, want := merged.At(rank), pooled[rank-1]; got < want || float64(got) > 1.01*float64(want) || merged.Len() != len(pooled) {
				t.Errorf("seed %d, %d‰ of %d: got %v, want %v", seed, permille, merged.Len(), got, want)
			}
		}
	}
}

func TestCountingARequestAllocatesNothing(t *testing.T) {
	var tally Tally
	if allocations := testing.AllocsPerRun(10, func() { tally.Add(Request{Verb: "get", Resource: "pods", Latency: time.Second}) }); allocations > 0 {
		t.Errorf("got %v", allocations)
	}
}
