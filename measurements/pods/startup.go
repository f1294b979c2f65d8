package pods

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/measurements/internal/podview"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
	"github.com/plimsoll/plimsoll/measurements/internal/timing"
	"github.com/plimsoll/plimsoll/reports"
)

const (
	startupName      = "PodStartupLatency"
	defaultThreshold = 5 * time.Second
)

// StartupConfig selects pods, and bounds their start-up time.
type StartupConfig struct {
	Namespace     string `json:"namespace"     doc:"Default: all namespaces."`
	LabelSelector string `json:"labelSelector" doc:"Selects pods by label."`
	FieldSelector string `json:"fieldSelector" doc:"Selects pods by field."`

	Threshold       time.Duration `json:"threshold"       doc:"The limit on each percentile of startup. Default: 5s."`
	Perc50Threshold time.Duration `json:"perc50Threshold" doc:"The limit on startup.p50. Default: threshold."`
	Perc90Threshold time.Duration `json:"perc90Threshold" doc:"The limit on startup.p90. Default: threshold."`
	Perc99Threshold time.Duration `json:"perc99Threshold" doc:"The limit on startup.p99. Default: threshold."`
	Timeout         time.Duration `json:"timeout"         doc:"How long a gather waits for unfinished pods. Default: it does not wait."`

	MapEventsByOrder bool   `json:"mapEventsByOrder" doc:"No effect, as in ClusterLoader2."`
	SchedulerName    string `json:"schedulerName"    doc:"No effect, as in ClusterLoader2."`
}

// Validate reports all that is wrong with the config.
func (c StartupConfig) Validate() error {
	return errors.Join(selection.Validate(c.query()), selection.NotNegative("timeout", c.Timeout),
		selection.NotNegative("threshold", c.Threshold), selection.NotNegative("perc50Threshold", c.Perc50Threshold),
		selection.NotNegative("perc90Threshold", c.Perc90Threshold), selection.NotNegative("perc99Threshold", c.Perc99Threshold))
}

func (c StartupConfig) query() framework.Query {
	return framework.Query{Namespace: c.Namespace, LabelSelector: c.LabelSelector, FieldSelector: c.FieldSelector}
}

// The stretches of a pod's start.
const (
	toReady = iota
	toScheduled
	toRunning
	scheduledToRunning
	stretches
)

func latency(name, doc string) framework.MetricInfo {
	return framework.MetricInfo{Name: name, Doc: doc, Unit: reports.Seconds, Better: reports.Lower, Distribution: true}
}

var (
	stretchMetrics = [stretches]framework.MetricInfo{
		toReady:            latency("startup", "From first seen to Ready."),
		toScheduled:        latency("schedule", "From first seen to bound to a node."),
		toRunning:          latency("create_to_run", "From first seen to the phase Running."),
		scheduledToRunning: latency("schedule_to_run", "From bound to a node to the phase Running."),
	}
	startedMetric    = framework.MetricInfo{Name: "started", Unit: reports.Count, Better: reports.Neutral, Doc: "New pods that became Ready, or ran to success."}
	unfinishedMetric = framework.MetricInfo{Name: "unfinished", Unit: reports.Count, Better: reports.Lower, Exact: true, Doc: "New pods that have not been Ready yet."}
	abandonedMetric  = framework.MetricInfo{Name: "abandoned", Unit: reports.Count, Better: reports.Lower, Doc: "New pods that were deleted before they were Ready."}
	failedMetric     = framework.MetricInfo{Name: "failed", Unit: reports.Count, Better: reports.Lower, Exact: true, Doc: "New pods that failed before they were Ready."}
)

func startupMetrics() []framework.MetricInfo {
	metrics := append(stretchMetrics[:], startedMetric, unfinishedMetric, abandonedMetric, failedMetric)
	for _, class := range []string{"stateless", "stateful"} {
		for _, m := range stretchMetrics {
			metrics = append(metrics, latency(class+"."+m.Name, m.Name+" of "+class+" pods alone. Present once a pod has had a persistent volume."))
		}
	}
	return metrics
}

type latencies [stretches]reports.Samples

func (l *latencies) clone() *latencies {
	var c latencies
	for i := range l {
		c[i] = *l[i].Clone()
	}
	return &c
}

// classes holds the samples. Until there is a stateful pod, all pods are stateless, and one set does for both.
type classes struct{ all, stateless, stateful *latencies }

