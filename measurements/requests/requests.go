// Package requests judges the requests that a scenario's own steps send.
package requests

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/framework/sent"
	"github.com/plimsoll/plimsoll/reports"
)

// overdue is the age of a worker's last batch at which a stall could be hiding behind it.
const overdue = 2 * sent.BatchEvery

var requestLabels = []framework.Label{
	{Name: "verb", Values: []string{"create", "delete", "get", "list", "patch", "watch"}},
	{Name: "resource", Check: reports.CheckResourceName},
}

var (
	latencyMetric = framework.MetricInfo{
		Name: "latency", Unit: reports.Seconds, Better: reports.Lower, Distribution: true, Labels: requestLabels,
		Doc: "From the planned send to the end of the reply, by verb and resource.",
	}
	serviceMetric = framework.MetricInfo{
		Name: "service", Unit: reports.Seconds, Better: reports.Lower, Distribution: true, Labels: requestLabels,
		Doc: "From the real send to the end of the reply, by verb and resource.",
	}
	requestsMetric = framework.MetricInfo{
		Name: "requests", Unit: reports.Count, Better: reports.Neutral,
		Doc: "Requests that have ended.",
	}
	errorsMetric = framework.MetricInfo{
		Name: "errors", Unit: reports.Count, Better: reports.Lower, Adds: true,
		Labels: []framework.Label{{Name: "code", Check: reports.CheckStatusCode}},
		Doc:    "Failed attempts, retried or not, by the label code. The code is none if there was no reply.",
	}
	retriesMetric = framework.MetricInfo{
		Name: "retries", Unit: reports.Count, Better: reports.Lower,
		Doc: "Attempts at a write after the first attempt. Reads are never retried.",
	}
	starvedMetric = framework.MetricInfo{
		Name: "starved", Unit: reports.Count, Better: reports.Neutral,
		Doc: "Requests that were due or under way while the load generator was short of CPU.",
	}
	bytesMetric = framework.MetricInfo{
		Name: "bytes", Unit: reports.Bytes, Better: reports.Neutral,
		Doc: "The size of the replies to gets and lists.",
	}
	rateMetric = framework.MetricInfo{
		Name: "rate", Unit: reports.PerSecond, Better: reports.Higher,
		Doc: "Requests per second of phases, requests and churn steps, over the time in which any of those ran.",
	}
	achievedMetric = framework.MetricInfo{
		Name: "rate.achieved", Unit: reports.Ratio, Better: reports.Higher,
		Doc: "The rate reached as a share of the rate asked for. With several loads, the lowest share.",
	}
)

// Methods describes RequestLatency to scenario files.
func Methods() []framework.Method {
	return []framework.Method{fold.Define(framework.Method{
		Name:    "RequestLatency",
		Summary: "Times the run's own requests from when they were planned, and counts their errors.",
		PassRule: "There are no errors, and no load that is behind its schedule is below 95% of its rate. " +
			"If the load generator is the cause, or there was no request, the result is inconclusive.",
		Metrics: []framework.MetricInfo{
			latencyMetric, serviceMetric, requestsMetric, errorsMetric, retriesMetric,
			starvedMetric, bytesMetric, rateMetric, achievedMetric,
		},
		NeedsStart:   true,
		MeasuresLoad: true,
	}, func() *latency { return &latency{} })}
}

// config has no params: the labels in an expectation pick the requests.
type config struct{}

type latency struct {
	ended sent.Tally
	// pending holds the slow requests that are under way.
	pending map[uint64]pending
	loads   map[uint64]load
	// shares holds the latest batch of each worker's share that has not ended.
	shares map[uint64]share
}

type share struct {
	pending []sent.Request
	lost    bool
	at      time.Time
}

type pending struct {
	sent.Request
	at time.Time
}

type load struct {
	sent.Pace
	at time.Time
}

func (m *latency) Attach(sources *fold.Sources, _ config) error {
	*m = latency{pending: map[uint64]pending{}, loads: map[uint64]load{}, shares: map[uint64]share{}}
	// These are always given, so that a rule on one has a zero to judge.
	commonCodes := []int{
		sent.NoReply, http.StatusTooManyRequests, http.StatusInternalServerError, http.StatusServiceUnavailable, http.StatusGatewayTimeout,
	}
	for _, code := range commonCodes {
		m.ended.CountErrors(code, 0)
	}
	sent.Requests.Listen(sources, nil, func(r sent.Request) { m.onRequest(r, sources.Now()) })
	sent.Paces.Listen(sources, nil, func(p sent.Pace) { m.loads[p.Load] = load{p, sources.Now()} })
	return nil
}

func (m *latency) onRequest(r sent.Request, now time.Time) {
	switch {
	case r.Batch != nil:
		m.onBatch(r.Batch, now)
	case r.Pending:
		m.ended.Of(r.Kind())
		m.pending[r.Slow] = pending{r, now}
	default:
		delete(m.pending, r.Slow)
		m.ended.Add(r)
	}
}

func (m *latency) onBatch(b *sent.Batch, now time.Time) {
	m.ended.Merge(&b.Ended)
	for _, r := range b.Pending {
		m.ended.Of(r.Kind())
	}
	if b.Last {
		delete(m.shares, b.Source)
		return
	}
	m.shares[b.Source] = share{pending: b.Pending, lost: b.Lost, at: now}
}

