package cl2

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/common/model"

	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/census"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
	"github.com/plimsoll/plimsoll/reports"
)

func judgeAnswers(sheet *fold.Sheet, config prometheusConfig, got answers) {
	switch {
	case len(config.Queries) == 0:
		sheet.Decide("", reports.Skipped, noQueries)
	case got.NoServer && config.PrometheusClient == "managed" && config.Needs().HasLimit:
		// ClusterLoader2 queries a managed Prometheus whatever its flags say, so it would not have skipped this.
		sheet.Doubt("prometheusClient is managed: name the managed Prometheus with --prometheus-url")
	case got.NoServer:
		sheet.Decide("", reports.Skipped, "the run has no Prometheus: give --prometheus or --prometheus-url")
	case len(got.Each) > 0:
		writer := answerWriter{sheet: sheet, config: config, written: map[string]bool{}}
		for i, a := range got.Each {
			writer.add(config.Queries[i], a)
		}
		writer.decide()
	}
}

// answerWriter puts the answers of one gather on a sheet.
type answerWriter struct {
	sheet  *fold.Sheet
	config prometheusConfig
	// written has the IDs of the metrics so far.
	written    map[string]bool
	violations []string
	incomplete []incompleteQueries
	// thresholdSkipped is set if an enforced threshold had no whole answer to judge.
	thresholdSkipped bool
}

// incompleteQueries are queries that lack samples for the same reason. Most queries of
// a measurement read the same series, so the reason is given once for all of them.
type incompleteQueries struct {
	verdict reports.Verdict
	reason  string
	names   []string
	// hasLimit says that one of them has an enforced threshold, which is skipped.
	hasLimit bool
}

func (w *answerWriter) add(q prometheusQuery, a answer) {
	if a.Failure != "" {
		w.sheet.Doubt(fmt.Sprintf("query %q: %s", q.Name, a.Failure))
		return
	}
	for _, warning := range a.Warnings {
		w.sheet.Doubt(fmt.Sprintf("query %q may have a partial answer, as Prometheus warns: %s", q.Name, warning))
	}
	for _, note := range a.Notes {
		w.sheet.Notef("query %q: %s", q.Name, note)
	}
	samples, lack := a.usableSamples()
	w.addSamples(q, samples, a.Unscraped != "")
	if lack == "" {
		return
	}

	mustHaveSamples := len(samples) == 0 && q.RequireSamples
	enforced := w.config.EnableViolations && q.Threshold != nil
	switch {
	case mustHaveSamples && w.config.EnableViolations:
		w.addIncomplete(q.Name, reports.Fail, lack)
	case mustHaveSamples:
		w.addIncomplete(q.Name, reports.Inconclusive, lack)
	case enforced:
		w.thresholdSkipped = true
		w.addIncomplete(q.Name, reports.Skipped, lack).hasLimit = true
	case len(a.Missing) > 0 || a.Unscraped != "":
		w.addIncomplete(q.Name, reports.Skipped, lack)
	default:
		w.sheet.Notef("query %q %s", q.Name, lack)
	}
}

// usableSamples returns the samples that can be judged. lack says what the answer is short of, if anything.
func (a answer) usableSamples() (samples model.Vector, lack string) {
	if len(a.Missing) > 0 {
		lack = fmt.Sprintf("has no sample to go by: it needs %s, which nothing provides", selection.FirstFew(a.Missing))
		if a.Unscraped != "" {
			lack += ", and " + a.Unscraped
		}
		return nil, lack
	}
	samples = withoutNaN(a.Samples)
	switch {
	case len(samples) == 0:
		lack = "has no sample"
	case a.Unscraped != "":
		lack = "has only a part of its series, as " + a.Unscraped
	}
	return samples, lack
}

// withoutNaN leaves out what a quantile of nothing gives.
func withoutNaN(samples model.Vector) model.Vector {
	return slices.DeleteFunc(slices.Clone(samples), func(s *model.Sample) bool { return math.IsNaN(float64(s.Value)) })
}

