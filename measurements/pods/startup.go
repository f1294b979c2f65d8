package pods

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/params"
	"github.com/plimsoll/plimsoll/measurements/internal/podview"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
	"github.com/plimsoll/plimsoll/reports"
)

const (
	startupName      = "PodStartupLatency"
	defaultThreshold = 5 * time.Second
)

// StartupConfig selects pods, and bounds their start-up time.
type StartupConfig struct {
	Namespace     string `json:"namespace" gather:"fixed" doc:"Default: all namespaces."`
	LabelSelector string `json:"labelSelector" gather:"fixed" doc:"Selects pods by label."`
	FieldSelector string `json:"fieldSelector" gather:"fixed" doc:"Selects pods by field."`

	Threshold       time.Duration `json:"threshold"       default:"5s" min:"0" limit:"nonzero" bounds:"startup.p50,startup.p90,startup.p99" doc:"The limit on each percentile of startup."`
	Perc50Threshold time.Duration `json:"perc50Threshold" min:"0" limit:"nonzero" bounds:"startup.p50" doc:"The limit on startup.p50. Default: threshold."`
	Perc90Threshold time.Duration `json:"perc90Threshold" min:"0" limit:"nonzero" bounds:"startup.p90" doc:"The limit on startup.p90. Default: threshold."`
	Perc99Threshold time.Duration `json:"perc99Threshold" min:"0" limit:"nonzero" bounds:"startup.p99" doc:"The limit on startup.p99. Default: threshold."`
	Timeout         time.Duration `json:"timeout" min:"0" limit:"timeout" doc:"How long a gather waits for unfinished pods. Default: it does not wait."`

	MapEventsByOrder bool   `json:"mapEventsByOrder" doc:"No effect, as in ClusterLoader2."`
	SchedulerName    string `json:"schedulerName"    doc:"No effect, as in ClusterLoader2."`
}

// Validate reports all that is wrong with the config.
func (c StartupConfig) Validate() error {
	return errors.Join(selection.Validate(c.query()), params.Validate(c))
}

func (c StartupConfig) query() framework.Query {
	return framework.Query{Namespace: c.Namespace, LabelSelector: c.LabelSelector, FieldSelector: c.FieldSelector}
}

// The stages of a pod's start that are timed. They overlap.
const (
	toReady = iota
	toScheduled
	toRunning
	scheduledToRunning
	stages
)

func latency(name, doc string) framework.MetricInfo {
	return framework.MetricInfo{Name: name, Doc: doc, Unit: reports.Seconds, Better: reports.Lower, Distribution: true}
}

var (
	stageMetrics = [stages]framework.MetricInfo{
		toReady:            latency("startup", "From first seen to Ready."),
		toScheduled:        latency("schedule", "From first seen to bound to a node."),
		toRunning:          latency("create_to_run", "From first seen to the phase Running."),
		scheduledToRunning: latency("schedule_to_run", "From bound to a node to the phase Running."),
	}
	startedMetric = framework.MetricInfo{
		Name: "started", Unit: reports.Count, Better: reports.Neutral,
		Doc: "New pods that became Ready, or ran to success.",
	}
	unfinishedMetric = framework.MetricInfo{
		Name: "unfinished", Unit: reports.Count, Better: reports.Lower, Exact: true,
		Doc: "New pods that have not been Ready yet.",
	}
	abandonedMetric = framework.MetricInfo{
		Name: "abandoned", Unit: reports.Count, Better: reports.Lower,
		Doc: "New pods that were deleted before they were Ready.",
	}
	failedMetric = framework.MetricInfo{
		Name: "failed", Unit: reports.Count, Better: reports.Lower, Exact: true,
		Doc: "New pods that failed before they were Ready.",
	}
)

func startupMetrics() []framework.MetricInfo {
	metrics := append(stageMetrics[:], startedMetric, unfinishedMetric, abandonedMetric, failedMetric)
	for _, class := range []string{"stateless", "stateful"} {
		for _, m := range stageMetrics {
			doc := m.Name + " of " + class + " pods alone. Present once a pod has had a persistent volume."
			metrics = append(metrics, latency(class+"."+m.Name, doc))
		}
	}
	return metrics
}

