// Package scrape follows a program's own Prometheus metrics over time, through restarts.
package scrape

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/model"

	"github.com/plimsoll/plimsoll/internal/promtext"
	"github.com/plimsoll/plimsoll/reports"
)

const (
	startTime = "process_start_time_seconds"
	cpuTime   = "process_cpu_seconds_total"
	memory    = "process_resident_memory_bytes"
	maxLine   = 1 << 20
	maxKept   = 64 << 20
)

// MaxSeries is how many label sets are taken from one target.
const MaxSeries = 10_000

// ErrTooMany refuses more.
var ErrTooMany = fmt.Errorf("there are over %d label sets, which is more than a report can hold", MaxSeries)

// Family asks for a metric. With By, it is a histogram that is summed over all other labels as it is read.
type Family struct {
	Name string
	By   []string
}

// Kind is the type of a metric.
type Kind int

// The kinds. A summary has no values here, as its quantiles cannot be added up.
const (
	KindHistogram Kind = iota
	KindCounter
	KindGauge
	KindSummary
)

// Series is one label set of a [Family].
type Series struct {
	Family string
	Kind   Kind              `json:",omitempty"`
	Labels map[string]string `json:",omitempty"`
	// Buckets has one bucket for a counter, and Value is a gauge's.
	Buckets Histogram `json:",omitempty"`
	Value   float64   `json:",omitempty"`
}

// Key tells a series from all others.
func (s Series) Key() string { return reports.Metric{Name: s.Family, Labels: s.Labels}.ID() }

// Page is one answer of one process. A figure that it does not give is 0.
type Page struct {
	Target string
	At     time.Time
	// Fresh marks the first answer of a target that began after the first round.
	Fresh bool
	// Started is the process's start, in Unix seconds.
	Started, CPUSeconds, MemoryBytes float64
	Series                           map[string]Series
}

// sameProcess allows for a start time that is derived from the machine's boot time, and so drifts by whole seconds.
func (p Page) sameProcess(other Page) bool {
	drift := math.Abs(p.Started - other.Started)
	return p.Target == other.Target && drift < 1.5 && math.Abs(drift-math.Round(drift)) < 0.005
}

// filterLines keeps the wanted lines and their types: an API server has megabytes of others.
func filterLines(text io.Reader, families []Family) (*lineFilter, error) {
	filter := &lineFilter{wanted: map[string]bool{startTime: false, cpuTime: false, memory: false}, types: map[string]string{}}
	for _, family := range families {
		filter.wanted[family.Name] = true
		filter.wanted[family.Name+"_bucket"] = family.By == nil
	}
	lines := bufio.NewScanner(text)
	lines.Buffer(nil, maxLine)
	for lines.Scan() {
		if err := filter.add(lines.Bytes()); err != nil {
			return nil, err
		}
	}
	if err := lines.Err(); err != nil {
		return nil, err
	}
	if filter.kept.Len() == 0 && !filter.sawType {
		return nil, errors.New("the answer has none of the metrics that are needed")
	}
	return filter, nil
}

// lineFilter collects the lines of the wanted metrics.
type lineFilter struct {
	// wanted has the names to keep. The value says whether the name's label sets count towards MaxSeries.
	wanted map[string]bool
	kept   bytes.Buffer
	types  map[string]string
	// sawType shows that the text is in Prometheus' format, even if it has none of the wanted metrics yet.
	sawType   bool
	labelSets int
}

func (f *lineFilter) add(line []byte) error {
	if declaration, ok := bytes.CutPrefix(line, []byte("# TYPE ")); ok {
		f.sawType = true
		name, kind, _ := bytes.Cut(declaration, []byte(" "))
		if f.wanted[string(name)] {
			f.types[string(name)] = string(bytes.TrimSpace(kind))
		}
		return nil
	}
	name := line[:max(bytes.IndexAny(line, "{ \t"), 0)]
	counted, wanted := f.wanted[string(name)]
	if !wanted {
		return nil
	}
	// All buckets of a histogram are one label set, which is counted at the last bucket.
	family, isBucket := bytes.CutSuffix(name, []byte("_bucket"))
	if counted && (!isBucket || bytes.Contains(line, []byte(`le="+Inf"`))) {
		f.labelSets++
	}
	if f.labelSets > MaxSeries || f.kept.Len() > maxKept {
		return fmt.Errorf("%s: %w", family, ErrTooMany)
	}
	f.kept.Write(line)
	f.kept.WriteByte('\n')
	return nil
}

// parse reads the wanted families of a page.
func parse(text io.Reader, families []Family) (Page, error) {
	lines, err := filterLines(text, families)
	if err != nil {
		return Page{}, err
	}
	parsed, err := promtext.Decode(&lines.kept) // with no TYPE lines, every sample is untyped
	if err != nil {
		return Page{}, err
	}
	single := func(name string) float64 {
		if samples := parsed[name].GetMetric(); len(samples) > 0 && isCount(samples[0].GetUntyped().GetValue()) {
			return samples[0].GetUntyped().GetValue()
		}
		return 0
	}
	page := Page{Started: single(startTime), CPUSeconds: single(cpuTime), MemoryBytes: single(memory), Series: map[string]Series{}}
	for _, family := range families {
		kind, samples := KindHistogram, parsed[family.Name+"_bucket"].GetMetric()
		if len(samples) == 0 {
			kind, samples = kindOf(family.Name, lines.types[family.Name]), parsed[family.Name].GetMetric()
		}
		if kind == KindSummary {
			page.Series[family.Name] = Series{Family: family.Name, Kind: kind}
			continue
		}
		for _, sample := range samples {
			if err := page.addSample(family, kind, sample); err != nil {
				return Page{}, err
			}
		}
	}
	return page, nil
}

// addSample adds one line of a family. A counter is kept as a histogram with one bucket.
func (p Page) addSample(family Family, kind Kind, sample *dto.Metric) error {
	s := Series{Family: family.Name, Kind: kind, Labels: map[string]string{}}
	bound := "+Inf"
	for _, label := range sample.GetLabel() {
		if kind == KindHistogram && label.GetName() == model.BucketLabel {
			bound = label.GetValue()
		} else if family.By == nil || slices.Contains(family.By, label.GetName()) {
			s.Labels[label.GetName()] = label.GetValue()
		}
	}
	key, value := s.Key(), sample.GetUntyped().GetValue()
	if kind == KindGauge {
		if isCount(math.Abs(value)) { // NaN is how a gauge says that it has no value
			s.Value = value
			p.Series[key] = s
		}
		return nil
	}
	edge, err := strconv.ParseFloat(bound, 64)
	if err != nil || math.IsNaN(edge) || !isCount(value) {
		return fmt.Errorf("%s has counted %v in the bucket up to %q", family.Name, value, bound)
	}
	s.Buckets = p.Series[key].Buckets.add(Bucket{max(min(edge, unbounded), -unbounded), value})
	p.Series[key] = s
	return nil
}

// kindOf goes by the name where no type is declared, as for the sum of a summary.
func kindOf(name, declared string) Kind {
	counts := strings.HasSuffix(name, "_total") || strings.HasSuffix(name, "_sum") || strings.HasSuffix(name, "_count")
	switch {
	case declared == "summary":
		return KindSummary
	case declared == "counter" || declared != "gauge" && counts:
		return KindCounter
	}
	return KindGauge
}

// isCount is false for NaN, and for what would overflow in a sum.
func isCount(value float64) bool { return value >= 0 && value < 1e300 }
