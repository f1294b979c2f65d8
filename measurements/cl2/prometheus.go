package cl2

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/reports"
)

const (
	prometheusName = "GenericPrometheusQuery"
	queryLabel     = "query"
	queryTimeout   = 2 * time.Minute
	maxAnswerBytes = 32 << 20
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
	return framework.Define(framework.Method{
		Name: prometheusName, Summary: "Runs instant queries against --prometheus-url. It is skipped without one.",
		PassRule: "Every query was answered, and with enableViolations none gave a violation. It is skipped if all are empty and may be.",
		Metrics:  []framework.MetricInfo{valueMetric}, NeedsStart: true,
	}, func(config prometheusConfig) *prometheus { return &prometheus{config: config} })
}

type prometheus struct {
	config  prometheusConfig
	env     *framework.Env
	started time.Time
}

func (m *prometheus) Start(_ context.Context, env *framework.Env) error {
	m.env, m.started = env, env.Now()
	return nil
}

func (m *prometheus) Gather(ctx context.Context) (reports.Result, error) {
	return m.GatherWith(ctx, m.config)
}

func (m *prometheus) GatherWith(ctx context.Context, config prometheusConfig) (reports.Result, error) {
	server := m.env.Options().PrometheusURL
	if server == "" {
		return skipped(prometheusName, "no Prometheus was given with --prometheus-url"), nil
	}
	r := reports.Result{Method: prometheusName, SummaryName: prometheusName + " " + config.MetricName, SummaryVersion: config.MetricVersion}
	window := fmt.Sprintf("%ds", max(int(math.Ceil(m.env.Now().Sub(m.started).Seconds())), 1))
	var breaches []string
	known := map[string]bool{}
	for _, q := range config.Queries {
		samples, err := askPrometheus(ctx, server, strings.ReplaceAll(q.Query, "%v", window))
		if err != nil {
			r.Doubt(fmt.Sprintf("query %q: %v", q.Name, err))
			continue
		}
		breaches = append(breaches, addSamples(&r, config, q, samples, known)...)
	}
	if len(r.Metrics) > 0 || len(breaches) > 0 {
		failOrNote(&r, valueMetric.Name, firstFew(breaches), config.EnableViolations)
	} else if r.Verdict == "" {
		r.Decide("", reports.Skipped, "no query had a sample, and none requires one")
	}
	return r, nil
}

// addSamples returns the query's violations. known holds the IDs of the metrics so far.
func addSamples(r *reports.Result, config prometheusConfig, q prometheusQuery, samples model.Vector, known map[string]bool) (breaches []string) {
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
			r.Notes = append(r.Notes, fmt.Sprintf("%s is %v", metric.ID(), metric.Value))
		default:
			known[metric.ID()] = true
			r.Add(metric)
		}
	}
	switch empty := fmt.Sprintf("query %q has no sample", q.Name); {
	case usable > 0:
	case !q.RequireSamples:
		r.Notes = append(r.Notes, empty)
	case config.EnableViolations:
		breaches = append(breaches, empty)
	default:
		r.Doubt(empty)
	}
	return breaches
}

func askPrometheus(ctx context.Context, server, query string) (model.Vector, error) {
	address, err := url.Parse(server)
	if err != nil {
		return nil, errors.New("the Prometheus URL cannot be parsed")
	}
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	form := strings.NewReader(url.Values{"query": {query}}.Encode())
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address.JoinPath("api/v1/query").String(), form)
	if err != nil {
		return nil, err
	}
	request.Close = true // nothing would close an idle connection
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := http.DefaultClient.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, failure.Err // without the URL, which may hold credentials
	} else if err != nil {
		return nil, err
	}
	defer response.Body.Close()

	var answer struct {
		Status, Error string
		Data          struct {
			ResultType string
			Result     json.RawMessage
		}
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, maxAnswerBytes)).Decode(&answer); err != nil {
		return nil, fmt.Errorf("the answer (%s) is not Prometheus' JSON of at most %d MiB: %w", response.Status, maxAnswerBytes>>20, err)
	}
	if answer.Status != "success" {
		return nil, fmt.Errorf("%s: %s", response.Status, answer.Error)
	}
	switch answer.Data.ResultType {
	case "vector":
		var vector model.Vector
		err = json.Unmarshal(answer.Data.Result, &vector)
		return slices.DeleteFunc(vector, func(s *model.Sample) bool { return s == nil || s.Histogram != nil }), err
	case "scalar":
		var scalar model.Scalar
		err = json.Unmarshal(answer.Data.Result, &scalar)
		return model.Vector{{Value: scalar.Value}}, err
	default:
		return nil, fmt.Errorf("the result is a %s, not an instant vector or a scalar", answer.Data.ResultType)
	}
}
