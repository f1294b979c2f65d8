// Package jobs waits for Jobs to finish, and times them.
package jobs

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/params"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
	"github.com/plimsoll/plimsoll/reports"
)

var (
	completeMetric = framework.MetricInfo{
		Name: "complete", Unit: reports.Count, Better: reports.Higher, Exact: true,
		Doc: "Jobs that completed, deleted ones included.",
	}
	failedMetric = framework.MetricInfo{
		Name: "failed", Unit: reports.Count, Better: reports.Lower, Exact: true,
		Doc: "Jobs that failed or are bound to, deleted ones included.",
	}
	unfinishedMetric = framework.MetricInfo{
		Name: "unfinished", Unit: reports.Count, Better: reports.Lower, Exact: true,
		Doc: "Jobs that are neither Complete nor Failed when the wait ends.",
	}
	abandonedMetric = framework.MetricInfo{
		Name: "abandoned", Unit: reports.Count, Better: reports.Lower,
		Doc: "Jobs that were deleted unfinished.",
	}
	toStartMetric = framework.MetricInfo{
		Name: "create_to_start", Unit: reports.Seconds, Better: reports.Lower, Distribution: true,
		Doc: "From a Job's first sighting to the first with a startTime.",
	}
	toCompleteMetric = framework.MetricInfo{
		Name: "start_to_complete", Unit: reports.Seconds, Better: reports.Lower, Distribution: true,
		Doc: "From a Job's start to its Complete condition.",
	}
)

// Metrics are those of [Finished].
func Metrics() []framework.MetricInfo {
	return []framework.MetricInfo{completeMetric, failedMetric, unfinishedMetric, abandonedMetric}
}

// LatencyMetrics are those of [Latency].
func LatencyMetrics() []framework.MetricInfo {
	return append([]framework.MetricInfo{toStartMetric, toCompleteMetric}, Metrics()...)
}

type job struct {
	started, finished bool
	// failure is set from FailureTarget on, which the controller never takes back. Failed follows once the pods are gone.
	failure string
}

var jobView = framework.NewView(func(object *batchv1.Job) job {
	j := job{started: object.Status.StartTime != nil}
	for _, c := range object.Status.Conditions {
		if c.Status != corev1.ConditionTrue {
			continue
		}
		j.finished = j.finished || c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed
		if c.Type == batchv1.JobFailed || c.Type == batchv1.JobFailureTarget {
			j.failure = cmp.Or(c.Reason, string(c.Type))
		}
	}
	return j
}, "status.startTime", "status.conditions.type", "status.conditions.status", "status.conditions.reason")

// Config selects Jobs.
type Config struct {
	selection.Objects
	Timeout time.Duration `json:"timeout" default:"10m" min:"0" limit:"timeout" doc:"How long a gather waits for the Jobs to finish."`
}

func (c Config) Validate() error {
	return errors.Join(selection.Validate(c.Query()), params.Validate(c))
}

func (c Config) timeout() time.Duration { return cmp.Or(c.Timeout, 10*time.Minute) }

// Finished is the fold that waits until every Job is Complete or Failed.
type Finished struct {
	params.Adjuster[Config]
	// running has the names of the unfinished Jobs.
	running                                    map[types.UID]string
	seen, earlier, complete, failed, abandoned int
	firstFailure, lastAbandoned                string
	toStart, toComplete                        fold.Stopwatch[types.UID]
}

func (m *Finished) Attach(sources *fold.Sources, config Config) error {
	*m = Finished{running: map[types.UID]string{}}
	fold.Watch(sources, jobView, config.Query(), m.onJob)
	return nil
}

// Wait catches up first, so that a Job which an earlier step deleted does not count as deleted during the wait.
func (m *Finished) Wait(config Config) fold.Wait {
	abandonedBefore := m.abandoned
	wait := m.untilNoneRuns(config)
	wait.AfterCatchUp = func() { abandonedBefore = m.abandoned }
	wait.Write = func(sheet *fold.Sheet) {
		if m.abandoned > abandonedBefore {
			sheet.Decide(abandonedMetric.Name, reports.Inconclusive, m.lastAbandoned+" was deleted unfinished during the wait")
		}
	}
	return wait
}

