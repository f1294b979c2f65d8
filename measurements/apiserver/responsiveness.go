package apiserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/measurements/internal/scrape"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
	"github.com/plimsoll/plimsoll/reports"
)

const (
	responsivenessName = "APIResponsiveness"
	requestFamily      = "apiserver_request_sli_duration_seconds"
	watchListFamily    = "apiserver_watch_list_duration_seconds"
	collectionLimit    = 30 * time.Second
	// An API server renews its identity lease every 10 s, but the lease stays valid for an hour.
	liveRenewal = time.Minute
)

var (
	latencyMetric = framework.MetricInfo{Name: "latency", Unit: reports.Seconds, Better: reports.Lower, Distribution: true, Doc: "Call latency by the labels verb, resource, subresource and scope. Its range is the histogram's bucket."}
	callsMetric   = framework.MetricInfo{Name: "calls", Unit: reports.Count, Doc: "Calls, by the same labels."}
	slowMetric    = framework.MetricInfo{Name: "slow_calls", Unit: reports.Count, Better: reports.Lower, Doc: "Calls over 1s, or 5s for a namespace's list and 30s for the cluster's, by the same labels."}
	serversMetric = framework.MetricInfo{Name: "servers_unseen", Unit: reports.Count, Better: reports.Lower, Doc: "Live API servers that answered no scrape. Absent if their leases cannot be read."}
)

// ResponsivenessConfig is the params of APIResponsiveness. All but Period may be given anew at each gather.
type ResponsivenessConfig struct {
	SingleResourceThreshold time.Duration `json:"singleResourceThreshold" doc:"The limit on p99 for calls on one object. Default: 1s. Other calls have 30s."`
	Thresholds              []Threshold   `json:"thresholds"              doc:"Limits on p99 for particular calls."`
	AllowedSlowCalls        int           `json:"allowedSlowCalls"        doc:"A kind of call with no more slow calls than this is within its limit. Default: none is excused."`
	ReportOnly              bool          `json:"reportOnly"              doc:"Note the calls that break their limit, and do not fail."`
	Period                  time.Duration `json:"period"                  doc:"Time between scrapes, which bounds what a restart loses. Default: 30s."`
}

// Threshold limits the p99 of one kind of call. Its other fields must all equal the call's.
type Threshold struct {
	Verb        string        `json:"verb"        doc:"Such as GET, LIST or PATCH."`
	Resource    string        `json:"resource"    doc:"Such as pods."`
	Subresource string        `json:"subresource" doc:"Such as status. Default: none."`
	Scope       string        `json:"scope"       doc:"resource, namespace or cluster."`
	Threshold   time.Duration `json:"threshold"   doc:"The limit."`
}

// Validate reports all that is wrong with the config.
func (c ResponsivenessConfig) Validate() error {
	problems := []error{
		selection.NotNegative("singleResourceThreshold", c.SingleResourceThreshold),
		selection.NotNegative("allowedSlowCalls", c.AllowedSlowCalls), selection.NotNegative("period", c.Period),
	}
	for i, t := range c.Thresholds {
		if t.Verb == "" || t.Resource == "" || t.Threshold <= 0 || !slices.Contains([]string{"resource", "namespace", "cluster"}, t.Scope) {
			problems = append(problems, fmt.Errorf("threshold %d needs a verb, a resource, a scope of resource, namespace or cluster, and a threshold above zero", i+1))
		}
	}
	return errors.Join(problems...)
}

type call struct{ verb, resource, subresource, scope string }

func (c call) String() string {
	return fmt.Sprintf("%s %s (%s)", c.verb, strings.TrimSuffix(c.resource+"/"+c.subresource, "/"), c.scope)
}

// callOf reports false for what has no latency SLO: watches, streams, and paths such as /readyz.
func callOf(key scrape.Key) (call, bool) {
	c := call{key.Labels[0], key.Labels[1], key.Labels[2], key.Labels[3]}
	if key.Family == watchListFamily {
		c.verb = "WATCHLIST"
	}
	streams := []string{"log", "exec", "portforward", "attach", "proxy"}
	return c, c.resource != "" && c.verb != "WATCH" && c.verb != "CONNECT" && !slices.Contains(streams, c.subresource)
}

func (c call) slowAbove() time.Duration {
	switch list := c.verb == "LIST" || c.verb == "WATCHLIST"; {
	case list && c.scope == "namespace":
		return 5 * time.Second
	case list && c.scope == "cluster":
		return collectionLimit
	default:
		return time.Second
	}
}

func (c ResponsivenessConfig) limit(of call) time.Duration {
	for _, t := range c.Thresholds {
		if (call{strings.ToUpper(t.Verb), t.Resource, t.Subresource, t.Scope}) == of {
			return t.Threshold
		}
	}
	if of.scope == "resource" {
		return cmp.Or(c.SingleResourceThreshold, time.Second)
	}
	return collectionLimit
}

func responsivenessMethod() framework.Method {
	return framework.Define(framework.Method{
		Name:     responsivenessName,
		Summary:  "Measures API call latency from the API server's own histograms.",
		PassRule: "There were calls, each kind's p99 is within 1s for one object and 30s for a collection, and no restart lost counts.",
		Metrics:  []framework.MetricInfo{latencyMetric, callsMetric, slowMetric, unseenMetric, serversMetric},
	}, NewResponsiveness)
}

// Responsiveness is APIResponsiveness.
type Responsiveness struct {
	config   ResponsivenessConfig
	env      *framework.Env
	follower *scrape.Follower
}

// NewResponsiveness returns a measurement that has yet to be started.
func NewResponsiveness(config ResponsivenessConfig) *Responsiveness {
	return &Responsiveness{config: config}
}