type latencies [stages]fold.Durations

func (l *latencies) clone() *latencies {
	var c latencies
	for i := range l {
		c[i] = *l[i].Clone()
	}
	return &c
}

// classes holds the samples. Until there is a stateful pod, all pods are stateless, and one set does for both.
type classes struct{ all, stateless, stateful *latencies }

// of returns the sets that a pod's samples go to. The second is nil while one set does for both classes.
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
	created, scheduled fold.Moment
	running            bool
}

// pending returns when each stage that the pod is in began. The other stages' times are zero.
func (s *starting) pending() (since [stages]fold.Moment) {
	since[toReady] = s.created
	if !s.running {
		since[toRunning], since[scheduledToRunning] = s.created, s.scheduled
		if s.scheduled.IsZero() {
			since[toScheduled] = s.created
		}
	}
	return since
}

// NewStartupLatency returns PodStartupLatency, not yet started. Pods that exist at Start give no sample.
func NewStartupLatency(config StartupConfig) *fold.Measurement[StartupConfig] {
	return fold.New(startupName, config, &startup{})
}

type startup struct {
	params.Adjuster[StartupConfig]
	starting                   map[types.UID]*starting
	samples                    classes
	slowest                    fold.Slowest
	earlier, abandoned, failed int
	firstFailure               string
}

func (m *startup) Attach(sources *fold.Sources, config StartupConfig) error {
	*m = startup{starting: map[types.UID]*starting{}, samples: classes{all: &latencies{}}}
	fold.Watch(sources, podview.View, config.query(), m.onPod)
	return nil
}

func (m *startup) Wait(config StartupConfig) fold.Wait {
	return fold.Wait{Timeout: config.Timeout, Done: func() bool { return len(m.starting) == 0 }}
}

func (m *startup) onPod(c podview.Change) {
	s := m.startingPod(c)
	if s == nil {
		return
	}
	switch {
	case c.New == nil || c.New.Value.Terminating:
		m.abandoned++
		m.abandon(s, c.When)
	case c.New.Value.Phase == podview.Failed:
		m.failed++
		if m.failed == 1 {
			m.firstFailure = "pod " + podview.Name(c.New) + ": " + c.New.Value.Why()
		}
		m.abandon(s, c.When)
	default:
		started := m.advance(s, c.New, c.When)
		if !started {
			return
		}
	}
	delete(m.starting, c.Object().UID)
}

// startingPod returns the pod that a change is about, or nil if that pod is not being timed. It begins to time a new pod.
func (m *startup) startingPod(c podview.Change) *starting {
	if c.Old != nil {
		if c.Old.Value.Ready {
			return nil
		}
		return m.starting[c.Old.UID]
	}
	// A pod is created Pending. One that first shows in another phase, with no gap before, only came into the selector.
	onlyNewlySelected := !c.Net && c.New.Value.Phase != podview.Pending
	if c.Initial || onlyNewlySelected {
		m.earlier++
		return nil
	}
	s := &starting{pod: c.New, created: c.When}
	m.starting[c.New.UID] = s
	return s
}

// abandon takes the time that a pod has waited in vain as a lower bound.
func (m *startup) abandon(s *starting, when fold.Moment) {
	for _, set := range m.samples.of(&s.pod.Value) {
		for stage, since := range s.pending() {
			if set != nil && !since.IsZero() {
				set[stage].AddAbandoned(when.Since(since))
			}
		}
	}
}