func (c *classes) of(pod *podview.Pod) [2]*latencies {
	if !pod.Stateful {
		return [2]*latencies{c.all, c.stateless}
	}
	if c.stateful == nil {
		c.stateless, c.stateful = c.all.clone(), &latencies{}
	}
	return [2]*latencies{c.all, c.stateful}
}

// starting is a new pod that has not been Ready yet.
type starting struct {
	pod                *podview.Object
	created, scheduled timing.Moment
	running            bool
}

// StartupLatency is PodStartupLatency.
type StartupLatency struct {
	config StartupConfig
	env    *framework.Env
	loop   *framework.Loop

	starting                   map[types.UID]*starting
	samples                    classes
	slowest                    timing.Slowest
	earlier, abandoned, failed int
	firstFailure               string
}

// NewStartupLatency returns a measurement that is not yet started.
func NewStartupLatency(config StartupConfig) *StartupLatency { return &StartupLatency{config: config} }

// Start begins to watch. Pods that exist already give no sample. A second Start does nothing.
func (m *StartupLatency) Start(ctx context.Context, env *framework.Env) (err error) {
	if err := m.config.Validate(); err != nil || m.loop != nil {
		return err
	}
	m.env, m.starting, m.samples = env, map[types.UID]*starting{}, classes{all: &latencies{}}
	m.loop, err = podview.Follow(ctx, env, m.config.query(), m.onPod)
	return err
}

func (m *StartupLatency) onPod(e podview.Event) {
	at := timing.Of(e)
	var s *starting
	switch {
	case e.Old == nil && (e.Initial || !e.Partial && e.New.Value.Phase != podview.Pending):
		m.earlier++ // a pod is created Pending, so this one only came into the selector
		return
	case e.Old == nil:
		s = &starting{created: at}
		m.starting[e.New.UID] = s
	case e.Old.Value.Ready:
		return
	default:
		if s = m.starting[e.Old.UID]; s == nil {
			return
		}
	}
	switch {
	case e.New == nil || e.New.Value.Terminating:
		m.abandoned++
	case e.New.Value.Phase == podview.Failed:
		if m.failed++; m.failed == 1 {
			m.firstFailure = "pod " + podview.Name(e.New) + ": " + e.New.Value.Why()
		}
	case !m.advance(s, e.New, at):
		return
	}
	delete(m.starting, cmp.Or(e.New, e.Old).UID)
}

// advance records the stretches that a pod has completed, and reports whether that was the last.
func (m *StartupLatency) advance(s *starting, pod *podview.Object, at timing.Moment) bool {
	p := &pod.Value
	s.pod = pod
	sets := m.samples.of(p)
	record := func(stretch int, from timing.Moment) time.Duration {
		if sets[1] != nil {
			timing.Record(&sets[1][stretch], from, at)
		}
		return timing.Record(&sets[0][stretch], from, at)
	}
	// A short pod can succeed between two status updates, and is then never seen Ready.
	started := p.Ready || p.Phase == podview.Succeeded
	if s.scheduled.IsZero() && !p.Node.Empty() {
		s.scheduled = at
		record(toScheduled, s.created)
	}
	if !s.running && (started || p.Phase == podview.Running) {
		s.running = true
		record(toRunning, s.created)
		if !s.scheduled.IsZero() {
			record(scheduledToRunning, s.scheduled)
		}
	}
	if started {
		m.slowest.Offer(pod.Namespace, pod.Name, record(toReady, s.created))
	}
	return started
}

// Gather reports on every pod created since Start.
func (m *StartupLatency) Gather(ctx context.Context) (reports.Result, error) {
	return m.GatherWith(ctx, m.config)
}

// GatherWith is Gather with other thresholds or timeout. The config must select what the first one did.
func (m *StartupLatency) GatherWith(ctx context.Context, config StartupConfig) (reports.Result, error) {
	if m.loop == nil {
		return reports.Result{}, selection.ErrNotStarted
	}
	if config.query() != m.config.query() {
		return reports.Result{}, selection.ErrChanged
	}
	if err := config.Validate(); err != nil {
		return reports.Result{}, err
	}
	result := reports.Result{Method: startupName}
	m.loop.Settle(ctx, framework.State, config.Timeout, func() bool { return len(m.starting) == 0 }, func(stale error) {
		stuck := m.measure(&result, stale)
		if stale != nil {
			result.Doubt(stale.Error())
		}
		if m.failed > 0 { // these are in no percentile, so the thresholds alone would pass them
			result.Require("failed == 0", m.firstFailure)
		}
		if _, ok := result.Metric("startup.p99"); !ok {
			result.Decide("startup.p99", reports.Inconclusive, "no new "+selection.Describe("pod", config.query())+" was seen to start")
			return
		}
		config.require(&result, strings.Join(stuck, "; "))
	})
	return result, nil
}

