package clusterloader2

import (
	"cmp"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/internal/jsonfile"
	"github.com/plimsoll/plimsoll/reports/internal/perfdata"
)

// kind is one sort of summary file, and how it maps to a method's metrics in both directions.
type kind struct {
	method string
	// prefix starts the file's name, and the identifier follows it if named is set.
	prefix string
	named  bool
	write  func(reports.Result) any
	read   func(path string, data []byte) ([]reports.Metric, error)
}

func (k kind) summary(result reports.Result) string {
	if k.named {
		return k.prefix + "_" + result.Identifier
	}
	return cmp.Or(result.SummaryName, k.prefix)
}

func kinds() []kind {
	return []kind{
		startupKind("", ""),
		startupKind("Stateless", "stateless."),
		startupKind("Stateful", "stateful."),
		throughputKind(),
		jobKind(),
		claimKind(),
		serviceKind(),
		responsivenessKind(),
		timerKind(),
		queryKind(),
		availabilityKind(),
	}
}

// kindsOf gives any other method a file in the shape of ClusterLoader2's latency summaries, unless it only waits.
func kindsOf(method string) []kind {
	known := slices.DeleteFunc(kinds(), func(k kind) bool { return k.method != method })
	if len(known) > 0 || strings.HasPrefix(method, "WaitFor") || method == "Sleep" || method == "Exec" {
		return known
	}
	return []kind{plainKind(method)}
}

func plainKind(method string) kind {
	return kind{
		method: method, prefix: method, named: true,
		write: func(result reports.Result) any {
			return perfdata.File{Version: "1.0", Items: perfdata.Items(result.Metrics)}
		},
		read: readItems(perfdata.Item.Metrics),
	}
}

// readItems leaves out an item whose percentiles are all zero, which is how ClusterLoader2 writes "no samples".
func readItems(toMetrics func(perfdata.Item) []reports.Metric) func(string, []byte) ([]reports.Metric, error) {
	return func(path string, data []byte) ([]reports.Metric, error) {
		var file perfdata.File
		if err := jsonfile.Unmarshal(path, data, &file); err != nil {
			return nil, err
		}
		if file.Version == "" && file.Items == nil {
			return nil, notASummary(path)
		}
		var metrics []reports.Metric
		for _, item := range file.Items {
			if p99, ok := item.Data["Perc99"]; !ok || p99 != 0 {
				metrics = append(metrics, toMetrics(item)...)
			}
		}
		return metrics, nil
	}
}

func throughputKind() kind {
	const method = "SchedulingThroughput"
	keys := [][2]string{{"perc50", "throughput.p50"}, {"perc90", "throughput.p90"}, {"perc99", "throughput.p99"}, {"max", "throughput.max"}}
	return kind{
		method: method, prefix: method,
		write: func(result reports.Result) any {
			figures := map[string]float64{}
			for _, pair := range keys {
				if m, ok := result.Metric(pair[1]); ok {
					figures[pair[0]] = m.Value
				}
			}
			return figures
		},
		read: func(path string, data []byte) (metrics []reports.Metric, err error) {
			var figures map[string]float64
			if err := jsonfile.Unmarshal(path, data, &figures); err != nil {
				return nil, err
			}
			for _, pair := range keys {
				if value, ok := figures[pair[0]]; ok {
					metrics = append(metrics, reports.Metric{Name: pair[1], Value: value, Unit: reports.PerSecond, Better: reports.Higher})
				}
			}
			return metrics, nil
		},
	}
}