// addIncomplete returns the group that the query has joined.
func (w *answerWriter) addIncomplete(query string, verdict reports.Verdict, reason string) *incompleteQueries {
	at := slices.IndexFunc(w.incomplete, func(g incompleteQueries) bool { return g.verdict == verdict && g.reason == reason })
	if at < 0 {
		at = len(w.incomplete)
		w.incomplete = append(w.incomplete, incompleteQueries{verdict: verdict, reason: reason})
	}
	group := &w.incomplete[at]
	group.names = append(group.names, strconv.Quote(query))
	return group
}

// addSamples writes a query's metrics. partial says that some of its series were not scraped.
func (w *answerWriter) addSamples(q prometheusQuery, samples model.Vector, partial bool) {
	var metrics []reports.Metric
	indexOf := map[string]int{}
	for _, sample := range samples {
		metric := w.config.metricOf(q, sample)
		id := metric.ID()
		w.checkThreshold(q, metric, partial)
		if w.written[id] {
			w.violations = append(w.violations, id+" has several samples: add a dimension")
		}
		first, repeatedInQuery := indexOf[id]
		switch {
		case math.IsInf(metric.Value, 0):
			w.sheet.Decide("", reports.Skipped, fmt.Sprintf("%s is %v", id, metric.Value))
		case repeatedInQuery:
			// The metric's range covers all of the samples, so that an expectation must hold for each.
			low, high := metrics[first].Bounds()
			metrics[first] = metrics[first].Between(min(low, metric.Value), max(high, metric.Value))
		case !w.written[id]:
			w.written[id] = true
			indexOf[id] = len(metrics)
			if partial {
				metric = metric.Between(min(metric.Value, 0), math.Inf(1))
			}
			metrics = append(metrics, metric)
		}
	}
	w.sheet.Given(metrics...)
}

func (c prometheusConfig) metricOf(q prometheusQuery, sample *model.Sample) reports.Metric {
	metric := valueMetric.Of(float64(sample.Value), 1)
	metric.Unit = cmp.Or(reports.Unit(c.Unit), reports.Count)
	metric.Labels = map[string]string{queryLabel: q.Name}
	for _, dimension := range c.Dimensions {
		metric.Labels[dimension] = string(sample.Metric[model.LabelName(dimension)])
	}
	switch {
	case q.Threshold == nil:
	case q.LowerBound:
		metric.Better = reports.Higher
	default:
		metric.Better = reports.Lower
	}
	return metric
}

func (w *answerWriter) checkThreshold(q prometheusQuery, metric reports.Metric, partial bool) {
	var side string
	switch {
	case q.Threshold == nil:
		return
	case !q.LowerBound && metric.Value > *q.Threshold:
		side = "above"
	case q.LowerBound && metric.Value < *q.Threshold && !partial: // what was not scraped may make up the difference
		side = "below"
	default:
		return
	}
	w.violations = append(w.violations, fmt.Sprintf("%s is %v, %s %v", metric.ID(), metric.Value, side, *q.Threshold))
}

func (w *answerWriter) decide() {
	for _, group := range w.incomplete {
		subject := "query"
		if len(group.names) > 1 {
			subject = "each of the queries"
		}
		// This does not name the metric value, or an expectation on the other queries' values could replace the verdict.
		part := ""
		if group.hasLimit {
			part = "threshold"
		}
		w.sheet.Decide(part, group.verdict, fmt.Sprintf("%s %s %s", subject, strings.Join(group.names, ", "), group.reason))
	}
	fails := len(w.violations) > 0 && w.config.EnableViolations
	hasValues := len(w.written)+len(w.violations) > 0
	switch {
	case fails || hasValues && !w.thresholdSkipped:
		census.Forbid(w.sheet, valueMetric.Name, selection.FirstFew(w.violations), w.config.EnableViolations)
	case len(w.incomplete) == 0:
		w.sheet.Decide("", reports.Skipped, "no query had a sample, and none requires one")
	}
}