// advance records the stages that a pod has completed, and reports whether the pod has started.
func (m *startup) advance(s *starting, pod *podview.Object, when fold.Moment) bool {
	p := &pod.Value
	s.pod = pod
	sets := m.samples.of(p)
	record := func(stage int, since fold.Moment) {
		for _, set := range sets {
			if set != nil {
				set[stage].Add(when.Since(since))
			}
		}
	}
	// A short pod can succeed between two status updates, and is then never seen Ready.
	started := p.Ready || p.Phase == podview.Succeeded
	if s.scheduled.IsZero() && !p.Node.Empty() {
		s.scheduled = when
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
		record(toReady, s.created)
		m.slowest.Offer(pod.Namespace, pod.Name, when.Since(s.created))
	}
	return started
}

func (m *startup) Write(sheet *fold.Sheet, config StartupConfig) {
	var unfinished []*podview.Object
	for _, s := range m.starting {
		unfinished = append(unfinished, s.pod)
	}
	started := m.samples.all[toReady].Len()
	pods := started + len(unfinished) + m.abandoned + m.failed
	m.writeClass(sheet, "", m.samples.all, func(*podview.Pod) bool { return true })
	sheet.Count(startedMetric.Of(float64(started), pods))
	sheet.Current(unfinishedMetric.Of(float64(len(unfinished)), pods))
	sheet.Count(abandonedMetric.Of(float64(m.abandoned), pods), failedMetric.Of(float64(m.failed), pods))
	if m.samples.stateful != nil {
		m.writeClass(sheet, "stateless.", m.samples.stateless, func(p *podview.Pod) bool { return !p.Stateful })
		m.writeClass(sheet, "stateful.", m.samples.stateful, func(p *podview.Pod) bool { return p.Stateful })
	}

	sheet.Slowest(&m.slowest)
	podview.Blame(sheet, unfinished)
	if pods == 0 {
		sheet.BlameMissingPods(config.query())
	}
	stuck := podview.Explain(unfinished)
	for _, line := range stuck {
		sheet.Notef("unfinished: %s", line)
	}
	if m.earlier > 0 {
		sheet.Notef("pods that existed already, and gave no sample: %d", m.earlier)
	}
	selection.NoteUnsampled(sheet, pods, "new pods", started, "startup",
		selection.Unsampled{Count: len(unfinished), Why: "are unfinished"},
		selection.Unsampled{Count: m.abandoned, Why: "were deleted first"},
		selection.Unsampled{Count: m.failed, Why: "failed"})
	// A failed pod is in no percentile, so the thresholds alone would pass it.
	sheet.Require(fold.Exactly(failedMetric.Name, 0), m.firstFailure)
	if !sheet.Has("startup.p99") {
		sheet.Decide("startup.p99", reports.Inconclusive, "no new "+selection.Describe("pod", config.query())+" was seen to start")
		return
	}
	if m.abandoned > 0 {
		stuck = append(stuck, fmt.Sprintf("%d of %d pods were deleted before they were Ready", m.abandoned, pods))
	}
	config.require(sheet, strings.Join(stuck, "; "))
}

func (m *startup) writeClass(sheet *fold.Sheet, prefix string, set *latencies, includes func(*podview.Pod) bool) {
	for stage, info := range stageMetrics {
		var running []fold.Moment
		for _, s := range m.starting {
			if since := s.pending()[stage]; !since.IsZero() && includes(&s.pod.Value) {
				running = append(running, since)
			}
		}
		info.Name = prefix + info.Name
		sheet.Durations(info, &set[stage], running...)
	}
}

// require adds the rules on the percentiles, for all pods and for each class.
func (c StartupConfig) require(sheet *fold.Sheet, detail string) {
	all := cmp.Or(c.Threshold, defaultThreshold)
	thresholds := params.Thresholds{All: all, P50: c.Perc50Threshold, P90: c.Perc90Threshold, P99: c.Perc99Threshold}
	for _, limit := range thresholds.Limits() {
		metric := "startup" + limit.Suffix
		sheet.Require(fold.AtMost(metric, limit.Most), detail)
		for _, class := range []string{"stateless.", "stateful."} {
			if sheet.Has(class + metric) {
				sheet.Require(fold.AtMost(class+metric, limit.Most).ReplacedBy(metric), "")
			}
		}
	}
}
