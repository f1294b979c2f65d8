package scrape

import (
	"math"
	"slices"

	"github.com/plimsoll/plimsoll/reports"
)

// unbounded is the edge of the last bucket. Unlike infinity, it can be stored as JSON.
const unbounded = math.MaxFloat64

// Bucket counts the observations up to and including Edge.
type Bucket struct {
	Edge, Count float64
	// Slack is how many more there may be. It arises where histograms with different edges meet.
	Slack float64 `json:",omitempty"`
}

// most is how many observations there may be.
func (b Bucket) most() float64 { return b.Count + b.Slack }

// Histogram is cumulative buckets, sorted by edge. A counter is a histogram with one bucket. It is never changed once made.
type Histogram []Bucket

// exceeds compares counts, which may be fractions that were rounded differently.
func exceeds(a, b float64) bool { return a-b > min(1e-12*a, 0.5) }

// at returns what is known of the observations up to an edge. next is the index of the first bucket that reaches that edge.
func (h Histogram) at(edge float64, next int) Bucket {
	if next < len(h) && h[next].Edge == edge {
		return h[next]
	}
	b := Bucket{Edge: edge}
	if next > 0 {
		b.Count = h[next-1].Count
	}
	if next < len(h) {
		b.Slack = h[next].most() - b.Count
	}
	return b
}

// merge returns a bucket for each edge that either histogram has.
func (h Histogram) merge(other Histogram, combine func(a, b Bucket) Bucket) Histogram {
	merged := make(Histogram, 0, max(len(h), len(other)))
	for i, j := 0, 0; i < len(h) || j < len(other); {
		edge := min(h.edge(i), other.edge(j))
		merged = append(merged, combine(h.at(edge, i), other.at(edge, j)))
		if h.edge(i) == edge {
			i++
		}
		if other.edge(j) == edge {
			j++
		}
	}
	return merged
}

// edge is infinite past the last bucket.
func (h Histogram) edge(i int) float64 {
	if i == len(h) {
		return math.Inf(1)
	}
	return h[i].Edge
}

// Plus returns the sum with another histogram.
func (h Histogram) Plus(other Histogram) Histogram {
	return h.merge(other, func(a, b Bucket) Bucket { return Bucket{a.Edge, a.Count + b.Count, a.Slack + b.Slack} })
}

// since returns what was observed after an earlier state of the same histogram.
// If no observations lead from that state to this one, the histogram was reset, and all of it is new.
func (h Histogram) since(earlier Histogram) (_ Histogram, wasReset bool) {
	grown := h.merge(earlier, func(a, b Bucket) Bucket { return Bucket{a.Edge, a.Count - b.most(), a.Slack + b.Slack} })
	least := 0.0
	for i, b := range grown {
		if exceeds(h.Count()+least, h.Count()+b.most()) { // rounding is in proportion to the whole count
			return h, true
		}
		least = max(least, b.Count)
		grown[i] = Bucket{b.Edge, least, max(b.most()-least, 0)}
	}
	for i := len(grown) - 2; i >= 0; i-- {
		grown[i].Slack = min(grown[i].Slack, grown[i+1].most()-grown[i].Count)
	}
	return grown, false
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

// Quantile interpolates as Prometheus does for classic buckets, and gives the edges between which the true value lies.
// Like Prometheus, it takes a first bucket with an edge above zero to begin at zero.
func (h Histogram) Quantile(fraction float64) (value, low, high float64) {
	rank := fraction * h.Count()
	if rank <= 0 {
		return 0, 0, math.Inf(1)
	}
	above := h[slices.IndexFunc(h, func(b Bucket) bool { return b.Count >= rank })]
	first := slices.IndexFunc(h, func(b Bucket) bool { return b.most() >= rank })
	var below Bucket
	switch {
	case first > 0:
		below = h[first-1]
	case h[0].Edge <= 0:
		below.Edge = -unbounded
	}
	low, high = below.Edge, above.Edge
	if low != 0 {
		low = math.Nextafter(low, math.Inf(1)) + 0 // a bucket does not hold its lower edge; the sum turns -0 into 0
	}
	low = reports.Finite(low)
	switch {
	case high >= reports.Infinite:
		return low, low, math.Inf(1)
	case low == -reports.Infinite:
		high = max(high, low)
		return high, low, high
	}
	interpolated := below.Edge + (high-below.Edge)*(rank-below.Count)/(above.Count-below.Count)
	return max(low, min(high, interpolated)), low, high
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
