package cl2

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/params"
)

const (
	prometheusName = "GenericPrometheusQuery"
	queryLabel     = "query"
	noQueries      = "it has no queries"
)

var valueMetric = framework.MetricInfo{
	Name: "value",
	Doc:  "A query's result, in the given unit, by the label query and by each dimension.",
}

type prometheusConfig struct {
	MetricName       string            `json:"metricName"       doc:"Names the PerfData file. Required."`
	MetricVersion    string            `json:"metricVersion"    doc:"The PerfData's version. Required."`
	Unit             string            `json:"unit"             doc:"The unit of the values."`
	Dimensions       []string          `json:"dimensions"       doc:"Labels of the results that tell them apart."`
	Queries          []prometheusQuery `json:"queries" limit:"true" doc:"With none, it is skipped."`
	EnableViolations bool              `json:"enableViolations" limit:"switch" doc:"Whether a violation fails."`
	PrometheusClient string            `json:"prometheusClient" doc:"Queries always go to the run's Prometheus. With managed, a run that has none cannot skip a limit."`
}

type prometheusQuery struct {
	Name           string   `json:"name"           doc:"Required."`
	Query          string   `json:"query"          doc:"An instant query, in which %v becomes the time since the start. Required."`
	Threshold      *float64 `json:"threshold"      limit:"true" doc:"A value above this is a violation."`
	LowerBound     bool     `json:"lowerBound"     limit:"switch" doc:"Makes a value below the threshold the violation, not a value above it."`
	RequireSamples bool     `json:"requireSamples" limit:"switch" doc:"Makes an empty result a violation."`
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
	needs.LimitsOff = !needs.HasLimit
	return needs
}

func prometheusMethod() framework.Method {
	return fold.Define(framework.Method{
		Name: prometheusName,
		Summary: "Runs instant queries against the Prometheus of --prometheus or --prometheus-url. It is skipped without " +
			"one.",
		PassRule: "Every query was answered, and with enableViolations no query gave a violation. The result is skipped if " +
			"a threshold has no value to judge, or if every query is empty and none requires samples.",
		Metrics: []framework.MetricInfo{valueMetric}, NeedsStart: true, StartsAnew: true,
		OnlyWithPrometheus: true,
	}, blank[prometheus])
}

type prometheus struct {
	params.Adjuster[prometheusConfig]
	sources *fold.Sources
	started time.Time
}

func (m *prometheus) Attach(sources *fold.Sources, _ prometheusConfig) error {
	*m = prometheus{sources: sources, started: sources.Now()}
	fold.Poll(sources, firstScrape(sources.Env()), func(r fold.Reading[baseline]) {
		m.started = cmp.Or(r.Value.At, m.started)
	})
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
