package cl2

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/census"
	"github.com/plimsoll/plimsoll/measurements/internal/params"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
	"github.com/plimsoll/plimsoll/reports"
)

const (
	prometheusName = "GenericPrometheusQuery"
	queryLabel     = "query"
	noQueries      = "it has no queries"
)

var valueMetric = framework.MetricInfo{Name: "value", Doc: "A query's result, in the given unit, by the label query and by each dimension."}

type prometheusConfig struct {
	MetricName       string            `json:"metricName"       doc:"Names the PerfData file. Required."`
	MetricVersion    string            `json:"metricVersion"    doc:"The PerfData's version. Required."`
	Unit             string            `json:"unit"             doc:"The unit of the values."`
	Dimensions       []string          `json:"dimensions"       doc:"Labels of the results that tell them apart."`
	Queries          []prometheusQuery `json:"queries"          doc:"With none, it is skipped."`
	EnableViolations bool              `json:"enableViolations" doc:"Whether a violation fails."`
	PrometheusClient string            `json:"prometheusClient" doc:"No effect: queries go to the run's Prometheus."`
}

type prometheusQuery struct {
	Name           string   `json:"name"           doc:"Required."`
	Query          string   `json:"query"          doc:"An instant query, in which %v becomes the time since the start. Required."`
	Threshold      *float64 `json:"threshold"      doc:"A value above this is a violation."`
	LowerBound     bool     `json:"lowerBound"     doc:"Makes it a value below the threshold."`
	RequireSamples bool     `json:"requireSamples" doc:"Makes an empty result a violation."`
}

func (c prometheusConfig) Validate() error {
	var problems []error
	if c.MetricName == "" || c.MetricVersion == "" {
		problems = append(problems, errors.New("metricName and metricVersion are required"))
	}
	if slices.Contains(c.Dimensions, queryLabel) {
		problems = append(problems, errors.New("a dimension cannot be called query: rename it with label_replace"))
	}
	for i, q := range c.Queries {
		if q.Name == "" || q.Query == "" {
			problems = append(problems, fmt.Errorf("query %d needs a name and a query", i+1))
		}
	}
	return errors.Join(problems...)
}

// Warnings speaks up for a config that ClusterLoader2 would judge with no flag that asks for Prometheus.
func (c prometheusConfig) Warnings([]reports.Expectation) []string {
	if c.PrometheusClient == "managed" {
		return []string{"prometheusClient has no effect: name the managed Prometheus with --prometheus-url"}
	}
	return nil
}

func (c prometheusConfig) Needs() framework.Needs {
	if len(c.Queries) == 0 {
		return skipping(noQueries)
	}
	var needs framework.Needs
	for _, query := range c.Queries {
		needs.Queries = append(needs.Queries, query.Query)
		if c.EnableViolations && (query.Threshold != nil || query.RequireSamples) {
			needs.HasLimit = true
		}
		for _, read := range outlineOf(query.Query).series {
			if read.fromKubeStateMetrics() && !slices.Contains(needs.KubeStateSeries, read.name) {
				needs.KubeStateSeries = append(needs.KubeStateSeries, read.name)
			}
		}
	}
	return needs
}

// Gates reports whether the config can fail a run.
func (c prometheusConfig) Gates() bool {
	return c.EnableViolations && slices.ContainsFunc(c.Queries, func(q prometheusQuery) bool { return q.Threshold != nil || q.RequireSamples })
}

// PrometheusQueries tells a run's own Prometheus what it must provide.
func (c prometheusConfig) PrometheusQueries() (queries []string) {
	for _, q := range c.Queries {
		queries = append(queries, q.Query)
	}
	return queries
}

// KubeStateSeries names what the queries need of kube-state-metrics.
func (c prometheusConfig) KubeStateSeries() (names []string) {
	for _, q := range c.Queries {
		for _, s := range outlineOf(q.Query).series {
			if s.family() == "kube" && !strings.HasPrefix(s.name, "kube_apiserver_") && !slices.Contains(names, s.name) {
				names = append(names, s.name)
			}
		}
	}
	return names
}

func (c prometheusConfig) Skips() []string {
	if len(c.Queries) == 0 {
		return []string{noQueries}
	}
	return nil
}

func prometheusMethod() framework.Method {
	return fold.Define(framework.Method{
		Name: prometheusName, Summary: "Runs instant queries against the Prometheus of --prometheus or --prometheus-url. It is skipped without one.",
		PassRule: "Every query was answered, and with enableViolations none gave a violation. It is skipped if a threshold has nothing to judge, or all queries are empty and may be.",
		Metrics:  []framework.MetricInfo{valueMetric}, NeedsStart: true, StartsAnew: true,
	}, blank[prometheus])
}

type prometheus struct {
	params.Adjuster[prometheusConfig]
	sources *fold.Sources
	started time.Time
}

func (m *prometheus) Attach(sources *fold.Sources, _ prometheusConfig) error {
	*m = prometheus{sources: sources, started: sources.Now()}
	fold.Poll(sources, firstScrape(sources.Env()), func(r fold.Reading[baseline]) { m.started = cmp.Or(r.Value.At, m.started) })
	return nil
}

func (*prometheus) Write(sheet *fold.Sheet, config prometheusConfig) {
	sheet.Summary(prometheusName+" "+config.MetricName, config.MetricVersion)
}

func (m *prometheus) Wait(config prometheusConfig) fold.Wait {
	var got answers
	fold.Poll(m.sources, queries(m.sources.Env(), m.started, config.Queries), func(r fold.Reading[answers]) { got = r.Value })
	return fold.Wait{Write: func(sheet *fold.Sheet) { judgeAnswers(sheet, config, got) }}
}

