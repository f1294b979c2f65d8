package cl2

import (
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
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/internal/errs"
)

const (
	queryTimeout   = 2 * time.Minute
	maxAnswerBytes = 32 << 20
	// lookBack is how old a sample Prometheus takes as current.
	lookBack = 5 * time.Minute
)

type answers struct {
	NoServer bool
	Each     []answer
}

type answer struct {
	Samples  model.Vector
	Failure  string
	Warnings []string
	// Missing are the series that the query names and the server lacks, and Found counts the others.
	Missing []string
	Found   int
	// Unscraped is why some of what the query reads is out of date.
	Unscraped string
}

// firstScrape is read at the start, so that the run's own Prometheus has a baseline before the load.
func firstScrape(env *framework.Env) fold.Probe[struct{}] {
	awaited := false
	return fold.Probe[struct{}]{Cumulative: true, Read: func(ctx context.Context) (none struct{}, err error) {
		if own := env.Options().Prometheus; own != nil && !awaited {
			awaited = true
			_, err = own.Await(ctx, time.Time{})
		}
		return none, err
	}}
}

func queries(env *framework.Env, started time.Time, all []prometheusQuery) fold.Probe[answers] {
	return fold.Probe[answers]{AtGather: true, Read: func(ctx context.Context) (got answers, err error) {
		options := env.Options()
		if got.NoServer = options.PrometheusURL == ""; got.NoServer || len(all) == 0 {
			return got, nil
		}
		q := querier{server: options.PrometheusURL, own: options.Prometheus != nil, providers: map[string]model.Vector{}}
		if q.own {
			if q.unscraped, err = options.Prometheus.Await(ctx, started); err != nil {
				return got, err
			}
		}
		q.seconds = max(int(math.Ceil(env.Now().Sub(started).Seconds())), 1)
		for _, query := range all {
			a, err := q.answer(ctx, query.Query)
			if err != nil {
				a = answer{Failure: err.Error()}
			}
			got.Each = append(got.Each, a)
		}
		return got, nil
	}}
}

// querier serves one gather.
type querier struct {
	server    string
	own       bool
	seconds   int
	unscraped []framework.Unscraped
	// providers are the jobs and endpoints that have each series.
	providers map[string]model.Vector
}

func (q querier) answer(ctx context.Context, query string) (a answer, err error) {
	query = strings.ReplaceAll(query, "%v", fmt.Sprintf("%ds", q.seconds))
	// Another's server is asked no more than it takes to explain an empty answer.
	if a.Samples, a.Warnings, err = askPrometheus(ctx, q.server, query); err != nil || !q.own && len(a.Samples) > 0 {
		return a, err
	}
	for _, name := range seriesNames(query) {
		providers, asked := q.providers[name]
		if !asked {
			probe := fmt.Sprintf("count by (job, endpoint) (count_over_time(%s[%ds]))", name, q.seconds+int(lookBack.Seconds()))
			if providers, _, err = askPrometheus(ctx, q.server, probe); err != nil {
				return a, err
			}
			q.providers[name] = providers
		}
		if len(providers) == 0 {
			a.Missing = append(a.Missing, name)
			continue
		}
		a.Found++
		for _, u := range q.unscraped {
			if name != "up" && a.Unscraped == "" && slices.ContainsFunc(providers, func(s *model.Sample) bool {
				return string(s.Metric["job"]) == u.Job && string(s.Metric["endpoint"]) == u.Endpoint
			}) {
				a.Unscraped = u.Why
			}
		}
	}
	return a, nil
}

func askPrometheus(ctx context.Context, server, query string) (_ model.Vector, warnings []string, _ error) {
	address, err := url.Parse(server)
	if err != nil {
		return nil, nil, errors.New("the Prometheus URL cannot be parsed")
	}
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	form := strings.NewReader(url.Values{"query": {query}}.Encode())
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address.JoinPath("api/v1/query").String(), form)
	if err != nil {
		return nil, nil, err
	}
	request.Close = true // nothing would close an idle connection
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := http.DefaultClient.Do(request)
	if failure, ok := errs.As[*url.Error](err); ok {
		return nil, nil, failure.Err // without the URL, which may hold credentials
	} else if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()

	var answer struct {
		Status, Error string
		Warnings      []string
		Data          struct {
			ResultType string
			Result     json.RawMessage
		}
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, maxAnswerBytes)).Decode(&answer); err != nil {
		return nil, nil, fmt.Errorf("the answer (%s) is not Prometheus' JSON of at most %d MiB: %w", response.Status, maxAnswerBytes>>20, err)
	}
	if answer.Status != "success" {
		return nil, nil, fmt.Errorf("%s: %s", response.Status, answer.Error)
	}
	switch answer.Data.ResultType {
	case "vector":
		var vector model.Vector
		err = json.Unmarshal(answer.Data.Result, &vector)
		return slices.DeleteFunc(vector, func(s *model.Sample) bool { return s == nil || s.Histogram != nil }), answer.Warnings, err
	case "scalar":
		var scalar model.Scalar
		err = json.Unmarshal(answer.Data.Result, &scalar)
		return model.Vector{{Value: scalar.Value}}, answer.Warnings, err
	default:
		return nil, nil, fmt.Errorf("the result is a %s, not an instant vector or a scalar", answer.Data.ResultType)
	}
}