func (m *Finished) untilNoneRuns(config Config) fold.Wait {
	return fold.Wait{Timeout: config.timeout(), Done: func() bool { return len(m.running) == 0 }}
}

func (m *Finished) onJob(c fold.Change[job]) {
	object := c.Object()
	uid, j := object.UID, object.Value
	if c.Old == nil {
		m.seen++
		m.running[uid] = fold.Name(object.Namespace, object.Name)
		if c.Initial {
			m.earlier++
		} else {
			m.toStart.Start(uid, c.When)
		}
	}
	if m.running[uid] == "" {
		return // it has finished, and was counted then
	}
	if j.started && m.toStart.Running(uid) {
		m.toStart.Stop(uid, object.Namespace, object.Name, c.When)
		m.toComplete.Start(uid, c.When)
	}
	switch {
	case j.failure != "":
		if c.Old == nil || c.Old.Value.failure == "" {
			m.failed++
			m.firstFailure = cmp.Or(m.firstFailure, m.running[uid]+" ("+j.failure+")")
		}
	case j.finished:
		m.complete++
		m.toComplete.Stop(uid, object.Namespace, object.Name, c.When)
	case c.New == nil:
		m.abandoned++
		m.lastAbandoned = m.running[uid]
	default:
		return
	}
	m.toStart.Abandon(uid, c.When)
	m.toComplete.Abandon(uid, c.When)
	if j.finished || c.New == nil {
		delete(m.running, uid)
	}
}

func (m *Finished) Write(sheet *fold.Sheet, config Config) {
	m.writeCounts(sheet)
	none := "no " + selection.Describe("Job", config.Query()) + " was seen to finish"
	switch m.seen {
	case 0:
		sheet.NothingToAwait(none)
	case m.abandoned:
		sheet.Doubt(none)
	default:
		sheet.Require(fold.Exactly(unfinishedMetric.Name, 0), m.unfinished(config))
	}
}

func (m *Finished) writeCounts(sheet *fold.Sheet) {
	for _, path := range m.running {
		namespace, name, _ := strings.Cut(path, "/")
		sheet.Blame(fold.Ref{APIVersion: "batch/v1", Kind: "Job", Namespace: namespace, Name: name})
	}
	sheet.Count(completeMetric.Of(float64(m.complete), m.seen), failedMetric.Of(float64(m.failed), m.seen))
	sheet.Current(unfinishedMetric.Of(float64(len(m.running)), m.seen))
	sheet.Count(abandonedMetric.Of(float64(m.abandoned), m.seen))
	if m.failed > 0 {
		sheet.Notef("%d failed, first %s", m.failed, m.firstFailure)
	}
}

func (m *Finished) unfinished(config Config) string {
	return fmt.Sprintf("unfinished after %v: %s", config.timeout(), selection.FirstFew(slices.Collect(maps.Values(m.running))))
}

// Latency is the fold that also times the Jobs, and lets unfinished ones pass.
type Latency struct{ Finished }

func (m *Latency) Wait(config Config) fold.Wait { return m.untilNoneRuns(config) }

func (m *Latency) Write(sheet *fold.Sheet, config Config) {
	m.toStart.Percentiles(sheet, toStartMetric)
	m.toComplete.Write(sheet, toCompleteMetric)
	m.writeCounts(sheet)
	if len(m.running) > 0 {
		sheet.Notef("%s", m.unfinished(config))
	}
	timed, _, _ := m.toComplete.Counts()
	selection.NoteUnsampled(sheet, m.seen, "Jobs", timed, toCompleteMetric.Name,
		selection.Unsampled{Count: m.earlier, Why: "existed already"},
		selection.Unsampled{Count: m.seen - m.earlier - timed, Why: "failed, were deleted or are unfinished"})
	if !sheet.Has(toStartMetric.Name + ".max") {
		sheet.Doubt("no " + selection.Describe("Job", config.Query()) + " was created and timed after the start")
		return
	}
	sheet.Decide("", reports.Pass, "")
}
