package scrape

import (
	"cmp"
	"math"
	"slices"

	"github.com/plimsoll/plimsoll/reports"
)

// unbounded is the edge of the last bucket. Unlike infinity, it can be stored as JSON.
const unbounded = math.MaxFloat64

// Bucket counts the observations up to and including Edge.
type Bucket struct{ Edge, Count float64 }

// Histogram is cumulative buckets, sorted by edge.
type Histogram []Bucket

func (h Histogram) add(b Bucket) Histogram {
	at, found := slices.BinarySearchFunc(h, b.Edge, func(have Bucket, edge float64) int { return cmp.Compare(have.Edge, edge) })
	if !found {
		return slices.Insert(h, at, b)
	}
	h[at].Count += b.Count
	return h
}

// Plus returns the sum with another histogram of the same edges, times sign.
func (h Histogram) Plus(other Histogram, sign float64) Histogram {
	h = slices.Clone(h)
	for _, b := range other {
		h = h.add(Bucket{b.Edge, sign * b.Count})
	}
	return h
}

// Count is the number of observations.
func (h Histogram) Count() float64 {
	if len(h) == 0 {
		return 0
	}
	return h[len(h)-1].Count
}

// Above is how many observations may exceed a limit. It is exact where the limit is an edge.
func (h Histogram) Above(limit float64) float64 {
	within := 0.0
	for _, b := range h {
		if b.Edge <= limit {
			within = b.Count
		}
	}
	return h.Count() - within
}

// Quantile interpolates as Prometheus does, and gives the bucket's edges, between which the true value lies.
func (h Histogram) Quantile(fraction float64) (value, low, high float64) {
	rank := fraction * h.Count()
	var below Bucket
	for _, b := range h {
		if b.Count < rank || b.Count == below.Count {
			below = b
			continue
		}
		low = below.Edge
		if low > 0 {
			low = math.Nextafter(low, math.Inf(1)) // a bucket does not hold its lower edge
		}
		if b.Edge == unbounded {
			return low, low, math.Inf(1)
		}
		interpolated := below.Edge + (b.Edge-below.Edge)*(rank-below.Count)/(b.Count-below.Count)
		return max(low, min(b.Edge, interpolated)), low, b.Edge
	}
	return 0, 0, math.Inf(1)
}

// Metrics returns NAME.p50, .p90, .p99 and .max, each with its bucket as its range. An empty histogram gives none.
func (h Histogram) Metrics(like reports.Metric) []reports.Metric {
	if h.Count() <= 0 {
		return nil
	}
	var metrics []reports.Metric
	for i, suffix := range []string{".p50", ".p90", ".p99", ".max"} {
		value, low, high := h.Quantile([]float64{0.5, 0.9, 0.99, 1}[i])
		m := like
		m.Name, m.Value, m.Samples = like.Name+suffix, value, int(h.Count())
		metrics = append(metrics, m.Between(low, high))
	}
	return metrics
}