func (m *latency) Write(sheet *fold.Sheet, _ config) {
	requests := m.ended.Requests
	sheet.Given(requestsMetric.Of(float64(requests), requests))
	doubt := m.doubtAboutWorkers(sheet.Now())
	if len(m.ended.Kinds) == 0 {
		sheet.Decide(requestsMetric.Name, reports.Inconclusive, cmp.Or(doubt, "the run sent no request after the start"))
		return
	}
	sheet.Decide("", reports.Pass, "")
	if doubt != "" {
		sheet.Doubt(doubt)
	}
	underWay := m.underWay()
	m.writeTimings(sheet, underWay)
	m.writeErrors(sheet)
	m.writeRates(sheet)
	sheet.Given(
		retriesMetric.Of(float64(m.ended.Retries), requests),
		starvedMetric.Of(float64(m.ended.Starved), requests),
		bytesMetric.Of(float64(m.ended.Bytes), requests),
	)
	if m.ended.Starved > 0 {
		sheet.Notef("the load generator was short of CPU during %d of %d requests, whose times may be its own and not the server's",
			m.ended.Starved, requests)
	}
	if m.ended.CaughtUp > 0 {
		sheet.Notef("%d of %d requests were sent late while a load caught up with its schedule: that wait counts only in the upper bounds",
			m.ended.CaughtUp, requests)
	}
	if len(underWay) > 0 {
		sheet.Notef("%d slow requests are still under way, and count from their age upward", len(underWay))
	}
}

// underWay returns the slow requests that have not ended, both the run's own and its workers'.
func (m *latency) underWay() []pending {
	all := slices.Collect(maps.Values(m.pending))
	for _, s := range m.shares {
		for _, r := range s.pending {
			all = append(all, pending{r, s.at})
		}
	}
	return all
}

// doubtAboutWorkers says why requests of a worker may be missing, or returns "".
func (m *latency) doubtAboutWorkers(now time.Time) (doubt string) {
	for _, source := range slices.Sorted(maps.Keys(m.shares)) {
		s := m.shares[source]
		if s.lost {
			return "a worker was lost, and with it the times of its last requests"
		}
		if silence := now.Sub(s.at); silence > overdue && doubt == "" {
			doubt = "a worker has not told of its requests for " + reports.Seconds.Format(silence.Seconds())
		}
	}
	return doubt
}

func (m *latency) writeTimings(sheet *fold.Sheet, underWay []pending) {
	unsent := 0
	for _, l := range m.loads {
		unsent += l.Unsent
	}
	for _, kind := range slices.SortedFunc(maps.Keys(m.ended.Kinds), sent.Kind.Compare) {
		var unfinished sent.Timings
		for _, p := range underWay {
			if p.Kind() == kind {
				unfinished.Add(p.Request, sheet.Now().Sub(p.at))
			}
		}
		part := sheet.With("verb", kind.Verb).With("resource", kind.Resource)
		writeSpread(part, latencyMetric, &m.ended.Kinds[kind].Latency, &unfinished.Latency, unsent)
		writeSpread(part, serviceMetric, &m.ended.Kinds[kind].Service, &unfinished.Service, 0)
	}
}

func (m *latency) writeErrors(sheet *fold.Sheet) {
	for _, code := range slices.Sorted(maps.Keys(m.ended.Errors)) {
		label, meaning := strconv.Itoa(code), http.StatusText(code)
		switch code {
		case sent.NoReply:
			label, meaning = "none", "no reply came"
		case http.StatusTooManyRequests:
			meaning = "the server's priority and fairness refused them"
		}
		part := sheet.With("code", label)
		part.Given(errorsMetric.Of(float64(m.ended.Errors[code]), m.ended.Requests))
		if m.ended.Errors[code] > 0 {
			part.Require(fold.Exactly(errorsMetric.Name, 0), meaning)
		}
	}
}

func (m *latency) writeRates(sheet *fold.Sheet) {
	loads := slices.SortedFunc(maps.Values(m.loads), func(a, b load) int {
		return cmp.Or(a.at.Add(-a.Elapsed).Compare(b.at.Add(-b.Elapsed)), cmp.Compare(a.Load, b.Load))
	})
	requests := 0
	for _, l := range loads {
		requests += l.Requests
	}
	if busy := busyTime(loads); busy > 0 {
		sheet.Given(rateMetric.Of(float64(requests)/busy.Seconds(), requests))
	}

	scheduled := slices.DeleteFunc(loads, func(l load) bool { return !l.Scheduled })
	if len(scheduled) == 0 {
		return
	}
	// A starved load sets no upper bound, because the server might have taken its whole rate.
	low, high := 1.0, 1.0
	for _, l := range scheduled {
		low = min(low, l.Achieved)
		if !l.Starved {
			high = min(high, l.Achieved)
		}
		if l.MissedRate() {
			writeMissedRate(sheet, l.Pace)
		}
	}
	sheet.Given(achievedMetric.Of(low, requests).Between(low, high))
}

// busyTime returns the time in which any load ran. The loads must be in the order of their starts.
func busyTime(loads []load) (busy time.Duration) {
	var until time.Time
	for _, l := range loads {
		if l.at.After(until) {
			busy += min(l.Elapsed, l.at.Sub(until))
			until = l.at
		}
	}
	return busy
}

func writeMissedRate(sheet *fold.Sheet, pace sent.Pace) {
	verdict, cause := reports.Fail, "the server held its requests up"
	if pace.Starved {
		verdict, cause = reports.Inconclusive, "the load generator could not keep up"
	}
	reason := fmt.Sprintf("step %q reached %s of its rate: %s", pace.Step, reports.Ratio.Format(pace.Achieved), cause)
	sheet.Decide(achievedMetric.Name, verdict, reason)
}