func judgeAnswers(sheet *fold.Sheet, config prometheusConfig, got answers) {
	switch {
	case len(config.Queries) == 0:
		sheet.Decide("", reports.Skipped, noQueries)
		return
	case got.NoServer:
		sheet.Decide("", reports.Skipped, "the run has no Prometheus: give --prometheus or --prometheus-url")
		return
	}
	var breaches []string
	var lacks shortfalls
	known, unjudged := map[string]bool{}, false
	for i, a := range got.Each {
		q := config.Queries[i]
		if a.Failure != "" {
			sheet.Doubt(fmt.Sprintf("query %q: %s", q.Name, a.Failure))
			continue
		}
		for _, warning := range a.Warnings {
			sheet.Doubt(fmt.Sprintf("query %q may have a partial answer, as Prometheus warns: %s", q.Name, warning))
		}
		for _, note := range a.Notes {
			sheet.Notef("query %q: %s", q.Name, note)
		}
		// NaN is what a quantile of nothing gives.
		samples := slices.DeleteFunc(slices.Clone(a.Samples), func(s *model.Sample) bool { return math.IsNaN(float64(s.Value)) })
		lack := ""
		switch {
		case len(a.Missing) > 0:
			samples, lack = nil, fmt.Sprintf("has no sample to go by: it needs %s, which nothing provides", selection.FirstFew(a.Missing))
			if a.Unscraped != "" {
				lack += ", and " + a.Unscraped
			}
		case len(samples) == 0:
			lack = "has no sample"
		case a.Unscraped != "":
			lack = "has only a part of its series, as " + a.Unscraped
		}
		breaches = append(breaches, addSamples(sheet, config, q, samples, a.Unscraped != "", known)...)
		switch gate := config.EnableViolations && q.Threshold != nil; {
		case lack == "":
		case len(samples) == 0 && q.RequireSamples && config.EnableViolations:
			lacks.add(q.Name, reports.Fail, lack)
		case len(samples) == 0 && q.RequireSamples:
			lacks.add(q.Name, reports.Inconclusive, lack)
		case gate || len(a.Missing) > 0 || a.Unscraped != "":
			unjudged = unjudged || gate
			lacks.add(q.Name, reports.Skipped, lack)
		default:
			sheet.Notef("query %q %s", q.Name, lack)
		}
	}
	lacks.decide(sheet)
	if len(breaches) > 0 && config.EnableViolations || !unjudged && len(known)+len(breaches) > 0 {
		census.Forbid(sheet, valueMetric.Name, selection.FirstFew(breaches), config.EnableViolations)
	} else if len(got.Each) > 0 && len(lacks) == 0 {
		sheet.Decide("", reports.Skipped, "no query had a sample, and none requires one")
	}
}

// shortfalls gives each reason once, as most queries of a measurement read the same series.
type shortfalls []shortfall

type shortfall struct {
	verdict reports.Verdict
	reason  string
	queries []string
}

func (all *shortfalls) add(query string, verdict reports.Verdict, reason string) {
	at := slices.IndexFunc(*all, func(s shortfall) bool { return s.verdict == verdict && s.reason == reason })
	if at < 0 {
		at, *all = len(*all), append(*all, shortfall{verdict: verdict, reason: reason})
	}
	(*all)[at].queries = append((*all)[at].queries, strconv.Quote(query))
}

// decide names no metric, so that no expectation on the other queries' values can replace a verdict.
func (all *shortfalls) decide(sheet *fold.Sheet) {
	for _, s := range *all {
		subject := "query"
		if len(s.queries) > 1 {
			subject = "each of the queries"
		}
		sheet.Decide("", s.verdict, fmt.Sprintf("%s %s %s", subject, strings.Join(s.queries, ", "), s.reason))
	}
}

// addSamples returns the query's violations. known holds the IDs of the metrics so far.
func addSamples(sheet *fold.Sheet, config prometheusConfig, q prometheusQuery, samples model.Vector, partial bool, known map[string]bool) (breaches []string) {
	var metrics []reports.Metric
	at := map[string]int{}
	for _, sample := range samples {
		metric := valueMetric.Of(float64(sample.Value), 1)
		metric.Unit, metric.Labels = reports.Unit(cmp.Or(config.Unit, string(reports.Count))), map[string]string{queryLabel: q.Name}
		for _, dimension := range config.Dimensions {
			metric.Labels[dimension] = string(sample.Metric[model.LabelName(dimension)])
		}
		if q.Threshold != nil {
			beyond, side := metric.Value > *q.Threshold, "above"
			if metric.Better = reports.Lower; q.LowerBound {
				// What was not scraped may make up the difference.
				beyond, side, metric.Better = metric.Value < *q.Threshold && !partial, "below", reports.Higher
			}
			if beyond {
				breaches = append(breaches, fmt.Sprintf("%s is %v, %s %v", metric.ID(), metric.Value, side, *q.Threshold))
			}
		}
		if known[metric.ID()] {
			breaches = append(breaches, metric.ID()+" has several samples: add a dimension")
		}
		switch first, own := at[metric.ID()]; {
		case math.IsInf(metric.Value, 0):
			sheet.Decide("", reports.Skipped, fmt.Sprintf("%s is %v", metric.ID(), metric.Value))
		case own: // an expectation must hold for each of them
			low, high := metrics[first].Bounds()
			metrics[first] = metrics[first].Between(min(low, metric.Value), max(high, metric.Value))
		case !known[metric.ID()]:
			if known[metric.ID()], at[metric.ID()] = true, len(metrics); partial {
				metric = metric.Between(min(metric.Value, 0), math.Inf(1))
			}
			metrics = append(metrics, metric)
		}
	}
	sheet.Given(metrics...)
	return breaches
}
