// Package scrape follows a component's own Prometheus metrics over time, through restarts.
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

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

const (
	startTime = "process_start_time_seconds"
	cpuTime   = "process_cpu_seconds_total"
	memory    = "process_resident_memory_bytes"
	maxLine   = 1 << 20
)

// Family asks for a histogram, summed over all labels but a few.
type Family struct {
	Name string
	// By are the labels to keep, in the order of [Key.Labels].
	By []string
}

// Key is one series of a [Family].
type Key struct {
	Family string
	Labels [4]string
}

// Snapshot is one scrape. A figure that the component does not give is 0.
type Snapshot struct {
	// Started is the process's start, in Unix seconds.
	Started, CPUSeconds, MemoryBytes float64
	Histograms                       map[Key]Histogram
}

// Parse reads the text format. Only the wanted lines are parsed: an API server has megabytes of others.
func Parse(text io.Reader, families []Family) (Snapshot, error) {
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
		return Snapshot{}, err
	}
	if kept.Len() == 0 {
		return Snapshot{}, errors.New("the answer has none of the metrics that are needed")
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	parsed, err := parser.TextToMetricFamilies(&kept) // with no TYPE lines, every sample is untyped
	if err != nil {
		return Snapshot{}, err
	}
	single := func(name string) float64 {
		if samples := parsed[name].GetMetric(); len(samples) > 0 && isCount(samples[0].GetUntyped().GetValue()) {
			return samples[0].GetUntyped().GetValue()
		}
		return 0
	}
	s := Snapshot{Started: single(startTime), CPUSeconds: single(cpuTime), MemoryBytes: single(memory), Histograms: map[Key]Histogram{}}
	for _, family := range families {
		for _, sample := range parsed[family.Name+"_bucket"].GetMetric() {
			key, bound := Key{Family: family.Name}, ""
			for _, label := range sample.GetLabel() {
				if at := slices.Index(family.By, label.GetName()); at >= 0 {
					key.Labels[at] = strings.Clone(label.GetValue())
				} else if label.GetName() == model.BucketLabel {
					bound = label.GetValue()
				}
			}
			edge, err := strconv.ParseFloat(bound, 64)
			count := sample.GetUntyped().GetValue()
			if err != nil || math.IsNaN(edge) || !isCount(count) {
				return Snapshot{}, fmt.Errorf("%s has a bucket of %v up to %q", family.Name, count, bound)
			}
			s.Histograms[key] = s.Histograms[key].add(Bucket{edge, count})
		}
	}
	return s, nil
}

func isCount(value float64) bool { return value >= 0 && !math.IsInf(value, 1) }
