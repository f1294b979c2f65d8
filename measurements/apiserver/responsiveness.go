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
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
	"github.com/plimsoll/plimsoll/reports"
)

const (
	responsivenessName = "APIResponsiveness"
	requestFamily      = "apiserver_request_sli_duration_seconds"
	watchListFamily    = "apiserver_watch_list_duration_seconds"
	resourceLimit      = time.Second
	collectionLimit    = 30 * time.Second
)

var callLabels = []framework.Label{
	{Name: "verb", Values: []string{"GET", "LIST", "WATCHLIST", "POST", "PUT", "PATCH", "APPLY", "DELETE", "DELETECOLLECTION"}},
	{Name: "resource", Check: reports.CheckResourceName},
	{Name: "subresource"},
	{Name: "scope", Values: []string{"resource", "namespace", "cluster"}},
}

var (
	latencyMetric = framework.MetricInfo{
		Name: "latency", Unit: reports.Seconds, Better: reports.Lower, Distribution: true,
		Labels: callLabels,
		Doc:    "Call latency by the labels verb, resource, subresource and scope. Its range is the histogram's bucket.",
	}
	callsMetric = framework.MetricInfo{
		Name: "calls", Unit: reports.Count,
		Labels: callLabels,
		Doc:    "Calls, by the same labels.",
	}
	slowMetric = framework.MetricInfo{
		Name: "slow_calls", Unit: reports.Count, Better: reports.Lower,
		Labels: callLabels,
		Doc: "Calls that took over 1s, or over 5s for a list in a namespace and 30s for a list of the cluster. It has the " +
			"labels of latency.",
	}
	serversMetric = framework.MetricInfo{
		Name: "servers_unseen", Unit: reports.Count, Better: reports.Lower,
		Doc: "Live API servers that answered no scrape. Absent if their leases cannot be read.",
	}
)

// ResponsivenessConfig is the params of APIResponsiveness. All but Period may be given anew at each gather.
type ResponsivenessConfig struct {
	SingleResourceThreshold time.Duration `json:"singleResourceThreshold" default:"1s" min:"0" limit:"nonzero" doc:"The limit on p99 for calls on one object. Other calls have 30s."`
	Thresholds              []Threshold   `json:"thresholds" limit:"true" doc:"Limits on p99 for particular calls. One that matches no call makes the result inconclusive."`
	AllowedSlowCalls        int           `json:"allowedSlowCalls" min:"0" doc:"A kind of call with no more slow calls than this is within its limit. Default: none is excused."`
	ReportOnly              bool          `json:"reportOnly"              doc:"Note the calls that break their limit, and do not fail."`
	Period                  time.Duration `json:"period"                  default:"30s" min:"0" doc:"Time between scrapes, which bounds what a restart loses."`

	// OptionalRelaxations lets a threshold match no call, if it only raises the limit that the call would have
	// anyway. ClusterLoader2's configs share such thresholds between tests that make different calls.
	OptionalRelaxations bool `json:"-"`
}

// Needs says whether the limits are only reported.
func (c ResponsivenessConfig) Needs() framework.Needs {
	return framework.Needs{LimitsOff: c.ReportOnly}
}

// Threshold limits the p99 of one kind of call. Its other fields must all equal the call's.
type Threshold struct {
	Verb        string        `json:"verb"        doc:"Such as GET, LIST or PATCH."`
	Resource    string        `json:"resource"    doc:"Such as pods."`
	Subresource string        `json:"subresource" doc:"Such as status. Default: none."`
	Scope       string        `json:"scope"       doc:"resource, namespace or cluster."`
	Threshold   time.Duration `json:"threshold"   limit:"nonzero" doc:"The limit."`
}

// Validate reports all that is wrong with the config.
func (c ResponsivenessConfig) Validate() error {
	problems := []error{
		params.Validate(c),
	}
	for i, t := range c.Thresholds {
		hasScope := slices.Contains([]string{"resource", "namespace", "cluster"}, t.Scope)
		if t.Verb == "" || t.Resource == "" || t.Threshold <= 0 || !hasScope {
			problems = append(problems, fmt.Errorf(
				"threshold %d needs a verb, a resource, a scope of resource, namespace or cluster, and a threshold above zero", i+1))
		}
	}
	return errors.Join(problems...)
}

// callKind is a kind of API call, as the server's histograms label it.
type callKind struct{ verb, resource, subresource, scope string }

func (c callKind) String() string {
	return fmt.Sprintf("%s %s (%s)", c.verb, strings.TrimSuffix(c.resource+"/"+c.subresource, "/"), c.scope)
}

// callKindOf reports false for what has no latency SLO: watches, streams, and paths such as /readyz.
func callKindOf(s scrape.Series) (callKind, bool) {
	c := callKind{s.Labels["verb"], s.Labels["resource"], s.Labels["subresource"], s.Labels["scope"]}
	if s.Family == watchListFamily {
		c.verb = "WATCHLIST"
	}
	streams := []string{"log", "exec", "portforward", "attach", "proxy"}
	return c, c.resource != "" && c.verb != "WATCH" && c.verb != "CONNECT" && !slices.Contains(streams, c.subresource)
}

