package cl2

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/prometheus/common/model"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/census"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
	"github.com/plimsoll/plimsoll/reports"
)

const (
	prometheusName = "GenericPrometheusQuery"
	queryLabel     = "query"
)

var valueMetric = framework.MetricInfo{Name: "value", Doc: "A query's result, in the given unit, by the label query and by each dimension."}

type prometheusConfig struct {
	MetricName       string            `json:"metricName"       doc:"Names the PerfData file. Required."`
	MetricVersion    string            `json:"metricVersion"    doc:"The PerfData's version. Required."`
	Unit             string            `json:"unit"             doc:"The unit of the values."`
	Dimensions       []string          `json:"dimensions"       doc:"Labels of the results that tell them apart."`
	Queries          []prometheusQuery `json:"queries"          doc:"Required."`
	EnableViolations bool              `json:"enableViolations" doc:"Whether a violation fails."`
	PrometheusClient string            `json:"prometheusClient" doc:"No effect: queries go to --prometheus-url."`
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
	if c.MetricName == "" || c.MetricVersion == "" || len(c.Queries) == 0 {
		problems = append(problems, errors.New("metricName, metricVersion and queries are required"))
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

func prometheusMethod() framework.Method {
	return fold.Define(framework.Method{
		Name: prometheusName, Summary: "Runs instant queries against --prometheus-url. It is skipped without one.",
		PassRule: "Every query was answered, and with enableViolations none gave a violation. It is skipped if all are empty and may be.",
		Metrics:  []framework.MetricInfo{valueMetric}, NeedsStart: true,
	}, blank[prometheus])
}

type prometheus struct {
	sources *fold.Sources
	started time.Time
}

func (m *prometheus) Attach(sources *fold.Sources, _ prometheusConfig) error {
	*m = prometheus{sources, sources.Now()}
	return nil
}

func (*prometheus) Adjust(_, next prometheusConfig) (prometheusConfig, error) { return next, nil }

func (*prometheus) Write(sheet *fold.Sheet, config prometheusConfig) {
	sheet.Summary(prometheusName+" "+config.MetricName, config.MetricVersion)
}

func (m *prometheus) Wait(config prometheusConfig) fold.Wait {
	var got answers
	fold.Poll(m.sources, queries(m.sources.Env(), m.started, config.Queries), func(r fold.Reading[answers]) { got = r.Value })
	return fold.Wait{Write: func(sheet *fold.Sheet) { judgeAnswers(sheet, config, got) }}
}

func judgeAnswers(sheet *fold.Sheet, config prometheusConfig, got answers) {
	if got.NoServer {
		sheet.Decide("", reports.Skipped, "no Prometheus was given with --prometheus-url")
		return
	}
	var breaches []string
	known := map[string]bool{}
	for i, a := range got.Each {
		if q := config.Queries[i]; a.Failure != "" {
			sheet.Doubt(fmt.Sprintf("query %q: %s", q.Name, a.Failure))
		} else {
			breaches = append(breaches, addSamples(sheet, config, q, a.Samples, known)...)
		}
	}
	if len(known) > 0 || len(breaches) > 0 {
		census.Forbid(sheet, valueMetric.Name, selection.FirstFew(breaches), config.EnableViolations)
	} else {
		sheet.Decide("", reports.Skipped, "no query had a sample, and none requires one")
	}
}

// addSamples returns the query's violations. known holds the IDs of the metrics so far.
func addSamples(sheet *fold.Sheet, config prometheusConfig, q prometheusQuery, samples model.Vector, known map[string]bool) (breaches []string) {
	usable := 0
	for _, sample := range samples {
		metric := valueMetric.Of(float64(sample.Value), 1)
		metric.Unit, metric.Labels = reports.Unit(cmp.Or(config.Unit, string(reports.Count))), map[string]string{queryLabel: q.Name}
		for _, dimension := range config.Dimensions {
			metric.Labels[dimension] = string(sample.Metric[model.LabelName(dimension)])
		}
		if math.IsNaN(metric.Value) {
			continue // as from a quantile of nothing
		}
		usable++
		if q.Threshold != nil {
			beyond, side := metric.Value > *q.Threshold, "above"
			if metric.Better = reports.Lower; q.LowerBound {
				beyond, side, metric.Better = metric.Value < *q.Threshold, "below", reports.Higher
			}
			if beyond {
				breaches = append(breaches, fmt.Sprintf("%s is %v, %s %v", metric.ID(), metric.Value, side, *q.Threshold))
			}
		}
		switch {
		case known[metric.ID()]:
			breaches = append(breaches, metric.ID()+" has several samples: add a dimension")
		case math.IsInf(metric.Value, 0):
			sheet.Notef("%s is %v", metric.ID(), metric.Value)
		default:
			known[metric.ID()] = true
			sheet.Given(metric)
		}
	}
	switch empty := fmt.Sprintf("query %q has no sample", q.Name); {
	case usable > 0:
	case !q.RequireSamples:
		sheet.Notef("%s", empty)
	case config.EnableViolations:
		breaches = append(breaches, empty)
	default:
		sheet.Doubt(empty)
	}
	return breaches
}
