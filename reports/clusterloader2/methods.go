package clusterloader2

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/internal/jsonfile"
	"github.com/plimsoll/plimsoll/reports/internal/perfdata"
)

const (
	responsivenessMethod = "APIResponsivenessPrometheus"
	queryMethod          = "GenericPrometheusQuery"
)

// latencyItems are the distributions among metrics. ClusterLoader2's files have no maximum and no counts.
func latencyItems(metrics []reports.Metric) []perfdata.Item {
	return slices.DeleteFunc(perfdata.Items(metrics), func(item perfdata.Item) bool {
		_, ok := item.Data["Perc99"]
		return !ok
	})
}

func jobKind() kind {
	k := plainKind("JobLifecycleLatency")
	k.write = func(result reports.Result) any {
		return perfdata.File{Version: "1.0", Items: latencyItems(result.Metrics)}
	}
	return k
}

// claimKind has an item for the pods that ClusterLoader2 had to fetch one by one. Plimsoll fetches none.
func claimKind() kind {
	const podGets = "PodGetCalls"
	k := plainKind("ResourceClaimAllocationLatency")
	k.write = func(result reports.Result) any {
		gets := perfdata.Item{Data: map[string]float64{"Count": 0}, Unit: "count", Labels: map[string]string{perfdata.MetricLabel: podGets}}
		return perfdata.File{Version: "1.0", Items: append(latencyItems(result.Metrics), gets)}
	}
	k.read = readItems(func(item perfdata.Item) []reports.Metric {
		if item.Labels[perfdata.MetricLabel] == podGets {
			return nil
		}
		return item.Metrics()
	})
	return k
}

// serviceKind moves the label "type" into the metric's name, as in create_to_available_clusterip.
func serviceKind() kind {
	k := plainKind("ServiceCreationLatency")
	k.write = func(result reports.Result) any {
		items := latencyItems(result.Metrics)
		for i, item := range items {
			name := item.Labels[perfdata.MetricLabel] + "_" + cmp.Or(item.Labels["type"], "loadbalancer")
			items[i].Labels = map[string]string{perfdata.MetricLabel: name}
		}
		return perfdata.File{Version: "1.0", Items: items}
	}
	k.read = readItems(func(item perfdata.Item) []reports.Metric {
		name := item.Labels[perfdata.MetricLabel]
		if serviceType, ok := strings.CutPrefix(name, "create_to_available_"); ok {
			item.Labels = map[string]string{perfdata.MetricLabel: "create_to_available", "type": serviceType}
		} else if name == "create_to_assigned_loadbalancer" {
			item.Labels = map[string]string{perfdata.MetricLabel: "create_to_assigned"}
		} else {
			return nil
		}
		return item.Metrics()
	})
	return k
}

func responsivenessKind() kind {
	call := [][2]string{{"Verb", "verb"}, {"Resource", "resource"}, {"Subresource", "subresource"}, {"Scope", "scope"}}
	counts := [][2]string{{"Count", "calls"}, {"SlowCount", "slow_calls"}}
	return kind{
		method: responsivenessMethod, prefix: responsivenessMethod,
		write: func(result reports.Result) any {
			values := map[string]float64{}
			for _, m := range result.Metrics {
				values[m.ID()] = m.Value
			}
			items := latencyItems(result.Metrics)
			for i, item := range items {
				delete(item.Labels, perfdata.MetricLabel)
				labels := map[string]string{}
				for _, pair := range call {
					labels[pair[0]] = item.Labels[pair[1]]
				}
				for _, pair := range counts {
					labels[pair[0]] = strconv.FormatFloat(values[reports.Metric{Name: pair[1], Labels: item.Labels}.ID()], 'f', 0, 64)
				}
				items[i].Labels = labels
			}
			return perfdata.File{Version: "v1", Items: items}
		},
		read: readItems(func(item perfdata.Item) []reports.Metric {
			labels := map[string]string{}
			for _, pair := range call {
				labels[pair[1]] = item.Labels[pair[0]]
			}
			metrics := perfdata.Item{Data: item.Data, Unit: item.Unit, Labels: labels}.Metrics()
			for i, better := range []reports.Direction{reports.Neutral, reports.Lower} {
				if n, err := strconv.Atoi(item.Labels[counts[i][0]]); err == nil {
					metrics = append(metrics, reports.Metric{Name: counts[i][1], Value: float64(n), Unit: reports.Count, Better: better, Labels: labels})
				}
			}
			return metrics
		}),
	}
}

