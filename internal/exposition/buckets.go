package exposition

import (
	"cmp"
	"fmt"
	"math"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/prometheus/model/histogram"
)

// The schemas of native histograms, from the widest buckets to the narrowest.
const minSchema, maxSchema = -4, 8

// bucketsOf returns a histogram's cumulative buckets. If it has both kinds, those are its classic ones:
// their edges were chosen to be the limits that people set, and the other formats have the same.
func bucketsOf(h *dto.Histogram) ([]Bucket, error) {
	classic := make([]Bucket, len(h.GetBucket()))
	for i, b := range h.GetBucket() {
		classic[i] = Bucket{b.GetUpperBound(), cmp.Or(b.GetCumulativeCountFloat(), float64(b.GetCumulativeCount()))}
	}
	hasClassicEdge := len(classic) > 0 && !math.IsInf(classic[0].Edge, 1)
	if hasClassicEdge {
		return classic, nil
	}
	return nativeBuckets(h)
}

// nativeBuckets gives both edges of each bucket that has observations, so that the stretches between them are known to be empty.
func nativeBuckets(h *dto.Histogram) ([]Bucket, error) {
	if h.GetSchema() < minSchema || h.GetSchema() > maxSchema {
		return nil, fmt.Errorf("a native histogram has the unknown schema %d", h.GetSchema())
	}
	native := histogram.FloatHistogram{
		Schema:          h.GetSchema(),
		ZeroThreshold:   h.GetZeroThreshold(),
		ZeroCount:       cmp.Or(h.GetZeroCountFloat(), float64(h.GetZeroCount())),
		PositiveSpans:   spansOf(h.GetPositiveSpan()),
		PositiveBuckets: countsOf(h.GetPositiveDelta(), h.GetPositiveCount()),
		NegativeSpans:   spansOf(h.GetNegativeSpan()),
		NegativeBuckets: countsOf(h.GetNegativeDelta(), h.GetNegativeCount()),
	}
	if err := native.Validate(); err != nil {
		return nil, err
	}
	buckets := []Bucket{}
	var total float64
	for all := native.AllBucketIterator(); all.Next(); {
		b := all.At()
		if b.Count == 0 {
			continue
		}
		if len(native.NegativeBuckets) == 0 {
			b.Lower = max(b.Lower, 0) // as Prometheus reads the bucket around zero
		}
		lower, upper := b.Lower, b.Upper
		if b.LowerInclusive {
			lower = math.Nextafter(lower, math.Inf(-1))
		}
		if !b.UpperInclusive {
			upper = math.Nextafter(upper, math.Inf(-1))
		}
		if len(buckets) == 0 || lower > buckets[len(buckets)-1].Edge {
			buckets = append(buckets, Bucket{lower, total})
		}
		total += b.Count
		buckets = append(buckets, Bucket{upper, total})
	}
	return buckets, nil
}

func spansOf(spans []*dto.BucketSpan) []histogram.Span {
	converted := make([]histogram.Span, len(spans))
	for i, span := range spans {
		converted[i] = histogram.Span{Offset: span.GetOffset(), Length: span.GetLength()}
	}
	return converted
}

// countsOf returns the count of each bucket. Whole counts are sent as differences from the bucket before.
func countsOf(deltas []int64, counts []float64) []float64 {
	var count int64
	for _, delta := range deltas {
		count += delta
		counts = append(counts, float64(count))
	}
	return counts
}
