package cl2

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
)

const (
	// lookBack is how old a sample Prometheus takes as current.
	lookBack        = 5 * time.Minute
	controlPlaneJob = "master"
)

// answers and answer are recorded, so their fields keep their names.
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

// queries returns the probe that sends a gather's queries.
func queries(env *framework.Env, started time.Time, all []prometheusQuery) fold.Probe[answers] {
	return fold.Probe[answers]{AtGather: true, Read: func(ctx context.Context) (answers, error) {
		got := answers{NoServer: env.Options().PrometheusURL == ""}
		if got.NoServer || len(all) == 0 {
			return got, nil
		}
		q, err := newQuerier(ctx, env, started)
		if err != nil {
			return got, err
		}
		for _, query := range all {
			a, err := q.answer(ctx, query.Query)
			if err != nil {
				a = answer{Failure: env.Redactor().Text(err.Error())}
			}
			got.Each = append(got.Each, a)
		}
		return got, nil
	}}
}

// querier serves one gather.
type querier struct {
	server string
	// ownServer says that the run started the Prometheus. Only then is scrapes set.
	ownServer bool
	scrapes   framework.Scrapes
	// seconds is the time since the start.
	seconds int
	// cache has the answers to the querier's own queries about targets.
	cache map[string]model.Vector
}

// newQuerier waits until the run's own Prometheus, if there is one, has scraped the present.
func newQuerier(ctx context.Context, env *framework.Env, started time.Time) (q querier, err error) {
	options := env.Options()
	env.Redactor().AddNamed("url", options.PrometheusURL)
	q = querier{server: options.PrometheusURL, ownServer: options.Prometheus != nil, cache: map[string]model.Vector{}}
	end := env.Now()
	if q.ownServer {
		q.scrapes, err = options.Prometheus.Await(ctx, started)
		end = q.scrapes.Step
	}
	q.seconds = max(int(math.Ceil(end.Sub(started).Seconds())), 1)
	return q, err
}

func (q querier) answer(ctx context.Context, query string) (answer, error) {
	query = strings.ReplaceAll(query, "%v", fmt.Sprintf("%ds", q.seconds))
	samples, warnings, err := askPrometheus(ctx, q.server, query, q.scrapes.Step)
	if err != nil {
		return answer{}, err
	}
	a := answer{Samples: samples, Warnings: warnings}
	reads := outlineOf(query)
	// Somebody else's server gets further queries only to explain an answer that is empty or may be a constant.
	if q.ownServer || len(samples) == 0 || reads.constant {
		err = q.checkSeries(ctx, &a, reads)
	}
	return a, err
}

// checkSeries adds to an answer which of the query's series are missing or out of date.
func (q querier) checkSeries(ctx context.Context, a *answer, reads outline) error {
	var found, missing []series
	for _, s := range reads.series {
		providers, err := q.providers(ctx, s)
		if err != nil {
			return err
		}
		if len(providers) == 0 {
			missing = append(missing, s)
			continue
		}
		found = append(found, s)
		if !q.ownServer || s.name == "up" {
			continue
		}
		if err := q.checkScrapes(ctx, a, s, providers); err != nil {
			return err
		}
	}
	answered := len(withoutNaN(a.Samples)) > 0
	for _, s := range missing {
		if answered && reads.canSpare(s, found) {
			a.Notes = append(a.Notes, "nothing provides "+s.String())
		} else {
			a.Missing = append(a.Missing, s.String())
		}
	}
	if len(a.Missing) > 0 && len(q.scrapes.Unscraped) > 0 {
		a.Unscraped = q.describeUnscraped() // any of those targets may be the one that has the series
	}
	return nil
}

func (q querier) describeUnscraped() string {
	var reasons []string
	for _, target := range q.scrapes.Unscraped {
		reasons = append(reasons, target.Why)
	}
	return selection.FirstFew(reasons)
}

// providers returns the jobs and endpoints that have a series.
func (q querier) providers(ctx context.Context, s series) (model.Vector, error) {
	return q.cached(ctx, fmt.Sprintf("count by (job, endpoint) (last_over_time(%s[%ds]))", s, q.seconds+int(lookBack.Seconds())))
}

// origins are the scrape targets that a series may come from.
type origins struct {
	providers, allTargets model.Vector
}

