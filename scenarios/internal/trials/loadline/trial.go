package loadline

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/reports"
)

const (
	// achievedMetric is RequestLatency's. It has a range where the load generator held the load back.
	achievedMetric = "rate.achieved"
	leastAchieved  = 0.95
	mostPlotted    = 40
)

// TrialOf judges a run as evidence about the load that it was to make.
func TrialOf(value int, dir string, report *reports.Report) reports.Trial {
	t := reports.Trial{Value: value, Dir: dir, Verdict: report.Verdict, Reason: report.Reason, Seconds: report.Run.Seconds}
	for _, f := range plotted(report) {
		m := f.metric
		m.Labels = map[string]string{"measurement": f.measurement}
		maps.Copy(m.Labels, f.metric.Labels)
		t.Metrics = append(t.Metrics, m)
		for _, limit := range f.result.LimitsOn(f.metric) {
			limit.Metric = m.ID()
			t.Limits = append(t.Limits, limit)
		}
	}
	if why := loadNotMade(report); why != "" {
		t.Verdict, t.Reason = reports.Inconclusive, why
	}
	saturated := slices.IndexFunc(report.Measurements, func(r reports.Result) bool { return r.Saturation != nil })
	if saturated >= 0 {
		t.Reason += "; " + report.Measurements[saturated].Saturation.String()
	}
	return t
}

// loadNotMade says why neither a pass nor a failure would be about the load that was asked for.
func loadNotMade(report *reports.Report) string {
	explained := false
	for _, result := range report.Measurements {
		m, ok := result.Metric(achievedMetric)
		low, high := m.Bounds()
		if ok && low < leastAchieved && high >= leastAchieved {
			return fmt.Sprintf("the load generator could not keep up, and reached %s of the rate", reports.Ratio.Format(low))
		}
		explained = explained || ok && high < leastAchieved
	}
	// A missed rate that the metric does not show may be the server's fault, so a failure stands.
	for _, step := range report.Steps {
		if !explained && report.Verdict == reports.Pass && slices.ContainsFunc(step.Rates, reports.Rate.Missed) {
			return fmt.Sprintf("step %q missed its rate, so it passed under less load: "+
				"measure RequestLatency to learn whose fault that is", step.Name)
		}
	}
	return ""
}

// figure is a metric with the result that has it, and the name of that result's measurement.
type figure struct {
	metric      reports.Metric
	result      *reports.Result
	measurement string
}

// plotted picks, from each measurement's last gather, the figures that rules are about, and then medians and tails.
func plotted(report *reports.Report) []figure {
	var ruled, others []figure
	seen := map[string]bool{}
	for _, result := range slices.Backward(report.Measurements) {
		name := cmp.Or(result.Identifier, result.Method)
		if len(report.Run.Clusters) > 1 {
			name += " on " + result.Cluster
		}
		if seen[name] {
			continue
		}
		seen[name] = true
		for _, m := range slices.Backward(result.Metrics) {
			f := figure{m, &result, name}
			if hasNotableRule(result, m) {
				ruled = append(ruled, f)
			} else if strings.HasSuffix(m.Name, ".p50") || strings.HasSuffix(m.Name, ".p99") {
				others = append(others, f)
			}
		}
	}
	all := append(others, ruled...)
	slices.Reverse(all)
	return all[:min(len(all), mostPlotted)]
}

// hasNotableRule ignores a default rule that passed on an exact count, as such a count is the same in every trial that passes.
func hasNotableRule(result reports.Result, m reports.Metric) bool {
	return slices.ContainsFunc(result.Checks, func(check reports.Check) bool {
		metric, _, _ := strings.Cut(check.Metric, "{")
		return metric == m.Name && (!check.Default || check.Verdict != reports.Pass || !m.Exact)
	})
}
