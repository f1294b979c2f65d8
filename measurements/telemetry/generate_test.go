//go:build prometheus || soak

package telemetry_test

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"k8s.io/utils/ptr"
)

// program is a made-up exporter, whose metrics take a seeded random walk.
type program struct {
	random   *rand.Rand
	registry *prometheus.Registry
	page     prometheus.Gauge
	counter  *prometheus.CounterVec
	gauge    *prometheus.GaugeVec
	classic  *prometheus.HistogramVec
	native   *prometheus.HistogramVec
	edges    []float64
	// widens says that native buckets get wider once there are many.
	widens bool
}

var oddLabels = []string{"plain", `say "hi", {x=1} # \`, "two\nlines", " é "}

func newProgram(seed uint64) *program {
	p := &program{random: rand.New(rand.NewPCG(seed, 25)), registry: prometheus.NewRegistry()}
	p.edges = []float64{1}
	for _, edge := range []float64{-20, -0.5, 0, 0.005, 0.25, 2.5, 10, 1e6} {
		if p.random.IntN(2) == 0 {
			p.edges = append(p.edges, edge)
		}
	}
	slices.Sort(p.edges)
	var maxBuckets uint32
	p.widens = seed%2 == 1
	if p.widens {
		maxBuckets = 30
	}
	by := []string{"part"}
	p.page = prometheus.NewGauge(prometheus.GaugeOpts{Name: "page"})
	p.counter = prometheus.NewCounterVec(prometheus.CounterOpts{Name: "jobs_total", Help: "a\\b\nc"}, by)
	p.gauge = prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "queue:depth"}, by)
	p.classic = prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: "classic", Buckets: p.edges}, by)
	p.native = prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name:                           "native",
		NativeHistogramBucketFactor:    []float64{1.1, 1.5, 2}[p.random.IntN(3)],
		NativeHistogramZeroThreshold:   []float64{0, 1.0 / 1024}[p.random.IntN(2)],
		NativeHistogramMaxBucketNumber: maxBuckets,
	}, by)
	started := prometheus.NewGauge(prometheus.GaugeOpts{Name: "process_start_time_seconds"})
	started.Set(1e9)
	p.registry.MustRegister(p.page, p.counter, p.gauge, p.classic, p.native, started)
	return p
}

// number is of any size and sign, and often lies on an edge.
func (p *program) number() float64 {
	switch p.random.IntN(8) {
	case 0:
		return p.edges[p.random.IntN(len(p.edges))]
	case 1:
		return 0
	case 2:
		return -math.Exp(p.random.NormFloat64() * 2)
	default:
		return math.Exp(p.random.NormFloat64() * 2)
	}
}

// advance moves one label set on. A series that is reset shows zero, as Prometheus sees a reset only in a count that falls.
func (p *program) advance(part string, mayReset bool) {
	reset := mayReset && p.random.IntN(6) == 0
	if reset {
		p.counter.DeleteLabelValues(part)
		p.classic.DeleteLabelValues(part)
		p.native.DeleteLabelValues(part)
	}
	counter, classic, native := p.counter.WithLabelValues(part), p.classic.WithLabelValues(part), p.native.WithLabelValues(part)
	values := []float64{math.Inf(1), math.Inf(-1), math.NaN(), p.number(), p.number(), p.number(), p.number(), p.number()}
	p.gauge.WithLabelValues(part).Set(values[p.random.IntN(len(values))])
	if reset {
		return
	}
	trace := prometheus.Labels{"trace": "} 7"}
	counter.(prometheus.ExemplarAdder).AddWithExemplar(float64(p.random.IntN(4000))/4, trace)
	for range p.random.IntN(40) {
		classic.(prometheus.ExemplarObserver).ObserveWithExemplar(p.number(), trace)
		native.Observe(p.number())
	}
}

// render returns the program's pages, a minute apart from start on. Only a page in the middle may lack a series.
func (p *program) render(t *testing.T, format expfmt.Format, count int, start time.Time) (pages [][]byte) {
	for number := range count {
		p.page.Set(float64(number))
		for _, part := range oddLabels {
			p.advance(part, number > 0)
		}
		families, err := p.registry.Gather()
		must(t, err)
		// A reset that no page shows is lost to any reader, so a series whose count is zero stays.
		isLeftOut := func(m *dto.Metric) bool {
			mayGo := m.Gauge != nil || m.GetCounter().GetValue() > 0 || m.GetHistogram().GetSampleCount() > 0
			return number > 0 && number < count-1 && len(m.GetLabel()) > 0 && mayGo && p.random.IntN(6) == 0
		}
		var page bytes.Buffer
		encoder := expfmt.NewEncoder(&page, format)
		for _, family := range families {
			family.Metric = slices.DeleteFunc(family.Metric, isLeftOut)
			for _, m := range family.Metric {
				m.TimestampMs = ptr.To(start.Add(time.Duration(number) * time.Minute).UnixMilli())
			}
			if len(family.Metric) > 0 {
				must(t, encoder.Encode(family))
			}
		}
		must(t, encoder.(expfmt.Closer).Close())
		pages = append(pages, p.untidy(page.Bytes(), format))
	}
	return pages
}

// untidy adds what the text format allows, and what people who write a page by hand use.
func (p *program) untidy(page []byte, format expfmt.Format) (untidy []byte) {
	if format.FormatType() != expfmt.TypeTextPlain {
		return page
	}
	for line := range bytes.Lines(page) {
		if line[0] != '#' {
			ending := []string{"\n", " \n", "\t\n\n", "\n# a comment\n"}[p.random.IntN(4)]
			line = append(bytes.Clone(line[:len(line)-1]), ending...)
			line = bytes.Replace(line, []byte(`{part=`), []byte([]string{`{part=`, `{ part = `}[p.random.IntN(2)]), 1)
		}
		untidy = append(untidy, line...)
	}
	return untidy
}