func (c callKind) isWrite() bool { return c.verb != "GET" && c.verb != "LIST" && c.verb != "WATCHLIST" }

func (c callKind) slowAbove() time.Duration {
	switch list := c.verb == "LIST" || c.verb == "WATCHLIST"; {
	case list && c.scope == "namespace":
		return 5 * time.Second
	case list && c.scope == "cluster":
		return collectionLimit
	default:
		return time.Second
	}
}

func (t Threshold) callKind() callKind {
	return callKind{strings.ToUpper(t.Verb), t.Resource, t.Subresource, t.Scope}
}

// limit returns the limit on a kind of call. Of several entries for one kind, the strictest counts.
func (c ResponsivenessConfig) limit(of callKind) time.Duration {
	var limits []time.Duration
	for _, t := range c.Thresholds {
		if t.callKind() == of {
			limits = append(limits, t.Threshold)
		}
	}
	if len(limits) == 0 {
		return c.defaultLimit(of)
	}
	return slices.Min(limits)
}

func (c ResponsivenessConfig) defaultLimit(of callKind) time.Duration {
	if of.scope == "resource" {
		return cmp.Or(c.SingleResourceThreshold, resourceLimit)
	}
	return collectionLimit
}

// unmatchedThresholds names the thresholds that had no call to judge.
func (c ResponsivenessConfig) unmatchedThresholds(calls map[callKind]scrape.Histogram) (names []string) {
	for _, t := range c.Thresholds {
		kind := t.callKind()
		optional := c.OptionalRelaxations && t.Threshold >= c.defaultLimit(kind)
		if _, called := calls[kind]; !called && !optional {
			names = append(names, kind.String())
		}
	}
	hasLimit := c.SingleResourceThreshold > 0
	optional := c.OptionalRelaxations && c.SingleResourceThreshold >= resourceLimit
	if hasLimit && !optional && !slices.ContainsFunc(slices.Collect(maps.Keys(calls)), c.hasSingleResourceLimit) {
		names = append(names, "one on a single object, for singleResourceThreshold")
	}
	return names
}

// hasSingleResourceLimit reports whether SingleResourceThreshold is the limit on a kind of call.
func (c ResponsivenessConfig) hasSingleResourceLimit(kind callKind) bool {
	hasOwnLimit := slices.ContainsFunc(c.Thresholds, func(t Threshold) bool { return t.callKind() == kind })
	return kind.scope == "resource" && !hasOwnLimit
}

