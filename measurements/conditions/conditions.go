// Package conditions times objects of any kind from their creation, or a new generation, to a status condition.
package conditions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
	"github.com/plimsoll/plimsoll/measurements/internal/timing"
	"github.com/plimsoll/plimsoll/reports"
)

const (
	methodName     = "ConditionLatency"
	defaultTimeout = 5 * time.Minute
	objectsNamed   = 3
)

var (
	latencyMetric    = framework.MetricInfo{Name: "latency", Unit: reports.Seconds, Better: reports.Lower, Distribution: true, Doc: "From an object's creation, or a new generation, to the condition."}
	readyMetric      = framework.MetricInfo{Name: "ready", Unit: reports.Count, Better: reports.Higher, Exact: true, Doc: "Objects that have the condition at the gather."}
	failedMetric     = framework.MetricInfo{Name: "failed", Unit: reports.Count, Better: reports.Lower, Exact: true, Doc: "Objects that have the failed condition at the gather, or were deleted with it."}
	unfinishedMetric = framework.MetricInfo{Name: "unfinished", Unit: reports.Count, Better: reports.Lower, Exact: true, Doc: "Objects that have neither condition at the gather."}
	abandonedMetric  = framework.MetricInfo{Name: "abandoned", Unit: reports.Count, Better: reports.Lower, Doc: "Objects that were deleted while they were being timed."}
)

// Config selects objects, and names the condition to wait for.
type Config struct {
	APIVersion    string `json:"apiVersion"    doc:"Such as example.com/v1. Required."`
	Kind          string `json:"kind"          doc:"Any kind with status.conditions. Required."`
	Namespace     string `json:"namespace"     doc:"Default: all namespaces."`
	Name          string `json:"name"          doc:"One object. Default: all that labelSelector matches."`
	LabelSelector string `json:"labelSelector" doc:"Selects objects by label."`

	Condition       string        `json:"condition"       doc:"Type=Status. Default: Ready=True."`
	FailedCondition string        `json:"failedCondition" doc:"Type=Status of an object that has failed."`
	Count           *int          `json:"count"           doc:"How many objects a gather waits for. Default: all that exist, and at least one."`
	Timeout         time.Duration `json:"timeout"         doc:"How long a gather waits. Default: 5m."`
}

// Validate reports all that is wrong with the config.
func (c Config) Validate() error {
	_, _, err := c.conditions()
	if c.APIVersion == "" || c.Kind == "" {
		err = errors.Join(err, errors.New("apiVersion and kind are required"))
	}
	return errors.Join(err, selection.Validate(c.query()),
		selection.NotNegative("count", ptr.Deref(c.Count, 0)), selection.NotNegative("timeout", c.Timeout))
}

func (c Config) conditions() (good, bad wanted, err error) {
	good, err = parseWanted("condition", cmp.Or(c.Condition, "Ready"))
	if err != nil || c.FailedCondition == "" {
		return good, bad, err
	}
	if bad, err = parseWanted("failedCondition", c.FailedCondition); bad == good {
		err = fmt.Errorf("condition and failedCondition are both %s", good)
	}
	return good, bad, err
}

func (c Config) query() framework.Query {
	return framework.Query{APIVersion: c.APIVersion, Kind: c.Kind, Namespace: c.Namespace, Name: c.Name, LabelSelector: c.LabelSelector}
}

// Methods describes ConditionLatency to scenario files.
func Methods() []framework.Method {
	return []framework.Method{framework.Define(framework.Method{
		Name:     methodName,
		Summary:  "Times objects of any kind from creation, or a new generation, to a condition.",
		PassRule: "Within the timeout count objects (by default all, and at least one) have the condition, and none has failed.",
		Metrics:  []framework.MetricInfo{latencyMetric, readyMetric, failedMetric, unfinishedMetric, abandonedMetric},
	}, New)}
}

type state int

const (
	unfinished state = iota
	ready
	failed
)

type tracked struct {
	object *framework.Object[status]
	state  state
	// since is set while the object is being timed.
	since timing.Moment
}

// Measurement is ConditionLatency.
type Measurement struct {
	config    Config
	good, bad wanted
	env       *framework.Env
	loop      *framework.Loop

	objects map[types.UID]*tracked
	// counts are by state. A failure still counts after its object is deleted.
	counts                   [3]int
	seen, abandoned, untimed int
	everReady                bool
	latency                  reports.Samples
	slowest                  timing.Slowest
	timeline                 reports.Timeline
}

// New returns a measurement that is not yet started.
func New(config Config) *Measurement { return &Measurement{config: config} }

// Start begins to watch. The kind need not be served yet. A second Start does nothing.
func (m *Measurement) Start(ctx context.Context, env *framework.Env) error {
	if err := m.config.Validate(); err != nil || m.loop != nil {
		return err
	}
	*m = Measurement{config: m.config, env: env, objects: map[types.UID]*tracked{}}
	m.good, m.bad, _ = m.config.conditions()
	loop := env.NewLoop()
	framework.Watch(loop, view, m.config.query(), m.onEvent)
	if err := loop.Sync(ctx); err != nil {
		loop.Close()
		return err
	}
	m.loop = loop
	return nil
}

func (m *Measurement) onEvent(e framework.Event[status]) {
	uid := cmp.Or(e.New, e.Old).UID
	t := m.objects[uid]
	switch {
	case e.New != nil && !e.New.Value.deleting:
		if t == nil {
			t = &tracked{}
			m.objects[uid] = t
			m.seen++
		} else {
			m.counts[t.state]--
		}
		m.advance(t, e)
		m.counts[t.state]++
	case t != nil:
		delete(m.objects, uid)
		if t.state != failed {
			m.counts[t.state]--
		}
		if t.state == unfinished && !t.since.IsZero() {
			m.abandoned++
		}
	}
	m.timeline.Set(e.At, float64(m.counts[ready]))
}

