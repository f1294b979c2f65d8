package scrape

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/common/model"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/internal/exposition"
	"github.com/plimsoll/plimsoll/reports"
)

// collector holds the samples of one family until the page has ended, as only then is it known what kind the family is.
type collector struct {
	Family
	// values and histograms are by their series' keys, and order has the keys of histograms as they came.
	values      map[string]exposition.Sample
	histograms  map[string]*parts
	order       []string
	isHistogram bool
	// unusable is set for the kinds that have no values.
	unusable *Kind
}

func (c *collector) add(sample exposition.Sample) error {
	var declared model.MetricType
	if sample.Family == c.Name {
		declared = sample.Type
	}
	edge, hasEdge := sample.Labels[model.BucketLabel]
	switch suffix := strings.TrimPrefix(sample.Name, c.Name); {
	case declared == model.MetricTypeSummary:
		c.unusable = ptr.To(KindSummary)
	case declared == model.MetricTypeGaugeHistogram:
		c.unusable = ptr.To(KindGaugeHistogram)
	case sample.Buckets != nil:
		c.isHistogram = true
		h := c.histogramOf(sample)
		for _, b := range sample.Buckets {
			h.buckets = append(h.buckets, bucketAt{Bucket: Bucket{Edge: b.Edge, Count: b.Count}})
		}
	case suffix == "":
		return c.addValue(sample)
	case suffix == "_count":
		c.isHistogram = c.isHistogram || declared == model.MetricTypeHistogram
		h := c.histogramOf(sample)
		h.counts = append(h.counts, bucketAt{Bucket{Edge: unbounded, Count: sample.Value}, sample.Line})
	case hasEdge || declared == model.MetricTypeHistogram:
		return c.addBucket(sample, edge)
	}
	return nil
}

func (c *collector) addValue(sample exposition.Sample) error {
	key := Series{Family: c.Name, Labels: sample.Labels}.Key()
	first, twice := c.values[key]
	if twice && cmp.Compare(first.Value, sample.Value) != 0 {
		return fault(sample.Line, key, "it is given twice, as %v and as %v", first.Value, sample.Value)
	}
	if kindOf(sample) == KindCounter && !isCount(sample.Value) {
		return fault(sample.Line, key, "a counter cannot be %v", sample.Value)
	}
	c.values[key] = sample
	return nil
}

func (c *collector) addBucket(sample exposition.Sample, edge string) error {
	c.isHistogram = true
	sample.Labels = maps.Clone(sample.Labels) // another collector may get the same sample
	delete(sample.Labels, model.BucketLabel)
	h := c.histogramOf(sample)
	number, err := strconv.ParseFloat(edge, 64)
	if err != nil {
		return fault(sample.Line, h.key, "the edge of a bucket is %q", edge)
	}
	h.buckets = append(h.buckets, bucketAt{Bucket{Edge: number, Count: sample.Value}, sample.Line})
	return nil
}

func (c *collector) histogramOf(sample exposition.Sample) *parts {
	key := Series{Family: c.Name, Labels: sample.Labels}.spelling()
	if c.histograms[key] == nil {
		c.histograms[key] = &parts{key: key, labels: sample.Labels}
		c.order = append(c.order, key)
	}
	return c.histograms[key]
}

// addTo adds the family's series to a page.
func (c *collector) addTo(page *Page) error {
	switch {
	case c.unusable != nil:
		s := Series{Family: c.Name, Kind: *c.unusable}
		page.Series[s.Key()] = s
	case c.isHistogram:
		return c.addHistogramsTo(page)
	}
	for _, key := range slices.Sorted(maps.Keys(c.values)) {
		sample := c.values[key]
		s := Series{Family: c.Name, Kind: kindOf(sample), Labels: sample.Labels}
		switch {
		case s.Kind == KindCounter:
			s.Buckets = Histogram{{Edge: unbounded, Count: sample.Value}}
		case math.IsNaN(sample.Value):
			page.NaN = append(page.NaN, s)
			continue
		default:
			s.Value = reports.Finite(sample.Value)
		}
		page.Series[key] = s
	}
	return nil
}

func (c *collector) addHistogramsTo(page *Page) error {
	for _, key := range c.order {
		buckets, err := c.histograms[key].assemble()
		if err != nil {
			return err
		}
		s := Series{Family: c.Name, Labels: c.histograms[key].labels}.Keeping(c.By)
		sumKey := s.Key()
		s.Buckets = page.Series[sumKey].Buckets.Plus(buckets)
		page.Series[sumKey] = s
	}
	return nil
}

// kindOf goes by the name where no type is declared, as for the sum of a summary.
func kindOf(sample exposition.Sample) Kind {
	counts := slices.ContainsFunc([]string{"_total", "_sum", "_count"}, func(end string) bool { return strings.HasSuffix(sample.Name, end) })
	if sample.Type == model.MetricTypeCounter || sample.Type != model.MetricTypeGauge && counts {
		return KindCounter
	}
	return KindGauge
}

// bucketAt is a bucket with its line in the page.
type bucketAt struct {
	Bucket
	line int
}

// parts are the samples of one histogram.
type parts struct {
	key     string
	labels  map[string]string
	buckets []bucketAt
	// counts has the sample NAME_count, which says what the last bucket says.
	counts []bucketAt
}

// assemble returns the histogram, or says why its samples cannot be one.
func (p *parts) assemble() (Histogram, error) {
	all := append(p.buckets, p.counts...)
	for i, b := range all {
		if math.IsNaN(b.Edge) || !isCount(b.Count) {
			return nil, fault(b.line, p.key, "it has counted %v in the bucket up to %v", b.Count, b.Edge)
		}
		all[i].Edge = min(max(b.Edge, -unbounded), unbounded)
	}
	slices.SortStableFunc(all, func(a, b bucketAt) int { return cmp.Compare(a.Edge, b.Edge) })
	if len(all) == 0 || all[len(all)-1].Edge != unbounded {
		return nil, fault(p.lastLine(), p.key, "it has neither a bucket +Inf nor a count")
	}
	h := append(make(Histogram, 0, len(all)), all[0].Bucket)
	for _, b := range all[1:] {
		below := h[len(h)-1]
		switch {
		case b.Edge == below.Edge && (exceeds(b.Count, below.Count) || exceeds(below.Count, b.Count)):
			return nil, fault(b.line, p.key, "it has counted both %v and %v up to %s", below.Count, b.Count, spellEdge(b.Edge))
		case exceeds(below.Count, b.Count):
			return nil, fault(b.line, p.key, "its buckets fall, from %v up to %v to %v up to %s",
				below.Count, below.Edge, b.Count, spellEdge(b.Edge))
		case b.Edge > below.Edge:
			h = append(h, Bucket{Edge: b.Edge, Count: max(b.Count, below.Count)})
		}
	}
	return h, nil
}

func (p *parts) lastLine() (line int) {
	for _, b := range p.buckets {
		line = max(line, b.line)
	}
	return line
}

func spellEdge(edge float64) string {
	if edge == unbounded {
		return "+Inf"
	}
	return fmt.Sprint(edge)
}

// isCount is false for NaN, and for what would overflow in a sum.
func isCount(value float64) bool { return value >= 0 && value < reports.Infinite }

func fault(line int, series, format string, args ...any) error {
	return &exposition.Error{Line: line, Subject: series, Cause: fmt.Errorf(format, args...)}
}
