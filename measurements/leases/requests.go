package leases

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/reports"
)

var (
	metricLists = requestCount("lists",
		"List requests, by the labels code and reason. The code is none when no answer came.")
	metricWatches = requestCount("watches",
		"Watch requests, and errors inside a watch, by code and reason.")
	metricDeletes = requestCount("deletes",
		"Delete requests, by code and reason.")
	metricListLatency   = latency("list_latency", "The time of a list request, by code.")
	metricDeleteLatency = latency("delete_latency", "The time of a delete request, by code.")
)

var codeLabel = framework.Label{Name: "code", Check: reports.CheckStatusCode}

func requestCount(name, doc string) framework.MetricInfo {
	info := count(name, reports.Neutral, doc)
	info.Adds = true
	info.Labels = []framework.Label{codeLabel, {Name: "reason"}}
	return info
}

func latency(name, doc string) framework.MetricInfo {
	info := duration(name, reports.Neutral, doc)
	info.Distribution = true
	info.Labels = []framework.Label{codeLabel}
	return info
}

type requestKey struct {
	verb   string
	code   int
	reason string
}

// requestStats counts and times requests. The zero value is ready.
type requestStats struct {
	counts    map[requestKey]int
	latencies map[requestKey]*reports.Samples
}

func (c *requestStats) add(call framework.WatchRequest) {
	if c.counts == nil {
		c.counts, c.latencies = map[requestKey]int{}, map[requestKey]*reports.Samples{}
	}
	c.counts[requestKey{call.Verb, call.Code, call.Reason}]++
	if call.Verb == "watch" {
		return
	}
	key := requestKey{verb: call.Verb, code: call.Code}
	if c.latencies[key] == nil {
		c.latencies[key] = &reports.Samples{}
	}
	c.latencies[key].Add(call.Duration.Seconds())
}

// deletes counts the delete requests that were answered with a code.
func (c *requestStats) deletes(code int) int {
	if timed := c.latencies[requestKey{verb: "delete", code: code}]; timed != nil {
		return timed.Len()
	}
	return 0
}

func (c *requestStats) write(sheet *fold.Sheet) {
	var r reports.Result
	counted := map[string]framework.MetricInfo{"list": metricLists, "watch": metricWatches, "delete": metricDeletes}
	for _, key := range slices.SortedFunc(maps.Keys(c.counts), requestKey.compare) {
		m := counted[key.verb].Of(float64(c.counts[key]), c.counts[key])
		m.Labels = map[string]string{"code": key.codeLabel(), "reason": key.reason}
		r.Add(m)
	}
	timed := map[string]framework.MetricInfo{"list": metricListLatency, "delete": metricDeleteLatency}
	for _, key := range slices.SortedFunc(maps.Keys(c.latencies), requestKey.compare) {
		like := timed[key.verb].Like()
		like.Labels = map[string]string{"code": key.codeLabel()}
		r.AddSamples(like, c.latencies[key])
	}
	sheet.Given(r.Metrics...)
	sheet.Shapes(r.Distributions...)
}

func (k requestKey) compare(other requestKey) int {
	return cmp.Or(cmp.Compare(k.verb, other.verb), cmp.Compare(k.code, other.code), cmp.Compare(k.reason, other.reason))
}

func (k requestKey) codeLabel() string {
	if k.code == 0 {
		return "none"
	}
	return strconv.Itoa(k.code)
}
