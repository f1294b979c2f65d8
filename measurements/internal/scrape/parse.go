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
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/plimsoll/plimsoll/reports"
)

const (
	startTime = "process_start_time_seconds"
	cpuTime   = "process_cpu_seconds_total"
	memory    = "process_resident_memory_bytes"
	maxLine   = 1 << 20
)

// Family asks for a histogram, summed over all labels but those in By.
type Family struct {
	Name string
	By   []string
}

// Series is one label set of a [Family].
type Series struct {
	Family  string
	Labels  map[string]string
	Buckets Histogram
}

func (s Series) key() string { return reports.Metric{Name: s.Family, Labels: s.Labels}.ID() }

// Page is one answer of one process. A figure that it does not give is 0.
type Page struct {
	Target string
	At     time.Time
	// Started is the process's start, in Unix seconds.
	Started, CPUSeconds, MemoryBytes float64
	Series                           map[string]Series
}

// sameProcess allows for a start time that is derived from the machine's boot time, and so drifts by whole seconds.
func (p Page) sameProcess(other Page) bool {
	drift := math.Abs(p.Started - other.Started)
	return p.Target == other.Target && drift < 1.5 && math.Abs(drift-math.Round(drift)) < 0.005
}

// parse reads the text format. Only the wanted lines are parsed: an API server has megabytes of others.
func parse(text io.Reader, families []Family) (Page, error) {
	wanted := map[string]bool{startTime: true, cpuTime: true, memory: true}
	for _, family := range families {
		wanted[family.Name+"_bucket"] = true
	}
	var kept bytes.Buffer
	lines := bufio.NewScanner(text)
	lines.Buffer(nil, maxLine)
	for lines.Scan() {
		line := lines.Bytes()
		if end := bytes.IndexAny(line, "{ "); end > 0 && wanted[string(line[:end])] {
			kept.Write(line)
			kept.WriteByte('\n')
		}
	}
	if err := lines.Err(); err != nil {
		return Page{}, err
	}
	if kept.Len() == 0 {
		return Page{}, errors.New("the answer has none of the metrics that are needed")
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	parsed, err := parser.TextToMetricFamilies(&kept) // with no TYPE lines, every sample is untyped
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
		for _, sample := range parsed[family.Name+"_bucket"].GetMetric() {
			s, bound := Series{Family: family.Name, Labels: map[string]string{}}, ""
			for _, label := range sample.GetLabel() {
				if slices.Contains(family.By, label.GetName()) {
					s.Labels[label.GetName()] = label.GetValue()
				} else if label.GetName() == model.BucketLabel {
					bound = label.GetValue()
				}
			}
			edge, err := strconv.ParseFloat(bound, 64)
			count := sample.GetUntyped().GetValue()
			if err != nil || math.IsNaN(edge) || !isCount(count) {
				return Page{}, fmt.Errorf("%s has a bucket of %v up to %q", family.Name, count, bound)
			}
			key := s.key()
			s.Buckets = page.Series[key].Buckets.add(Bucket{max(min(edge, unbounded), -unbounded), count})
			page.Series[key] = s
		}
	}
	return page, nil
}

func isCount(value float64) bool { return value >= 0 && !math.IsInf(value, 1) }