func (m *Measurement) advance(t *tracked, e framework.Event[status]) {
	s, at := &e.New.Value, timing.Of(e)
	t.object, t.state = e.New, unfinished
	if s.has(m.bad) {
		t.state = failed
	} else if s.has(m.good) {
		t.state, m.everReady = ready, true
	}
	changed := !e.Initial && (e.Old == nil || e.Old.Value.generation != s.generation)
	if changed && t.since.IsZero() {
		// A condition that holds at once was not earned by this change, unless the steps between went unseen.
		if t.state == ready && e.Old != nil && s.find(m.good.name).observed == 0 {
			m.untimed++
			return
		}
		if t.state == ready && !e.Partial {
			return
		}
		t.since = at
	}
	if t.state == ready && !t.since.IsZero() {
		m.slowest.Offer(e.New.Namespace, e.New.Name, timing.Record(&m.latency, t.since, at))
		t.since = timing.Moment{}
	}
}

// Gather waits until enough objects have the condition or have failed, for at most the timeout.
func (m *Measurement) Gather(ctx context.Context) (reports.Result, error) {
	return m.GatherWith(ctx, m.config)
}

// GatherWith is Gather with another count or timeout. The rest of the config must be as it was.
func (m *Measurement) GatherWith(ctx context.Context, config Config) (reports.Result, error) {
	if m.loop == nil {
		return reports.Result{}, selection.ErrNotStarted
	}
	if good, bad, _ := config.conditions(); config.query() != m.config.query() || good != m.good || bad != m.bad {
		return reports.Result{}, selection.ErrChanged
	}
	if err := config.Validate(); err != nil {
		return reports.Result{}, err
	}
	evidence := func() bool { return m.seen > 0 || config.Name == "" && ptr.Deref(config.Count, 1) == 0 }
	done := func() bool {
		if config.Count == nil {
			return evidence() && m.counts[unfinished] == 0
		}
		return evidence() && m.counts[ready]+m.counts[failed] >= *config.Count
	}
	result, timeout := reports.Result{Method: methodName}, cmp.Or(config.Timeout, defaultTimeout)
	m.loop.Settle(ctx, framework.State, timeout, done, func(stale error) {
		if evidence() {
			m.measure(&result, stale)
		}
		what := selection.Describe(config.Kind, config.query())
		switch {
		case stale != nil:
			result.Doubt(stale.Error())
			return
		case !evidence() && (config.Name != "" || config.Count != nil):
			result.Decide("", reports.Fail, fmt.Sprintf("no %s appeared within %v", what, timeout))
			return
		case !evidence():
			result.Doubt("no " + what + " was seen")
			return
		case config.Count == nil:
			result.Require("unfinished == 0", m.describe(unfinished, m.good))
			if !m.everReady && m.counts == [3]int{} {
				result.Doubt(fmt.Sprintf("every %s was deleted before it had %s", what, m.good))
			}
		case done():
			result.Decide(readyMetric.Name, reports.Pass, "")
		default:
			result.Require(fmt.Sprintf("ready >= %d", *config.Count), m.describe(unfinished, m.good))
		}
		result.Require("failed == 0", m.describe(failed, m.bad))
	})
	return result, nil
}

func (m *Measurement) measure(result *reports.Result, stale error) {
	now, latency, spells := m.env.Now(), m.latency.Clone(), m.loop.BlindSpells()
	for _, t := range m.objects {
		if t.state == unfinished && !t.since.IsZero() && stale == nil {
			latency.AddUnfinished(now.Sub(t.since.At).Seconds())
		}
	}
	result.AddSamples(latencyMetric.Like(), latency)
	timing.AllowForUnseen(result, spells, stale)
	gauge := func(info framework.MetricInfo, s state) reports.Metric {
		return timing.Gauge(info.Of(float64(m.counts[s]), m.seen), stale)
	}
	failures := gauge(failedMetric, failed)
	if m.config.FailedCondition != "" {
		failures = timing.Total(failures, spells, stale) // an object may have failed and gone unseen
	}
	result.Add(gauge(readyMetric, ready), failures, gauge(unfinishedMetric, unfinished),
		timing.Total(abandonedMetric.Of(float64(m.abandoned), m.seen), spells, stale))
	result.AddTimeline(readyMetric.Like(), &m.timeline, now)
	m.slowest.Note(result)
	if names := m.describe(unfinished, m.good); names != "" {
		result.Notes = append(result.Notes, "unfinished: "+names)
	}
	if m.untimed > 0 {
		result.Notes = append(result.Notes, fmt.Sprintf("new generations not timed, as the status has no observedGeneration: %d", m.untimed))
	}
}

// describe names the first few objects in a state, with where their condition stands.
func (m *Measurement) describe(s state, w wanted) string {
	var lines []string
	for _, t := range m.objects {
		if t.state == s {
			lines = append(lines, timing.Name(t.object.Namespace, t.object.Name)+": "+t.object.Value.describe(w.name))
		}
	}
	slices.Sort(lines)
	if more := len(lines) - objectsNamed; more > 0 {
		lines = append(lines[:objectsNamed], fmt.Sprintf("and %d more", more))
	}
	return strings.Join(lines, "; ")
}

// Close ends the watches before the environment does.
func (m *Measurement) Close() {
	if m.loop != nil {
		m.loop.Close()
	}
}
