package reports

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

var ranksByName = map[string]int{"x.p50": 50, "x.p90": 90, "x.p99": 99, "x.max": 100}

// nearestRank is the least value that at least that percentage of the values do not exceed.
func nearestRank(values []float64, percent int) float64 {
	sorted := slices.Sorted(slices.Values(values))
	for i, v := range sorted {
		if (i+1)*100 >= len(sorted)*percent {
			return v
		}
	}
	panic("no values")
}

func resultOf(s *Samples) Result {
	var r Result
	r.AddSamples(Metric{Name: "x", Unit: Seconds, Better: Lower}, s)
	return r
}

func TestPercentilesAndTheirRangesMatchASortedList(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		var s Samples
		var seen, low, high []float64
		finished := 0
		for range 1 + random.IntN(300) {
			v := float64(random.IntN(50))
			from, to := v, v
			switch random.IntN(40) {
			case 0:
				to = math.Inf(1)
				s.AddUnfinished(v)
				finished--
			case 1, 2, 3:
				from, to = v*random.Float64(), v+float64(random.IntN(5))
				s.AddRange(v, from, to)
			default:
				s.Add(v)
			}
			seen, low, high, finished = append(seen, v), append(low, from), append(high, to), finished+1
			if random.IntN(100) == 0 {
				resultOf(&s) // a gather in between must change nothing
			}
		}
		r := resultOf(&s)
		for name, percent := range ranksByName {
			m, _ := r.Metric(name)
			from, to := m.Bounds()
			got, want := [3]float64{m.Value, from, to}, [3]float64{nearestRank(seen, percent), nearestRank(low, percent), nearestRank(high, percent)}
			if got != want || m.Samples != finished || s.Len() != finished {
				t.Fatalf("%s of %d values: got %v on %d samples, want %v on %d", name, len(seen), got, m.Samples, want, finished)
			}
		}
	}
}

func TestPercentilesOfManySamplesAreCloseAndMemoryIsBounded(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for name, draw := range map[string]func(i int) float64{
		"log-normal": func(int) float64 { return math.Exp(random.NormFloat64()) },
		"rising":     func(i int) float64 { return float64(i) },
		"falling":    func(i int) float64 { return float64(100_000 - i) },
		"constant":   func(int) float64 { return 0.25 },
		"many zeros": func(int) float64 { return max(random.NormFloat64()-1, 0) },
		"negative":   func(int) float64 { return random.NormFloat64() - 2 },
	} {
		var s Samples
		values := make([]float64, 100_000)
		for i := range values {
			values[i] = draw(i)
			s.Add(values[i])
		}
		slices.Sort(values)
		r := resultOf(&s)
		for metric, percent := range ranksByName {
			m, _ := r.Metric(metric)
			want := nearestRank(values, percent)
			if math.Abs(m.Value-want) > 0.002001*math.Abs(want) || percent == 100 && m.Value != want || m.Range != nil {
				t.Errorf("%s: %s is %v (range %v), want %v", name, metric, m.Value, m.Range, want)
			}
		}
		if !slices.IsSortedFunc(r.Distributions[0].Quantiles, func(a, b Quantile) int { return int(math.Floor(a.Value - b.Value)) }) {
			t.Errorf("%s: the quantiles fall: %v", name, r.Distributions[0].Quantiles)
		}
		if n := len(s.seen.buckets); n > 15_000 {
			t.Errorf("%s: %d buckets", name, n)
		}
	}
}

func TestACloneLeavesItsSourceAlone(t *testing.T) {
	var s Samples
	s.Add(1)
	clone := s.Clone()
	clone.AddUnfinished(9)
	s.Add(2)
	if m, _ := resultOf(&s).Metric("x.max"); m.Text() != "2s" {
		t.Errorf("the source's max is %s", m.Text())
	}
	if m, _ := resultOf(clone).Metric("x.max"); m.Text() != "9s or more" {
		t.Errorf("the clone's max is %s", m.Text())
	}
}

func TestNoSamplesGiveNoMetrics(t *testing.T) {
	if r := resultOf(&Samples{}); len(r.Metrics)+len(r.Distributions) > 0 {
		t.Errorf("got %+v", r)
	}
}