// Start takes the baseline.
func (m *Responsiveness) Start(ctx context.Context, env *framework.Env) error {
	if err := m.config.Validate(); err != nil || m.follower != nil {
		return err
	}
	source, err := scrape.SourceOf(env, clusters.APIServer)
	if err != nil {
		return err
	}
	by := []string{"verb", "resource", "subresource", "scope"}
	follower := scrape.NewFollower(source, env.Now, scrape.Family{Name: requestFamily, By: by}, scrape.Family{Name: watchListFamily, By: by})
	if err := follower.Scrape(ctx); err != nil {
		return fmt.Errorf("read the API server's /metrics: %w", err)
	}
	follower.Keep(env, cmp.Or(m.config.Period, defaultPeriod))
	m.env, m.follower = env, follower
	return nil
}

// Close ends the scrapes before the environment does.
func (m *Responsiveness) Close() { m.follower.Stop() }

// Gather reports on the calls since Start.
func (m *Responsiveness) Gather(ctx context.Context) (reports.Result, error) {
	return m.GatherWith(ctx, m.config)
}

// GatherWith is Gather with other limits.
func (m *Responsiveness) GatherWith(ctx context.Context, config ResponsivenessConfig) (reports.Result, error) {
	if m.follower == nil {
		return reports.Result{}, errNotStarted
	}
	r := reports.Result{Method: responsivenessName}
	stale := m.follower.Scrape(ctx)
	servers, serversErr := m.liveServers(ctx)
	m.follower.Read(func(t *scrape.Totals) {
		judgeCalls(&r, config, t)
		r.Add(unseenMetric.Of(t.Unseen.Seconds(), t.Scrapes))
		if t.Restarts > 0 {
			r.Notes = append(r.Notes, lostToRestart("API server", t))
			if !config.ReportOnly {
				r.Decide(unseenMetric.Name, reports.Inconclusive, lostToRestart("API server", t))
			}
		}
		if serversErr != nil {
			r.Notes = append(r.Notes, fmt.Sprintf("there may be other API servers, whose calls are not seen: %v", serversErr))
			return
		}
		r.Add(serversMetric.Of(float64(max(servers-t.Processes, 0)), 1))
		if servers > 1 || t.Processes > 1 {
			r.Notes = append(r.Notes, fmt.Sprintf("%d of %d API servers answered: only their calls are seen, and only between their first and last answer",
				t.Processes, max(servers, t.Processes)))
		}
	})
	if stale != nil {
		r.Doubt(fmt.Sprintf("the API server's /metrics could not be read at gather: %v", stale))
	}
	return r, nil
}

func judgeCalls(r *reports.Result, config ResponsivenessConfig, t *scrape.Totals) {
	calls := map[call]scrape.Histogram{}
	for key, h := range t.Histograms {
		if c, ok := callOf(key); ok {
			calls[c] = calls[c].Plus(h, 1)
		}
	}
	if len(calls) == 0 {
		r.Doubt("the API server counted no call")
		return
	}
	breaches := map[reports.Verdict][]string{}
	// The slowest come first, as renderers may show only the first few.
	for _, c := range slices.SortedFunc(maps.Keys(calls), func(a, b call) int {
		_, _, slowA := calls[a].Quantile(0.99)
		_, _, slowB := calls[b].Quantile(0.99)
		return cmp.Or(cmp.Compare(slowB, slowA), cmp.Compare(calls[b].Count(), calls[a].Count()), cmp.Compare(a.String(), b.String()))
	}) {
		h, limit := calls[c], config.limit(c)
		labels := map[string]string{"verb": c.verb, "resource": c.resource, "subresource": c.subresource, "scope": c.scope}
		count, slow := int(h.Count()), h.Above(c.slowAbove().Seconds())
		latency := h.Metrics(labelled(latencyMetric.Like(), labels))
		r.Add(latency...)
		r.Add(labelled(callsMetric.Of(h.Count(), count), labels), labelled(slowMetric.Of(slow, count), labels))

		_, low, high := h.Quantile(0.99)
		if high <= limit.Seconds() || config.AllowedSlowCalls > 0 && slow <= float64(config.AllowedSlowCalls) {
			continue
		}
		verdict := reports.Inconclusive // the limit lies inside the bucket
		if low > limit.Seconds() {
			verdict = reports.Fail
		}
		breaches[verdict] = append(breaches[verdict], fmt.Sprintf("p99 of %s is %s over %d calls, with a limit of %v", c, latency[2].Text(), count, limit))
	}
	r.Decide(latencyMetric.Name+".p99", reports.Pass, "")
	for _, verdict := range []reports.Verdict{reports.Fail, reports.Inconclusive} {
		lines := breaches[verdict]
		r.Notes = append(r.Notes, lines...)
		if len(lines) > 0 && !config.ReportOnly {
			r.Decide(latencyMetric.Name+".p99", verdict, strings.Join(lines[:min(len(lines), 3)], "; "))
		}
	}
}

// liveServers counts the identity leases that were renewed about as lately as any, so that no clock need be trusted.
func (m *Responsiveness) liveServers(ctx context.Context) (int, error) {
	client, err := coordinationv1.NewForConfig(m.env.Config())
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	leases, err := client.Leases(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{LabelSelector: "apiserver.kubernetes.io/identity=kube-apiserver"})
	if err != nil {
		return 0, err
	}
	var renewals []time.Time
	for _, lease := range leases.Items {
		if lease.Spec.RenewTime != nil {
			renewals = append(renewals, lease.Spec.RenewTime.Time)
		}
	}
	if len(renewals) == 0 {
		return 0, errors.New("no API server has an identity lease")
	}
	newest := slices.MaxFunc(renewals, time.Time.Compare)
	return len(slices.DeleteFunc(renewals, func(at time.Time) bool { return newest.Sub(at) > liveRenewal })), nil
}
