package summary

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/internal/layout"
	"github.com/plimsoll/plimsoll/reports/internal/metricid"
)

// Figure is a metric, or the percentiles of one distribution, in a line.
type Figure struct{ Name, Value string }

// family is a metric under all its labels and percentiles.
type family struct {
	name    string
	metrics []reports.Metric
	// priority is lower for what matters more.
	priority int
}

// MainFigures picks the figures that say most about a result: those that broke a rule, those
// that the user set a rule on, the method's first, those that it judges, distributions, then the rest.
// Of a metric with many labels it shows the worst.
func MainFigures(result reports.Result, limit int) []Figure {
	var figures []Figure
	for _, f := range ranked(result) {
		if len(figures) == limit || f.priority >= informing && len(figures) >= 3 {
			break
		}
		figures = append(figures, f.figure(result.Cluster))
	}
	return figures
}

// headline puts a result in one line: the figures that broke a rule or that the user set one on,
// the method's first figure, and then those that can fail a run or a comparison, while there is room.
func headline(result reports.Result) string {
	const room, most = 56, 4
	var parts []string
	for _, f := range ranked(result) {
		figure := f.figure(result.Cluster)
		more := append(parts, figure.Name+" "+figure.Value)
		if len(more) <= most && (f.priority <= expected || f.priority <= gated && len(strings.Join(more, "; ")) <= room) {
			parts = more
		}
	}
	return strings.Join(parts, "; ")
}

// The priorities of a family, from the highest.
const (
	broken = iota
	expected
	judged
	distribution
	gated
	informing
	quiet // zero, with no rule on it
)

// ranked puts what matters most first. The full summary and the headline share it, so that the first lacks nothing of the second.
func ranked(result reports.Result) []family {
	var all []family
	index := map[string]int{}
	distributions, split := map[string]bool{}, map[string]bool{}
	for _, m := range result.Metrics {
		if name, ok := strings.CutSuffix(m.Name, ".p99"); ok {
			distributions[name] = true
		}
		if m.Split != nil {
			split[strings.TrimSuffix(m.Name, ".total")] = true
		}
	}
	for _, m := range result.Metrics {
		name := m.Name
		if IsMinorPhase(result, name) {
			continue
		}
		if split[name] {
			continue // rules on its parts are about sums, so the largest part would mislead
		}
		if dot := strings.LastIndex(name, "."); dot > 0 && distributions[name[:dot]] {
			name = name[:dot]
		}
		if _, ok := index[name]; !ok {
			index[name] = len(all)
			all = append(all, family{name: name, priority: quiet})
		}
		f := &all[index[name]]
		f.metrics = append(f.metrics, m)
		f.priority = min(f.priority, priority(m, name != m.Name, result.Checks))
	}
	if len(all) > 0 {
		all[0].priority = min(all[0].priority, expected)
	}
	slices.SortStableFunc(all, func(a, b family) int { return cmp.Compare(a.priority, b.priority) })
	return all
}

// IsMinorPhase reports whether a metric or distribution is of a [metricid.MinorPhase], with no rule on it.
// Only full lists of metrics and ClusterLoader2's own report files have those.
func IsMinorPhase(result reports.Result, name string) bool {
	phase := metricid.MinorPhase(result.Method, name)
	return phase != "" && !slices.ContainsFunc(result.Checks, func(c reports.Check) bool { return strings.Contains(c.Metric, phase) })
}

func priority(m reports.Metric, percentile bool, checks []reports.Check) int {
	gates := m.Better == reports.Lower || m.Better == reports.Higher
	p := informing
	switch {
	case m.Value == 0:
		p = quiet
	case gates && percentile:
		p = distribution
	case gates:
		p = gated
	}
	for _, c := range checks {
		switch {
		case c.Metric != m.Name && (m.Split == nil || c.Metric+".total" != m.Name):
		case c.Verdict != reports.Pass:
			return broken
		case !c.Default:
			p = min(p, expected)
		default:
			p = min(p, judged)
		}
	}
	return p
}

func labelsOf(m reports.Metric) string { return strings.TrimPrefix(m.ID(), m.Name) }

// worst returns the family's worst metric, and all its sets of labels.
func (f family) worst() (worst reports.Metric, labelSets map[string]bool) {
	worst, labelSets = f.metrics[0], map[string]bool{}
	for _, m := range f.metrics {
		labelSets[labelsOf(m)] = true
		isWorse := m.Value > worst.Value
		if m.Better == reports.Higher {
			isWorse = m.Value < worst.Value
		}
		if isWorse {
			worst = m
		}
	}
	return worst, labelSets
}

// figure shows the family's total or, if it has none, its worst part.
func (f family) figure(cluster string) Figure {
	worst, labelSets := f.worst()
	if labelSets[""] {
		return Figure{Name: f.name, Value: f.valuesWith("")}
	}
	labels := labelsOf(worst)
	value := f.valuesWith(labels)
	onlyOwnCluster := len(labelSets) == 1 && len(worst.Labels) == 1 && cluster != "" && worst.Labels["cluster"] == cluster
	if !onlyOwnCluster {
		value += " for " + labels
	}
	if len(labelSets) > 1 {
		which := "highest"
		if worst.Better == reports.Higher {
			which = "lowest"
		}
		value += fmt.Sprintf(", the %s of %d", which, len(labelSets))
	}
	return Figure{Name: f.name, Value: value}
}

// valuesWith lists the values of the metrics that have exactly these labels.
func (f family) valuesWith(labels string) string {
	var values []string
	var samples string
	for _, m := range f.metrics {
		if labelsOf(m) == labels {
			values = append(values, strings.TrimSpace(strings.TrimPrefix(m.Name[len(f.name):], ".")+" "+m.Text()))
			if m.Name == f.name+".p99" && m.Samples > 0 {
				samples = " (" + layout.Count(m.Samples, "sample") + ")"
			}
		}
	}
	return strings.Join(values, ", ") + samples
}