func (q querier) originsOf(ctx context.Context, s series, providers model.Vector) (origins, error) {
	allTargets, err := q.providers(ctx, series{name: "up"})
	if err != nil || !s.common() {
		return origins{providers, allTargets}, err
	}
	// A job that was never reached may have a common series too, and so does each part of the control plane.
	others, err := q.providers(ctx, series{"up", s.targets})
	others = slices.DeleteFunc(slices.Clone(others), func(other *model.Sample) bool {
		return other.Metric["job"] != controlPlaneJob && hasJob(providers, other.Metric["job"])
	})
	return origins{slices.Concat(providers, others), allTargets}, err
}

func hasJob(targets model.Vector, job model.LabelValue) bool {
	return slices.ContainsFunc(targets, func(target *model.Sample) bool { return target.Metric["job"] == job })
}

func (o origins) include(job, endpoint string) bool {
	return slices.ContainsFunc(o.providers, func(provider *model.Sample) bool {
		// A recorded or relabelled series may have lost the labels that say where it came from.
		labels := provider.Metric
		jobFits := string(labels["job"]) == job || !hasJob(o.allTargets, labels["job"])
		endpointFits := string(labels["endpoint"]) == endpoint || labels["endpoint"] == ""
		return jobFits && endpointFits
	})
}

// among yields a description and the value of each target that is one of the origins.
func (o origins) among(targets model.Vector) iter.Seq2[string, model.SampleValue] {
	return func(yield func(string, model.SampleValue) bool) {
		for _, target := range targets {
			job, endpoint := string(target.Metric["job"]), string(target.Metric["endpoint"])
			if o.include(job, endpoint) && !yield(fmt.Sprintf("job %s, endpoint %s", job, endpoint), target.Value) {
				return
			}
		}
	}
}

// scrapeFailures lists targets by job and endpoint.
type scrapeFailures struct {
	// down failed their last scrape, and outages failed every scrape for a minute.
	down, outages model.Vector
	// shares has the share of each target's scrapes that failed, if any did.
	shares model.Vector
}

func (q querier) scrapeFailures(ctx context.Context) (failures scrapeFailures, err error) {
	const (
		// A rate over a minute bridges a shorter outage.
		outages = "count by (job, endpoint) (count_over_time((max_over_time(up[1m]) == 0 and up offset 1m)[%ds:5s]))"
		shares  = "1 - sum by (job, endpoint) (sum_over_time(up[%ds])) / sum by (job, endpoint) (count_over_time(up[%[1]ds])) > 0"
	)
	// This is not cached: scraping goes on during a gather, and a failure takes the target's series out of later answers.
	failures.down, _, err = askPrometheus(ctx, q.server, "count by (job, endpoint) (up == 0)", q.scrapes.Step)
	if err != nil {
		return failures, err
	}
	failures.outages, err = q.cached(ctx, fmt.Sprintf(outages, q.seconds))
	if err != nil {
		return failures, err
	}
	failures.shares, err = q.cached(ctx, fmt.Sprintf(shares, q.seconds))
	return failures, err
}

// checkScrapes adds to an answer which scrapes failed, of the targets behind one of its series.
func (q querier) checkScrapes(ctx context.Context, a *answer, s series, providers model.Vector) error {
	from, err := q.originsOf(ctx, s, providers)
	if err != nil {
		return err
	}
	failures, err := q.scrapeFailures(ctx)
	if err != nil {
		return err
	}
	for _, target := range q.scrapes.Unscraped {
		if from.include(target.Job, target.Endpoint) {
			a.Unscraped = cmp.Or(a.Unscraped, target.Why)
		}
	}
	for target := range from.among(failures.outages) {
		a.Unscraped = cmp.Or(a.Unscraped, "a target of "+target+" failed every scrape for a minute")
	}
	for target, share := range from.among(failures.shares) {
		text := fmt.Sprintf("%.0f%% of the scrapes of %s failed", 100*share, target)
		if share > 0.5 {
			a.Unscraped = cmp.Or(a.Unscraped, text)
		} else if !slices.Contains(a.Notes, text) {
			a.Notes = append(a.Notes, text)
		}
	}
	for target := range from.among(failures.down) {
		a.Unscraped = cmp.Or(a.Unscraped, "a target of "+target+" failed its last scrape")
	}
	return nil
}

func (q querier) cached(ctx context.Context, query string) (model.Vector, error) {
	if vector, asked := q.cache[query]; asked {
		return vector, nil
	}
	vector, _, err := askPrometheus(ctx, q.server, query, q.scrapes.Step)
	if err == nil {
		q.cache[query] = vector
	}
	return vector, err
}