// spread gives each value of one label a key of an item's data. Metrics that agree on their other labels share an item.
func spread(metrics []reports.Metric, label string) []perfdata.Item {
	items := []perfdata.Item{}
	index := map[string]int{}
	for _, m := range metrics {
		key := m.Labels[label]
		m.Labels = maps.Clone(m.Labels)
		delete(m.Labels, label)
		if _, ok := index[m.ID()]; !ok {
			index[m.ID()] = len(items)
			items = append(items, perfdata.Item{Data: map[string]float64{}, Unit: string(m.Unit), Labels: m.Labels})
		}
		items[index[m.ID()]].Data[key] = m.Value
	}
	return items
}

// unspread undoes spread. The name, unit and direction come from like.
func unspread(item perfdata.Item, like reports.Metric, label string) (metrics []reports.Metric) {
	for _, key := range slices.Sorted(maps.Keys(item.Data)) {
		like.Value, like.Labels = item.Data[key], map[string]string{}
		maps.Copy(like.Labels, item.Labels)
		like.Labels[label] = key
		metrics = append(metrics, like)
	}
	return metrics
}

func timerKind() kind {
	return kind{
		method: "Timer", prefix: "Timer",
		write: func(result reports.Result) any {
			items := spread(result.Metrics, "label")
			for i := range items {
				items[i].Unit, items[i].Labels = "s", map[string]string{"test": "phases"}
			}
			return perfdata.File{Version: "v1", Items: items}
		},
		read: readItems(func(item perfdata.Item) []reports.Metric {
			item.Labels = nil
			return unspread(item, reports.Metric{Name: "elapsed", Unit: reports.Seconds, Better: reports.Lower}, "label")
		}),
	}
}

func queryKind() kind {
	return kind{
		method: queryMethod, prefix: queryMethod,
		write: func(result reports.Result) any {
			return perfdata.File{Version: cmp.Or(result.SummaryVersion, "v1"), Items: spread(result.Metrics, "query")}
		},
		read: readItems(func(item perfdata.Item) []reports.Metric {
			return unspread(item, reports.Metric{Name: "value", Unit: reports.Unit(item.Unit)}, "query")
		}),
	}
}

type availabilitySummary struct {
	Cluster struct {
		Percentage *float64 `json:"availabilityPercentage"`
		Longest    string   `json:"longestUnavailablePeriod"`
	} `json:"clusterMetrics"`
	Hosts []struct{} `json:"hostMetrics"`
}

func availabilityKind() kind {
	const method = "APIAvailability"
	return kind{
		method: method, prefix: method,
		write: func(result reports.Result) any {
			summary := availabilitySummary{Hosts: []struct{}{}}
			if m, ok := result.Metric("availability"); ok {
				percentage := 100 * m.Value
				summary.Cluster.Percentage = &percentage
			}
			if m, ok := result.Metric("outage.max"); ok {
				summary.Cluster.Longest = time.Duration(m.Value * float64(time.Second)).String()
			}
			return summary
		},
		read: func(path string, data []byte) (metrics []reports.Metric, err error) {
			var summary availabilitySummary
			if err := jsonfile.Unmarshal(path, data, &summary); err != nil {
				return nil, err
			}
			if p := summary.Cluster.Percentage; p != nil {
				metrics = append(metrics, reports.Metric{Name: "availability", Value: *p / 100, Unit: reports.Ratio, Better: reports.Higher})
			}
			if longest, err := time.ParseDuration(summary.Cluster.Longest); err == nil {
				metrics = append(metrics, reports.Metric{Name: "outage.max", Value: longest.Seconds(), Unit: reports.Seconds, Better: reports.Lower})
			}
			return metrics, nil
		},
	}
}
