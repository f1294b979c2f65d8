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
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/internal/errs"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
)

const (
	queryTimeout   = 2 * time.Minute
	maxAnswerBytes = 32 << 20
	// lookBack is how old a sample Prometheus takes as current.
	lookBack        = 5 * time.Minute
	controlPlaneJob = "master"
)

type answers struct {
	NoServer bool
	Each     []answer
}

type answer struct {
	Samples  model.Vector
	Failure  string
	Warnings []string
	// Missing are the series that the query needs and the server lacks.
	Missing []string
	// Unscraped is why some of what the query reads is out of date.
	Unscraped string
	Notes     []string
}

// baseline is where the windows of queries begin, if the run has a Prometheus of its own.
type baseline struct{ At time.Time }

// firstScrape is read at the start, so that the run's own Prometheus has a sample from just before the load.
func firstScrape(env *framework.Env) fold.Probe[baseline] {
	var scrapes framework.Scrapes
	return fold.Probe[baseline]{Cumulative: true, Read: func(ctx context.Context) (_ baseline, err error) {
		if own := env.Options().Prometheus; own != nil && scrapes.First.IsZero() {
			scrapes, err = own.Await(ctx, time.Time{})
		}
		return baseline{scrapes.First}, err
	}}
}

func queries(env *framework.Env, started time.Time, all []prometheusQuery) fold.Probe[answers] {
	return fold.Probe[answers]{AtGather: true, Read: func(ctx context.Context) (got answers, err error) {
		options := env.Options()
		if got.NoServer = options.PrometheusURL == ""; got.NoServer || len(all) == 0 {
			return got, nil
		}
		q := querier{server: options.PrometheusURL, own: options.Prometheus != nil, known: map[string]model.Vector{}}
		end := env.Now()
		if q.own {
			if q.scrapes, err = options.Prometheus.Await(ctx, started); err != nil {
				return got, err
			}
			end = q.scrapes.Step
		}
		q.seconds = max(int(math.Ceil(end.Sub(started).Seconds())), 1)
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
	server  string
	own     bool
	seconds int
	scrapes framework.Scrapes
	// known are the answers to its own questions.
	known map[string]model.Vector
}

func (q querier) answer(ctx context.Context, query string) (a answer, err error) {
	query = strings.ReplaceAll(query, "%v", fmt.Sprintf("%ds", q.seconds))
	o := outlineOf(query)
	// Another's server is asked no more than it takes to explain an answer that is empty or may be made up.
	if a.Samples, a.Warnings, err = askPrometheus(ctx, q.server, query, q.scrapes.Step); err != nil || !q.own && len(a.Samples) > 0 && !o.constant {
		return a, err
	}
	var found, missing []series
	for _, s := range o.series {
		providers, err := q.providers(ctx, s)
		if err == nil && q.own && s.name != "up" && len(providers) > 0 {
			err = q.checkScrapes(ctx, &a, s, providers)
		}
		switch {
		case err != nil:
			return a, err
		case len(providers) == 0:
			missing = append(missing, s)
		default:
			found = append(found, s)
		}
	}
	answered := slices.ContainsFunc(a.Samples, func(s *model.Sample) bool { return !math.IsNaN(float64(s.Value)) })
	for _, s := range missing {
		if answered && o.canSpare(s, found) {
			a.Notes = append(a.Notes, "nothing provides "+s.String())
		} else {
			a.Missing = append(a.Missing, s.String())
		}
	}
	if len(a.Missing) > 0 && len(q.scrapes.Unscraped) > 0 {
		var whys []string // any of them may be the target that has it
		for _, u := range q.scrapes.Unscraped {
			whys = append(whys, u.Why)
		}
		a.Unscraped = selection.FirstFew(whys)
	}
	return a, nil
}

// providers returns the jobs and endpoints that have a series.
func (q querier) providers(ctx context.Context, s series) (model.Vector, error) {
	return q.once(ctx, fmt.Sprintf("count by (job, endpoint) (last_over_time(%s[%ds]))", s, q.seconds+int(lookBack.Seconds())))
}

// checkScrapes adds to an answer what the targets behind one of its series have missed.
func (q querier) checkScrapes(ctx context.Context, a *answer, s series, providers model.Vector) error {
	all, err := q.providers(ctx, series{name: "up"})
	if err != nil {
		return err
	}
	hasJob := func(among model.Vector, job model.LabelValue) bool {
		return slices.ContainsFunc(among, func(p *model.Sample) bool { return p.Metric["job"] == job })
	}
	if s.common() {
		// A job that was never reached may have it too, and so does each part of the control plane.
		others, err := q.providers(ctx, series{"up", s.targets})
		if err != nil {
			return err
		}
		providers = slices.Concat(providers, slices.DeleteFunc(slices.Clone(others), func(other *model.Sample) bool {
			return other.Metric["job"] != controlPlaneJob && hasJob(providers, other.Metric["job"])
		}))
	}
	reads := func(job, endpoint string) bool {
		return slices.ContainsFunc(providers, func(p *model.Sample) bool {
			// A recorded or relabelled series may have lost the labels that say where it came from.
			return (string(p.Metric["job"]) == job || !hasJob(all, p.Metric["job"])) && slices.Contains([]string{endpoint, ""}, string(p.Metric["endpoint"]))
		})
	}
	for _, u := range q.scrapes.Unscraped {
		if reads(u.Job, u.Endpoint) {
			a.Unscraped = cmp.Or(a.Unscraped, u.Why)
		}
	}
	// Scraping goes on during a gather, and a failure takes the target's series out of the answers from then on.
	down, _, err := askPrometheus(ctx, q.server, "count by (job, endpoint) (up == 0)", q.scrapes.Step)
	if err != nil {
		return err
	}
	// A rate over a minute bridges a shorter outage.
	outages, err := q.once(ctx, fmt.Sprintf("count by (job, endpoint) (count_over_time((max_over_time(up[1m]) == 0 and up offset 1m)[%ds:5s]))", q.seconds))
	if err != nil {
		return err
	}
	shares, err := q.once(ctx, fmt.Sprintf("1 - sum by (job, endpoint) (sum_over_time(up[%ds])) / sum by (job, endpoint) (count_over_time(up[%[1]ds])) > 0", q.seconds))
	each := func(targets model.Vector, do func(target string, value model.SampleValue)) {
		for _, t := range targets {
			if job, endpoint := string(t.Metric["job"]), string(t.Metric["endpoint"]); reads(job, endpoint) {
				do(fmt.Sprintf("job %s, endpoint %s", job, endpoint), t.Value)
			}
		}
	}
	each(outages, func(target string, _ model.SampleValue) {
		a.Unscraped = cmp.Or(a.Unscraped, "a target of "+target+" failed every scrape for a minute")
	})
	each(shares, func(target string, share model.SampleValue) {
		if text := fmt.Sprintf("%.0f%% of the scrapes of %s failed", 100*share, target); share > 0.5 {
			a.Unscraped = cmp.Or(a.Unscraped, text)
		} else if !slices.Contains(a.Notes, text) {
			a.Notes = append(a.Notes, text)
		}
	})
	each(down, func(target string, _ model.SampleValue) {
		a.Unscraped = cmp.Or(a.Unscraped, "a target of "+target+" failed its last scrape")
	})
	return err
}

func (q querier) once(ctx context.Context, query string) (vector model.Vector, err error) {
	vector, asked := q.known[query]
	if !asked {
		if vector, _, err = askPrometheus(ctx, q.server, query, q.scrapes.Step); err == nil {
			q.known[query] = vector
		}
	}
	return vector, err
}

// askPrometheus evaluates a query at a time, or with the zero time at the server's present.
func askPrometheus(ctx context.Context, server, query string, at time.Time) (_ model.Vector, warnings []string, _ error) {
	address, err := url.Parse(server)
	if err != nil {
		return nil, nil, errors.New("the Prometheus URL cannot be parsed")
	}
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	form := url.Values{"query": {query}}
	if !at.IsZero() {
		form.Set("time", at.UTC().Format(time.RFC3339Nano))
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address.JoinPath("api/v1/query").String(), strings.NewReader(form.Encode()))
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
