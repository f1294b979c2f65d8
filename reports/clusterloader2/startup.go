package clusterloader2

import (
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/internal/perfdata"
)

// startupLabels pairs ClusterLoader2's labels with the distributions of PodStartupLatency.
// Its schedule_to_watch always equals schedule_to_run, and its run_to_watch is always zero.
var startupLabels = [][2]string{
	{"pod_startup", "startup"},
	{"create_to_schedule", "schedule"},
	{"create_to_run", "create_to_run"},
	{"schedule_to_run", "schedule_to_run"},
}

func startupKind(class, metricPrefix string) kind {
	const method = "PodStartupLatency"
	return kind{
		method: method, prefix: class + method, named: true,
		write: func(result reports.Result) any {
			prefix := metricPrefix
			// Until there is a stateful pod, the figures of all pods are those of the stateless.
			if class == "Stateless" && !hasStateful(result.Metrics) {
				prefix = ""
			}
			return perfdata.File{Version: "1.0", Items: startupItems(result.Metrics, prefix)}
		},
		read: readItems(func(item perfdata.Item) []reports.Metric {
			i := slices.IndexFunc(startupLabels, func(pair [2]string) bool { return pair[0] == item.Labels[perfdata.MetricLabel] })
			if i < 0 {
				return nil
			}
			item.Labels = map[string]string{perfdata.MetricLabel: metricPrefix + startupLabels[i][1]}
			return item.Metrics()
		}),
	}
}

func hasStateful(metrics []reports.Metric) bool {
	return slices.ContainsFunc(metrics, func(m reports.Metric) bool { return strings.HasPrefix(m.Name, "stateful.") })
}

func startupItems(metrics []reports.Metric, prefix string) []perfdata.Item {
	items := []perfdata.Item{}
	add := func(label string, data map[string]float64) {
		items = append(items, perfdata.Item{Data: data, Unit: "ms", Labels: map[string]string{perfdata.MetricLabel: label}})
	}
	for _, item := range perfdata.Items(metrics) {
		for _, pair := range startupLabels {
			if item.Labels[perfdata.MetricLabel] != prefix+pair[1] {
				continue
			}
			add(pair[0], item.Data)
			if pair[0] == "schedule_to_run" {
				add("schedule_to_watch", item.Data)
				add("run_to_watch", map[string]float64{"Perc50": 0, "Perc90": 0, "Perc99": 0})
			}
		}
	}
	return items
}
