// Package perfdata is the PerfData format, which ClusterLoader2 writes and perfdash reads.
package perfdata

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/internal/tracks"
)

// File is a whole PerfData document.
type File struct {
	Version string            `json:"version"`
	Items   []Item            `json:"dataItems"`
	Labels  map[string]string `json:"labels,omitempty"`
}

// Item is a set of figures that share a unit and labels, which perfdash draws as one chart.
type Item struct {
	Data   map[string]float64 `json:"data"`
	Unit   string             `json:"unit"`
	Labels map[string]string  `json:"labels,omitempty"`
}

// MetricLabel is the label that names an item's metric.
const MetricLabel = "Metric"

// valueKey holds a figure that is no percentile.
const valueKey = "Value"

var percentiles = map[string]string{".p50": "Perc50", ".p90": "Perc90", ".p99": "Perc99"}

// Items gathers the percentiles of each distribution in one item, and gives every other metric its own.
func Items(metrics []reports.Metric) []Item {
	items := []Item{}
	index := map[string]int{}
	for _, m := range metrics {
		key := valueKey
		if dot := strings.LastIndex(m.Name, "."); dot > 0 && percentiles[m.Name[dot:]] != "" {
			m.Name, key = m.Name[:dot], percentiles[m.Name[dot:]]
		}
		unit, value := string(m.Unit), m.Value
		if m.Unit == reports.Seconds {
			unit, value = "ms", math.Round(value*1e9)/1e6
		}
		if math.IsNaN(value) || math.IsInf(value, 0) {
			continue
		}
		id := m.ID() + " " + unit
		if _, ok := index[id]; !ok {
			index[id] = len(items)
			labels := map[string]string{}
			maps.Copy(labels, m.Labels)
			labels[MetricLabel] = m.Name
			items = append(items, Item{Data: map[string]float64{}, Unit: unit, Labels: labels})
		}
		items[index[id]].Data[key] = value
	}
	return items
}

// Metrics undoes [Items]. PerfData has no direction: times are taken as better lower, and the rest as neutral.
func (item Item) Metrics() []reports.Metric {
	like := reports.Metric{Unit: reports.Unit(item.Unit), Better: reports.Neutral, Labels: maps.Clone(item.Labels)}
	perSecond := map[string]float64{"s": 1, "seconds": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[item.Unit]
	if perSecond != 0 {
		like.Unit, like.Better = reports.Seconds, reports.Lower
	}
	name := item.Labels[MetricLabel]
	delete(like.Labels, MetricLabel)
	var metrics []reports.Metric
	for _, key := range slices.Sorted(maps.Keys(item.Data)) {
		m := like
		m.Value = item.Data[key] / cmp.Or(perSecond, 1)
		switch rank, isPercentile := strings.CutPrefix(key, "Perc"); {
		case isPercentile:
			m.Name = cmp.Or(name, "latency") + ".p" + rank
		case key == valueKey && name != "":
			m.Name = name
		default:
			m.Name = strings.TrimPrefix(name+"."+key, ".")
		}
		metrics = append(metrics, m)
	}
	return metrics
}

// OfRun is the last gather of every measurement, labelled so that items line up across runs.
func OfRun(r *reports.Report) File {
	var metrics []reports.Metric
	for _, t := range tracks.Match([]*reports.Report{r}) {
		if t.Key.Gather > 0 {
			continue
		}
		labels := map[string]string{}
		maps.Copy(labels, t.GeneralLabels)
		labels["Method"], labels["Identifier"] = t.Key.Method, t.Key.Identifier
		if t.Key.Cluster != "" {
			labels["Cluster"] = t.Key.Cluster
		}
		metrics = append(metrics, reports.Metric{Name: t.Name, Value: t.Readings[0].Value, Unit: t.Unit, Labels: labels})
	}
	return File{Version: "1.0", Items: Items(metrics), Labels: map[string]string{"Scenario": r.Run.Scenario}}
}