// measure adds the metrics and notes, and returns what holds the unfinished pods up.
func (m *StartupLatency) measure(result *reports.Result, stale error) []string {
	samples := classes{all: m.samples.all.clone()}
	if m.samples.stateful != nil {
		samples.stateless, samples.stateful = m.samples.stateless.clone(), m.samples.stateful.clone()
	}
	now := m.env.Now()
	var unfinished []*podview.Object
	for _, s := range m.starting {
		unfinished = append(unfinished, s.pod)
		for _, set := range samples.of(&s.pod.Value) {
			if set != nil && stale == nil { // on a stale view the pod may have started long ago
				s.addUnfinished(set, now)
			}
		}
	}
	add := func(prefix string, set *latencies) {
		for i, info := range stretchMetrics {
			info.Name = prefix + info.Name
			result.AddSamples(info.Like(), &set[i])
		}
	}
	add("", samples.all)
	started, spells := m.samples.all[toReady].Len(), m.loop.BlindSpells()
	pods := started + len(unfinished) + m.abandoned + m.failed
	result.Add(timing.Total(startedMetric.Of(float64(started), pods), spells, stale),
		timing.Gauge(unfinishedMetric.Of(float64(len(unfinished)), pods), stale),
		timing.Total(abandonedMetric.Of(float64(m.abandoned), pods), spells, stale),
		timing.Total(failedMetric.Of(float64(m.failed), pods), spells, stale))
	if samples.stateful != nil {
		add("stateless.", samples.stateless)
		add("stateful.", samples.stateful)
	}
	timing.AllowForUnseen(result, spells, stale)

	m.slowest.Note(result)
	stuck := podview.Explain(unfinished)
	for _, line := range stuck {
		result.Notes = append(result.Notes, "unfinished: "+line)
	}
	if m.earlier > 0 {
		result.Notes = append(result.Notes, fmt.Sprintf("pods that existed already, and gave no sample: %d", m.earlier))
	}
	return stuck
}

func (s *starting) addUnfinished(set *latencies, now time.Time) {
	age := now.Sub(s.created.At).Seconds()
	set[toReady].AddUnfinished(age)
	if s.running {
		return
	}
	set[toRunning].AddUnfinished(age)
	if s.scheduled.IsZero() {
		set[toScheduled].AddUnfinished(age)
	} else {
		set[scheduledToRunning].AddUnfinished(now.Sub(s.scheduled.At).Seconds())
	}
}

// require adds the thresholds. One that a higher percentile's implies is left out, unless its own
// param sets it, so that an expectation on startup.p99 alone replaces the default.
func (c StartupConfig) require(result *reports.Result, detail string) {
	var tightest time.Duration
	for _, p := range []struct {
		metric string
		limit  time.Duration
	}{{"startup.p99", c.Perc99Threshold}, {"startup.p90", c.Perc90Threshold}, {"startup.p50", c.Perc50Threshold}} {
		limit := cmp.Or(p.limit, c.Threshold, defaultThreshold)
		if p.limit == 0 && tightest != 0 && limit >= tightest {
			continue
		}
		tightest = min(limit, cmp.Or(tightest, limit))
		rule := p.metric + " <= " + strconv.FormatFloat(limit.Seconds(), 'f', -1, 64) + "s"
		result.Require(rule, detail)
		for _, class := range []string{"stateless.", "stateful."} {
			expectation, err := reports.ParseExpectation(class + rule)
			if _, measured := result.Metric(class + p.metric); measured && err == nil {
				check := expectation.Check(result.Metrics)
				result.Decide(p.metric, check.Verdict, check.Reason)
			}
		}
	}
}

// Close ends the watches before the environment does.
func (m *StartupLatency) Close() {
	if m.loop != nil {
		m.loop.Close()
	}
}
