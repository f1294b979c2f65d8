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

// sift keeps the wanted lines and their types: an API server has megabytes of others.
func sift(text io.Reader, families []Family) (kept *bytes.Buffer, types map[string]string, err error) {
	// The value says whether a line is a label set that is kept apart.
	wanted := map[string]bool{startTime: false, cpuTime: false, memory: false}
	for _, family := range families {
		wanted[family.Name], wanted[family.Name+"_bucket"] = true, family.By == nil
	}
	kept, types = &bytes.Buffer{}, map[string]string{}
	lines, sets, sound := bufio.NewScanner(text), 0, false
	lines.Buffer(nil, maxLine)
	for lines.Scan() {
		line := lines.Bytes()
		if declaration, ok := bytes.CutPrefix(line, []byte("# TYPE ")); ok {
			if name, kind, _ := bytes.Cut(declaration, []byte(" ")); wanted[string(name)] {
				types[string(name)] = string(bytes.TrimSpace(kind))
			}
			sound = true
			continue
		}
		name := line[:max(bytes.IndexAny(line, "{ \t"), 0)]
		apart, is := wanted[string(name)]
		if !is {
			continue
		}
		if apart && (!bytes.HasSuffix(name, []byte("_bucket")) || bytes.Contains(line, []byte(`le="+Inf"`))) {
			sets++
		}
		if sets > MaxSeries || kept.Len() > maxKept {
			return nil, nil, fmt.Errorf("%s: %w", bytes.TrimSuffix(name, []byte("_bucket")), ErrTooMany)
		}
		kept.Write(line)
		kept.WriteByte('\n')
	}
	if err = lines.Err(); err == nil && kept.Len() == 0 && !sound {
		err = errors.New("the answer has none of the metrics that are needed")
	}
	return kept, types, err
}

// parse reads the wanted families of a page.
func parse(text io.Reader, families []Family) (Page, error) {
	kept, types, err := sift(text, families)
	if err != nil {
		return Page{}, err
	}
	parsed, err := promtext.Decode(kept) // with no TYPE lines, every sample is untyped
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
			kind, samples = kindOf(family.Name, types[family.Name]), parsed[family.Name].GetMetric()
		}
		if kind == KindSummary {
			page.Series[family.Name] = Series{Family: family.Name, Kind: kind}
			continue
		}
		for _, sample := range samples {
			s, bound := Series{Family: family.Name, Kind: kind, Labels: map[string]string{}}, "+Inf"
			for _, label := range sample.GetLabel() {
				if kind == KindHistogram && label.GetName() == model.BucketLabel {
					bound = label.GetValue()
				} else if family.By == nil || slices.Contains(family.By, label.GetName()) {
					s.Labels[label.GetName()] = label.GetValue()
				}
			}
			key, value := s.Key(), sample.GetUntyped().GetValue()
			switch edge, err := strconv.ParseFloat(bound, 64); {
			case kind == KindGauge && !isCount(math.Abs(value)):
				continue // NaN is how a gauge says that it has no value
			case kind == KindGauge:
				s.Value = value
			case err != nil || math.IsNaN(edge) || !isCount(value):
				return Page{}, fmt.Errorf("%s has counted %v in the bucket up to %q", family.Name, value, bound)
			default:
				s.Buckets = page.Series[key].Buckets.add(Bucket{max(min(edge, unbounded), -unbounded), value})
			}
			page.Series[key] = s
		}
	}
	return page, nil
}

// kindOf goes by the name where no type is declared, as for the sum of a summary.
func kindOf(name, declared string) Kind {
	counts := slices.ContainsFunc([]string{"_total", "_sum", "_count"}, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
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
