package apiserver

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/params"
	"github.com/plimsoll/plimsoll/measurements/internal/scrape"
	"github.com/plimsoll/plimsoll/reports"
)

const (
	responsivenessName = "APIResponsiveness"
	requestFamily      = "apiserver_request_sli_duration_seconds"
	watchListFamily    = "apiserver_watch_list_duration_seconds"
	collectionLimit    = 30 * time.Second
)

var (
	latencyMetric = framework.MetricInfo{Name: "latency", Unit: reports.Seconds, Better: reports.Lower, Distribution: true, Doc: "Call latency by the labels verb, resource, subresource and scope. Its range is the histogram's bucket."}
	callsMetric   = framework.MetricInfo{Name: "calls", Unit: reports.Count, Doc: "Calls, by the same labels."}
	slowMetric    = framework.MetricInfo{Name: "slow_calls", Unit: reports.Count, Better: reports.Lower, Doc: "Calls over 1s, or 5s for a namespace's list and 30s for the cluster's, by the same labels."}
	serversMetric = framework.MetricInfo{Name: "servers_unseen", Unit: reports.Count, Better: reports.Lower, Doc: "Live API servers that answered no scrape. Absent if their leases cannot be read."}
)

// ResponsivenessConfig is the params of APIResponsiveness. All but Period may be given anew at each gather.
type ResponsivenessConfig struct {
	SingleResourceThreshold time.Duration `json:"singleResourceThreshold" default:"1s" min:"0" doc:"The limit on p99 for calls on one object. Other calls have 30s."`
	Thresholds              []Threshold   `json:"thresholds"              doc:"Limits on p99 for particular calls."`
	AllowedSlowCalls        int           `json:"allowedSlowCalls" min:"0" doc:"A kind of call with no more slow calls than this is within its limit. Default: none is excused."`
	ReportOnly              bool          `json:"reportOnly"              doc:"Note the calls that break their limit, and do not fail."`
	Period                  time.Duration `json:"period"                  default:"30s" min:"0" doc:"Time between scrapes, which bounds what a restart loses."`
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
		params.Validate(c),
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
func callOf(s scrape.Series) (call, bool) {
	c := call{s.Labels["verb"], s.Labels["resource"], s.Labels["subresource"], s.Labels["scope"]}
	if s.Family == watchListFamily {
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
	return fold.Define[ResponsivenessConfig](framework.Method{
		Name:     responsivenessName,
		Summary:  "Measures API call latency from the API server's own histograms.",
		PassRule: "There were calls, each kind's p99 is within 1s for one object and 30s for a collection, and neither a restart nor a load balancer hid calls.",
		Metrics:  []framework.MetricInfo{latencyMetric, callsMetric, slowMetric, unseenMetric, serversMetric},
	}, func() *responsiveness { return &responsiveness{} })
}

// NewResponsiveness returns APIResponsiveness, not yet started.
func NewResponsiveness(config ResponsivenessConfig) *fold.Measurement[ResponsivenessConfig] {
	return fold.New(responsivenessName, config, &responsiveness{})
}

type responsiveness struct {
	params.Adjuster[ResponsivenessConfig]
	totals scrape.Totals
	last   scrape.Round
	// wrote counts the run's own writes by resource, once a round may have missed a server.
	wrote map[string]float64
}

func (m *responsiveness) Attach(sources *fold.Sources, config ResponsivenessConfig) error {
	*m = responsiveness{}
	by := []string{"verb", "resource", "subresource", "scope"}
	families := []scrape.Family{{Name: requestFamily, By: by}, {Name: watchListFamily, By: by}}
	fold.Poll(sources, scrape.Components(sources.Env(), cmp.Or(config.Period, defaultPeriod), families, clusters.APIServer), func(r fold.Reading[scrape.Round]) {
		if r.Err != nil {
			return
		}
		m.totals.Add(r.Value.Pages...)
		if m.last = r.Value; m.wrote == nil && len(m.last.Pages) != m.last.Servers {
			m.wrote = map[string]float64{}
			fold.Writes.Listen(sources, nil, func(kind string) {
				resource, _ := meta.UnsafeGuessKindToResource(schema.GroupVersionKind{Kind: kind})
				m.wrote[resource.Resource]++
			})
		}
	})
	return nil
}

func (m *responsiveness) Write(sheet *fold.Sheet, config ResponsivenessConfig) {
	t := &m.totals
	calls, writes := map[call]scrape.Histogram{}, map[string]float64{}
	for _, s := range append(t.Increases(requestFamily), t.Increases(watchListFamily)...) {
		if c, ok := callOf(s); ok && s.Buckets.Count() > 0 {
			if calls[c] = calls[c].Plus(s.Buckets, 1); !slices.Contains([]string{"GET", "LIST", "WATCHLIST"}, c.verb) {
				writes[c.resource] += s.Buckets.Count()
			}
		}
	}
	judgeCalls(sheet, config, calls)
	hidden := func(metric, how string) {
		if sheet.Notef("%s", how); !config.ReportOnly {
			sheet.Decide(metric, reports.Inconclusive, how)
		}
	}
	if sheet.Count(unseenMetric.Of(t.Unseen.Seconds(), t.Scrapes)); t.Restarts > 0 || t.Unseen > 0 {
		hidden(unseenMetric.Name, lostToRestart("API server", t))
	}
	for _, resource := range slices.Sorted(maps.Keys(m.wrote)) {
		if writes[resource] < m.wrote[resource] && (m.last.Servers != 1 || t.Processes > 1) {
			hidden(serversMetric.Name, fmt.Sprintf("the API servers that answered counted %v of the run's %v writes of %s", writes[resource], m.wrote[resource], resource))
			break
		}
	}
	if m.last.Servers == 0 {
		sheet.Notef("there may be other API servers, whose calls are not seen: %s", m.last.WhyNoServers)
		return
	}
	sheet.Given(serversMetric.Of(float64(max(m.last.Servers-t.Processes, 0)), 1))
	if servers := max(m.last.Servers, t.Processes); servers > 1 {
		sheet.Notef("%d of %d API servers answered: only their calls are seen, and only between their first and last answer", t.Processes, servers)
	}
}

func judgeCalls(sheet *fold.Sheet, config ResponsivenessConfig, calls map[call]scrape.Histogram) {
	if len(calls) == 0 {
		sheet.Doubt("the API server counted no call")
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
		ofCall := sheet.With("verb", c.verb).With("resource", c.resource).With("subresource", c.subresource).With("scope", c.scope)
		count, slow := int(h.Count()), h.Above(c.slowAbove().Seconds())
		latency := h.Metrics(latencyMetric.Like())
		ofCall.Duration(latency...)
		ofCall.Count(callsMetric.Of(h.Count(), count), slowMetric.Of(slow, count))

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
	sheet.Decide(latencyMetric.Name+".p99", reports.Pass, "")
	for _, verdict := range []reports.Verdict{reports.Fail, reports.Inconclusive} {
		lines := breaches[verdict]
		for _, line := range lines {
			sheet.Notef("%s", line)
		}
		if len(lines) > 0 && !config.ReportOnly {
			sheet.Decide(latencyMetric.Name+".p99", verdict, strings.Join(lines[:min(len(lines), 3)], "; "))
		}
	}
}
