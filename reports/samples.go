package reports

import (
	"maps"
	"math"
	"slices"
)

const (
	// exactSamples bounds memory: beyond it values are kept in buckets that are bucketGrowth wide.
	exactSamples = 1 << 16
	bucketGrowth = 1.002
)

// Distribution is the shape of a set of samples, for charts.
type Distribution struct {
	Name      string            `json:"name"`
	Unit      Unit              `json:"unit"`
	Labels    map[string]string `json:"labels,omitempty"`
	Samples   int               `json:"samples"`
	Quantiles []Quantile        `json:"quantiles"`
}

// Quantile is the value that a fraction of the samples do not exceed.
type Quantile struct {
	Fraction float64 `json:"fraction"`
	Value    float64 `json:"value"`
}

// Samples collects the values of a distribution in bounded memory. Percentiles are
// by nearest rank: exact up to 65,536 samples, and within 0.2% beyond. The zero value is ready.
type Samples struct {
	seen, low, high column
	abandoned       column
	finished        int
}

// Add records a value that is known exactly.
func (s *Samples) Add(value float64) { s.AddRange(value, value, value) }

// AddRange records a value that was seen as value, and truly lies from low to high.
func (s *Samples) AddRange(value, low, high float64) {
	s.seen.add(value)
	s.low.add(low)
	s.high.add(high)
	if !math.IsInf(high, 1) {
		s.finished++
	}
}

// AddUnfinished records something that has taken age so far. Add those to a Clone at Gather.
func (s *Samples) AddUnfinished(age float64) { s.AddRange(age, age, math.Inf(1)) }

// AddAbandoned records something that was given up after it had taken age. It counts, as that age, in
// each percentile that it exceeds. Of one that it does not exceed it says nothing, and is left out.
// Alone, such samples give no percentile.
func (s *Samples) AddAbandoned(age float64) { s.abandoned.add(age) }

// Len is the number of finished samples.
func (s *Samples) Len() int { return s.finished }

// Clone returns an independent copy.
func (s *Samples) Clone() *Samples {
	return &Samples{seen: s.seen.clone(), low: s.low.clone(), high: s.high.clone(), abandoned: s.abandoned.clone(), finished: s.finished}
}

// AddSamples adds NAME.p50, .p90, .p99 and .max, and the distribution's shape.
// The name, unit, direction and labels come from like. With no samples it adds nothing.
func (r *Result) AddSamples(like Metric, s *Samples) {
	if s.seen.count == 0 {
		return
	}
	seen, low, high := s.ranks(&s.seen), s.ranks(&s.low), s.ranks(&s.high)
	for _, p := range []struct {
		suffix   string
		permille int
	}{{".p50", 500}, {".p90", 900}, {".p99", 990}, {".max", 1000}} {
		m := like
		m.Name, m.Value, m.Samples = like.Name+p.suffix, seen(p.permille), s.finished
		r.Add(m.Between(min(low(p.permille), m.Value), max(high(p.permille), m.Value)))
	}
	shape := Distribution{Name: like.Name, Unit: like.Unit, Labels: like.Labels, Samples: s.finished}
	for _, permille := range []int{0, 10, 50, 100, 200, 300, 400, 500, 600, 700, 800, 850, 900, 950, 980, 990, 999, 1000} {
		shape.Quantiles = append(shape.Quantiles, Quantile{Fraction: float64(permille) / 1000, Value: seen(permille)})
	}
	r.Distributions = append(r.Distributions, shape)
}

// Mean returns like with the mean as its value, and false if there is no sample.
func (s *Samples) Mean(like Metric) (Metric, bool) {
	if s.seen.count == 0 {
		return like, false
	}
	like.Value, like.Samples = s.mean(&s.seen), s.finished
	return like.Between(min(s.mean(&s.low), like.Value), max(s.mean(&s.high), like.Value)), true
}

// mean is a column's mean. As in a percentile, the abandoned count where they raise it.
func (s *Samples) mean(c *column) float64 {
	sum, count := c.sum, c.count
	plain := sum / float64(count)
	for age := range s.abandoned.values {
		if age > plain {
			sum += age
			count++
		}
	}
	const perNano = 1e9 // so that the mean of 0.1 and 0.2 is 0.15
	return math.Round(sum/float64(count)*perNano) / perNano
}

// ranks is a column's percentile function, with the abandoned counted in.
func (s *Samples) ranks(c *column) func(permille int) float64 {
	plain := c.ranks()
	return func(permille int) float64 {
		limit := plain(permille)
		if s.abandoned.count == 0 || s.abandoned.max <= limit {
			return limit
		}
		all := c.clone()
		for age := range s.abandoned.values {
			if age > limit {
				all.add(age)
			}
		}
		return all.ranks()(permille)
	}
}

// column is a multiset of values: the first ones as they are, the rest rounded to a bucket.
type column struct {
	exact   []float64
	buckets map[float64]int
	count   int
	max     float64
	sum     float64
}

func (c *column) add(value float64) {
	if c.count == 0 || value > c.max {
		c.max = value
	}
	c.count++
	c.sum += value
	if len(c.exact) < exactSamples {
		c.exact = append(c.exact, value)
		return
	}
	if c.buckets == nil {
		c.buckets = map[float64]int{}
	}
	if value != 0 && !math.IsInf(value, 0) {
		// Both signs round up, so that a percentile is never understated.
		sign := math.Copysign(1, value)
		value = sign * math.Pow(bucketGrowth, sign*math.Ceil(sign*math.Log(sign*value)/math.Log(bucketGrowth)))
	}
	c.buckets[value]++
}

func (c *column) values(yield func(float64) bool) {
	for _, value := range c.exact {
		if !yield(value) {
			return
		}
	}
	for _, edge := range slices.Sorted(maps.Keys(c.buckets)) {
		for range c.buckets[edge] {
			if !yield(min(edge, c.max)) {
				return
			}
		}
	}
}

func (c *column) clone() column {
	return column{exact: slices.Clone(c.exact), buckets: maps.Clone(c.buckets), count: c.count, max: c.max, sum: c.sum}
}

// ranks sorts once, and returns the nearest-rank percentile function, in thousandths.
func (c *column) ranks() func(permille int) float64 {
	slices.Sort(c.exact)
	edges := slices.Sorted(maps.Keys(c.buckets))
	return func(permille int) float64 {
		rank := max((c.count*permille+999)/1000, 1)
		for _, edge := range edges {
			below, _ := slices.BinarySearch(c.exact, edge)
			if rank <= below {
				break
			}
			rank -= c.buckets[edge]
			if rank <= below {
				return min(edge, c.max)
			}
		}
		return c.exact[rank-1]
	}
}
