package scrape

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func histogramOf(edges, observed []float64) (h Histogram) {
	for _, edge := range append(slices.Clone(edges), unbounded) {
		b := Bucket{Edge: edge}
		for _, value := range observed {
			if value <= edge {
				b.Count++
			}
		}
		h = append(h, b)
	}
	return h
}

func TestTheTrueQuantileIsInTheRangeWhateverTheEdges(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	numbers := func(most int) []float64 {
		all := make([]float64, random.IntN(most))
		for i := range all {
			all[i] = float64(random.IntN(30) - 10)
		}
		slices.Sort(all)
		return all
	}
	edges := func() []float64 { return slices.Compact(append([]float64{-10}, numbers(8)...)) }
	for range 2000 {
		var sum Histogram
		var observed []float64
		for range 1 + random.IntN(3) {
			before, since := numbers(10), numbers(20)
			first, second := edges(), edges()
			if random.IntN(2) == 0 {
				second = first
			}
			grown, wasReset := histogramOf(second, slices.Concat(before, since)).since(histogramOf(first, before))
			if wasReset {
				t.Fatalf("%v after %v is taken for a reset", since, before)
			}
			sum = sum.Plus(grown)
			observed = append(observed, since...)
		}
		if sum.Count() != float64(len(observed)) {
			t.Fatalf("%v counts %v", sum, observed)
		}
		slices.Sort(observed)
		for _, fraction := range []float64{0.5, 0.9, 1}[:min(len(observed), 3)] {
			want := observed[int(math.Ceil(fraction*float64(len(observed))))-1]
			if value, low, high := sum.Quantile(fraction); want < low || want > high || value < low || value > high {
				t.Fatalf("quantile %v of %v is %v, and %v gives %v in %v to %v", fraction, observed, want, sum, value, low, high)
			}
		}
	}
}
