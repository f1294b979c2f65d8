// Package apicalls counts the requests of a process under test, exactly, at the proxy that its kubeconfig leads through.
package apicalls

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/framework/processes"
	"github.com/plimsoll/plimsoll/reports"
)

const methodName = "APICalls"

// Config is the params of APICalls.
type Config struct {
	Process string `json:"process" doc:"The name that a process step gives. Required."`
}

// Validate reports what is wrong with the config.
func (c Config) Validate() error {
	if c.Process == "" {
		return errors.New("process is required")
	}
	return nil
}

// Needs names the process that a scenario must start.
func (c Config) Needs() framework.Needs { return framework.Needs{Process: c.Process} }

var (
	callsMetric = framework.MetricInfo{
		Name: "calls", Unit: reports.Count, Better: reports.Neutral,
		Labels: []framework.Label{
			{Name: "verb", Values: processes.Verbs()},
			{Name: "resource", Check: reports.CheckResourceName},
			{Name: "code", Check: reports.CheckStatusCode},
		},
		Doc: "Requests by verb, resource and code. An expectation is about the sum of those that it matches.",
	}
	totalMetric = framework.MetricInfo{
		Name: "calls.total", Unit: reports.Count, Better: reports.Lower,
		Doc: "All requests. A watch is one, and a streamed list is a list and a watch.",
	}
	listsMetric = framework.MetricInfo{
		Name: "lists", Unit: reports.Count, Better: reports.Lower,
		Doc: "Lists, whether plain or streamed.",
	}
	writesMetric = framework.MetricInfo{
		Name: "writes", Unit: reports.Count, Better: reports.Lower,
		Doc: "Requests to create, update, patch or delete, whatever the answer. A dry run is none.",
	}
	changesMetric = framework.MetricInfo{
		Name: "changes", Unit: reports.Count, Better: reports.Neutral,
		Doc: "Writes that changed an object, other than an Event or a leader's lock. An operator that does nothing makes none.",
	}
	conflictsMetric = framework.MetricInfo{
		Name: "conflicts", Unit: reports.Count, Better: reports.Lower,
		Doc: "Requests that were answered with 409.",
	}
	bytesMetric = framework.MetricInfo{
		Name: "bytes", Unit: reports.Bytes, Better: reports.Lower,
		Doc: "The bodies of requests, answers and watches.",
	}
)

// Methods returns APICalls.
func Methods() []framework.Method {
	return []framework.Method{fold.Define[Config](framework.Method{
		Name:     methodName,
		Summary:  "Every request that a process makes to the API server, over all its replicas and restarts.",
		PassRule: "The process ran during the measurement, and has made a request at some time.",
		Metrics:  []framework.MetricInfo{callsMetric, totalMetric, listsMetric, writesMetric, changesMetric, conflictsMetric, bytesMetric},
	}, func() *counter { return &counter{} })}
}

// New returns a measurement that is not yet started.
func New(config Config) framework.Measurement { return fold.New(methodName, config, &counter{}) }

// tally is all that a process has asked for since it was started.
type tally struct {
	Started bool
	// Down says that no replica can make a request now, as each has ended or is paused.
	Down  bool `json:",omitempty"`
	Calls []count
	Bytes int64
	// Changes is nil in a recording of the first version.
	Changes *int64 `json:",omitempty"`
	// Served are the cluster's resources. They are read only at a gather.
	Served []string `json:",omitempty"`
}

type count struct {
	processes.Call
	Count int64
}

func read(set *processes.Set, name string) tally {
	calls, bytes := set.Calls(name)
	runs := set.Runs(name)
	isUp := func(run processes.Run) bool { return run.State == processes.Starting || run.State == processes.Ready }
	return tally{
		Started: len(runs) > 0, Down: !slices.ContainsFunc(runs, isUp),
		Calls: sortedCounts(calls), Bytes: bytes, Changes: ptr.To(set.Changes(name)),
	}
}

func sortedCounts(calls map[processes.Call]int64) (counts []count) {
	for call, n := range calls {
		counts = append(counts, count{call, n})
	}
	slices.SortFunc(counts, func(a, b count) int {
		return cmp.Or(cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.Verb, b.Verb), cmp.Compare(a.Code, b.Code))
	})
	return counts
}

// counter takes the difference between the proxy's counts at the start and at a gather.
type counter struct {
	first *tally
	last  tally
}

func (c *counter) Attach(sources *fold.Sources, config Config) error {
	*c = counter{}
	env := sources.Env()
	atStart := true
	probe := fold.Probe[tally]{
		Cumulative: true,
		Read: func(ctx context.Context) (tally, error) {
			t := read(env.Options().Processes, config.Process)
			if t.Started && !atStart {
				t.Served = servedResources(ctx, env.Config())
			}
			atStart = false
			return t, nil
		},
	}
	fold.Poll(sources, probe, func(r fold.Reading[tally]) {
		if r.Err == nil {
			c.first = cmp.Or(c.first, &r.Value)
			c.last = r.Value
		}
	})
	return nil
}

// downThroughout reports whether the process showed no sign of life from the start to now. Its zeros then mean nothing.
func (c *counter) downThroughout() bool {
	calls, _ := c.sinceStart()
	return c.first.Down && c.last.Down && len(calls) == 0
}

// sinceStart returns the calls that were made during the measurement, by their labels, and how many were writes.
func (c *counter) sinceStart() (calls []count, writes int64) {
	before := map[processes.Call]int64{}
	for _, call := range c.first.Calls {
		before[call.Call] = call.Count
	}
	byLabels := map[processes.Call]int64{}
	for _, call := range c.last.Calls {
		n := call.Count - before[call.Call]
		if n == 0 {
			continue
		}
		if call.Writes() {
			writes += n
		}
		call.DryRun = false // no label tells a dry run apart
		byLabels[call.Call] += n
	}
	return sortedCounts(byLabels), writes
}

func (c *counter) Write(sheet *fold.Sheet, config Config) {
	switch {
	case !c.last.Started || c.downThroughout():
		sheet.Doubt(fmt.Sprintf("process %s is not running", config.Process))
		return
	case len(c.last.Calls) == 0:
		sheet.Doubt(fmt.Sprintf("process %s has never made a request: does it use $KUBECONFIG?", config.Process))
		return
	}
	calls, writes := c.sinceStart()
	var total, lists, conflicts float64
	for _, call := range calls {
		n := float64(call.Count)
		labelled := sheet.With("verb", call.Verb).With("resource", call.Resource).With("code", strconv.Itoa(call.Code))
		labelled.Count(callsMetric.Of(n, int(n)))
		total += n
		if call.Verb == "list" {
			lists += n
		}
		switch call.Code {
		case http.StatusConflict:
			conflicts += n
		case http.StatusForbidden:
			sheet.Notef("%s %s was forbidden %.0f times", call.Verb, call.Resource, n)
		}
	}
	samples := int(total)
	all := totalMetric.Of(total, samples)
	all.Split = map[string][]string{
		"verb":     processes.Verbs(),
		"resource": append([]string{}, c.last.Served...),
		"code":     {},
	}
	sheet.Count(all, listsMetric.Of(lists, samples), writesMetric.Of(float64(writes), samples), conflictsMetric.Of(conflicts, samples),
		bytesMetric.Of(float64(c.last.Bytes-c.first.Bytes), samples))
	if c.first.Changes != nil && c.last.Changes != nil {
		sheet.Count(changesMetric.Of(float64(*c.last.Changes-*c.first.Changes), samples))
	}
	sheet.Decide("", reports.Pass, "")
}