func responsivenessMethod() framework.Method {
	return fold.Define[ResponsivenessConfig](framework.Method{
		Name:    responsivenessName,
		Summary: "Measures API call latency from the API server's own histograms.",
		PassRule: "There were calls, each kind's p99 is within 1s for one object and 30s for a collection, and neither a " +
			"restart nor a load balancer hid calls.",
		Metrics: []framework.MetricInfo{latencyMetric, callsMetric, slowMetric, unseenMetric, serversMetric},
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
	// ownWrites counts the run's own writes by resource, from the first round that may have missed a server.
	// If the servers that answered counted fewer, some server's calls went unseen.
	ownWrites map[string]float64
}

func (m *responsiveness) Attach(sources *fold.Sources, config ResponsivenessConfig) error {
	*m = responsiveness{}
	by := []string{"verb", "resource", "subresource", "scope"}
	families := []scrape.Family{{Name: requestFamily, By: by}, {Name: watchListFamily, By: by}}
	probe := scrape.Components(sources.Env(), cmp.Or(config.Period, defaultPeriod), families, clusters.APIServer)
	fold.Poll(sources, probe, func(r fold.Reading[scrape.Round]) {
		if r.Err != nil {
			return
		}
		m.last = r.Value
		m.totals.Add(m.last.Pages...)
		mayHaveMissedServer := len(m.last.Pages) != m.last.Servers
		if mayHaveMissedServer && m.ownWrites == nil {
			m.countOwnWrites(sources)
		}
	})
	return nil
}

func (m *responsiveness) countOwnWrites(sources *fold.Sources) {
	m.ownWrites = map[string]float64{}
	fold.Writes.Listen(sources, nil, func(kind string) {
		resource, _ := meta.UnsafeGuessKindToResource(schema.GroupVersionKind{Kind: kind})
		m.ownWrites[resource.Resource]++
	})
}

// calls returns the latency of each kind of call that was made since the start.
func (m *responsiveness) calls() map[callKind]scrape.Histogram {
	calls := map[callKind]scrape.Histogram{}
	for _, s := range append(m.totals.Increases(requestFamily), m.totals.Increases(watchListFamily)...) {
		if c, hasSLO := callKindOf(s); hasSLO && s.Buckets.Count() > 0 {
			calls[c] = calls[c].Plus(s.Buckets)
		}
	}
	return calls
}

func (m *responsiveness) Write(sheet *fold.Sheet, config ResponsivenessConfig) {
	totals := &m.totals
	calls := m.calls()
	writeCalls(sheet, config, calls)

	callsWentUnseen := func(metric, how string) {
		sheet.Notef("%s", how)
		if !config.ReportOnly {
			sheet.Decide(metric, reports.Inconclusive, how)
		}
	}
	sheet.Count(unseenMetric.Of(totals.Unseen.Seconds(), totals.Scrapes))
	if totals.Restarts > 0 || totals.Unseen > 0 {
		callsWentUnseen(unseenMetric.Name, lostToRestart("API server", totals))
	}
	if how := m.uncountedWrites(calls); how != "" {
		callsWentUnseen(serversMetric.Name, how)
	}
	m.writeServers(sheet)
}

// uncountedWrites names a resource of which the servers that answered counted fewer writes than the run made, if there is one.
func (m *responsiveness) uncountedWrites(calls map[callKind]scrape.Histogram) string {
	if m.last.Servers == 1 && m.totals.Processes <= 1 {
		return ""
	}
	counted := map[string]float64{}
	for c, latency := range calls {
		if c.isWrite() {
			counted[c.resource] += latency.Count()
		}
	}
	for _, resource := range slices.Sorted(maps.Keys(m.ownWrites)) {
		if counted[resource] < m.ownWrites[resource] {
			return fmt.Sprintf("the API servers that answered counted %v of the run's %v writes of %s",
				counted[resource], m.ownWrites[resource], resource)
		}
	}
	return ""
}

func (m *responsiveness) writeServers(sheet *fold.Sheet) {
	live, answered := m.last.Servers, m.totals.Processes
	if live == 0 {
		sheet.Notef("there may be other API servers, whose calls are not seen: %s", m.last.WhyNoServers)
		return
	}
	sheet.Given(serversMetric.Of(float64(max(live-answered, 0)), 1))
	if servers := max(live, answered); servers > 1 {
		sheet.Notef("%d of %d API servers answered: only their calls are seen, and only between their first and last answer",
			answered, servers)
	}
}

// slowestFirst sorts the calls by their p99, as a report may show only the first few.
func slowestFirst(calls map[callKind]scrape.Histogram) []callKind {
	return slices.SortedFunc(maps.Keys(calls), func(a, b callKind) int {
		_, _, p99OfA := calls[a].Quantile(0.99)
		_, _, p99OfB := calls[b].Quantile(0.99)
		return cmp.Or(
			cmp.Compare(p99OfB, p99OfA),
			cmp.Compare(calls[b].Count(), calls[a].Count()),
			cmp.Compare(a.String(), b.String()),
		)
	})
}

func writeCalls(sheet *fold.Sheet, config ResponsivenessConfig, calls map[callKind]scrape.Histogram) {
	if len(calls) == 0 {
		sheet.Doubt("the API server counted no call")
		return
	}
	breaches := map[reports.Verdict][]string{}
	for _, c := range slowestFirst(calls) {
		verdict, reason := writeCall(sheet, config, c, calls[c])
		breaches[verdict] = append(breaches[verdict], reason)
	}
	sheet.Decide(latencyMetric.Name+".p99", reports.Pass, "")
	if unmatched := config.unmatchedThresholds(calls); len(unmatched) > 0 && !config.ReportOnly {
		sheet.Doubt("a threshold was not judged, as there was no such call: " + selection.FirstFew(unmatched))
	}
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

// writeCall writes the figures of one kind of call, and holds its p99 against its limit.
func writeCall(sheet *fold.Sheet, config ResponsivenessConfig, c callKind, h scrape.Histogram) (_ reports.Verdict, reason string) {
	sheet = sheet.With("verb", c.verb).With("resource", c.resource).With("subresource", c.subresource).With("scope", c.scope)
	count := int(h.Count())
	slow := h.Above(c.slowAbove().Seconds())
	percentiles := h.Metrics(latencyMetric.Like())
	sheet.OfHistogram().Duration(percentiles...)
	sheet.Count(callsMetric.Of(h.Count(), count), slowMetric.Of(slow, count))

	limit := config.limit(c)
	_, low, high := h.Quantile(0.99)
	excused := config.AllowedSlowCalls > 0 && slow <= float64(config.AllowedSlowCalls)
	if high <= limit.Seconds() || excused {
		return reports.Pass, ""
	}
	p99 := percentiles[2]
	reason = fmt.Sprintf("p99 of %s is %s over %d calls, with a limit of %v", c, p99.Text(), count, limit)
	if low > limit.Seconds() {
		return reports.Fail, reason
	}
	return reports.Inconclusive, reason // the limit lies inside the bucket
}
