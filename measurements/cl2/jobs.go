package cl2

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
	"github.com/plimsoll/plimsoll/measurements/internal/timing"
	"github.com/plimsoll/plimsoll/reports"
)

const finishedJobsName, jobLatencyName = "WaitForFinishedJobs", "JobLifecycleLatency"

var (
	completeJobsMetric   = framework.MetricInfo{Name: "complete", Unit: reports.Count, Better: reports.Higher, Exact: true, Doc: "Jobs that completed, deleted ones included."}
	failedJobsMetric     = framework.MetricInfo{Name: "failed", Unit: reports.Count, Better: reports.Lower, Exact: true, Doc: "Jobs that failed, deleted ones included."}
	unfinishedJobsMetric = framework.MetricInfo{Name: "unfinished", Unit: reports.Count, Better: reports.Lower, Exact: true, Doc: "Jobs that are neither when the wait ends."}
	abandonedJobsMetric  = framework.MetricInfo{Name: "abandoned", Unit: reports.Count, Better: reports.Lower, Doc: "Jobs that were deleted unfinished."}
	jobStartMetric       = framework.MetricInfo{Name: "create_to_start", Unit: reports.Seconds, Better: reports.Lower, Distribution: true, Doc: "From a Job's first sighting to the first with a startTime."}
	jobCompleteMetric    = framework.MetricInfo{Name: "start_to_complete", Unit: reports.Seconds, Better: reports.Lower, Distribution: true, Doc: "From there to the Complete condition."}
)

type job struct{ started, complete, failed bool }

var jobView = framework.NewView(func(object *batchv1.Job) job {
	j := job{started: object.Status.StartTime != nil}
	for _, c := range object.Status.Conditions {
		j.complete = j.complete || c.Type == batchv1.JobComplete && c.Status == corev1.ConditionTrue
		j.failed = j.failed || c.Type == batchv1.JobFailed && c.Status == corev1.ConditionTrue
	}
	return j
}, "status.startTime", "status.conditions.type", "status.conditions.status")

type jobsConfig struct {
	selector
	Timeout time.Duration `json:"timeout" doc:"How long a gather waits for the Jobs to finish. Default: 10m."`
}

func (c jobsConfig) Validate() error {
	return errors.Join(selection.Validate(c.query()), selection.NotNegative("timeout", c.Timeout))
}

func jobMethods() []framework.Method {
	counts := []framework.MetricInfo{completeJobsMetric, failedJobsMetric, unfinishedJobsMetric, abandonedJobsMetric}
	return []framework.Method{
		framework.Define(framework.Method{
			Name: finishedJobsName, Summary: "Waits until the selected Jobs are Complete or Failed.",
			PassRule: "A Job finished, and within the timeout all that exist have. A Failed one has finished.",
			Metrics:  counts, NeedsStart: true,
		}, func(config jobsConfig) *jobs { return &jobs{method: finishedJobsName, config: config} }),
		framework.Define(framework.Method{
			Name: jobLatencyName, Summary: "Times Jobs from creation to start, and from start to completion.",
			PassRule: "A Job was timed. Unfinished Jobs do not fail it, and leave the percentiles open-ended.",
			Metrics:  append([]framework.MetricInfo{jobStartMetric, jobCompleteMetric}, counts...), NeedsStart: true,
		}, func(config jobsConfig) *jobs { return &jobs{method: jobLatencyName, config: config} }),
	}
}

type runningJob struct {
	name string
	// Both are zero for a Job that predates Start.
	created, started timing.Moment
}

type jobs struct {
	method string
	config jobsConfig
	env    *framework.Env
	loop   *framework.Loop

	running                           map[types.UID]*runningJob
	seen, complete, failed, abandoned int
	toStart, toComplete               reports.Samples
}

func (m *jobs) Start(ctx context.Context, env *framework.Env) (err error) {
	m.env, m.running = env, map[types.UID]*runningJob{}
	m.loop, err = follow(ctx, env, func(loop *framework.Loop) { framework.Watch(loop, jobView, m.config.query(), m.onJob) })
	return err
}

func (m *jobs) onJob(e framework.Event[job]) {
	object, at := cmp.Or(e.New, e.Old), timing.Of(e)
	if e.Old == nil {
		m.seen++
		m.running[object.UID] = &runningJob{name: timing.Name(object.Namespace, object.Name)}
		if !e.Initial {
			m.running[object.UID].created = at
		}
	}
	j := m.running[object.UID]
	if j == nil {
		return
	}
	if object.Value.started && j.started.IsZero() && !j.created.IsZero() {
		j.started = at
		timing.Record(&m.toStart, j.created, at)
	}
	switch {
	case object.Value.complete:
		if m.complete++; !j.started.IsZero() {
			timing.Record(&m.toComplete, j.started, at)
		}
	case object.Value.failed:
		m.failed++
	case e.New == nil:
		m.abandoned++
	default:
		return
	}
	delete(m.running, object.UID)
}

func (m *jobs) Gather(ctx context.Context) (reports.Result, error) {
	return m.GatherWith(ctx, m.config)
}

func (m *jobs) GatherWith(ctx context.Context, config jobsConfig) (reports.Result, error) {
	if config.selector != m.config.selector {
		return reports.Result{}, selection.ErrChanged
	}
	r, timeout := reports.Result{Method: m.method}, cmp.Or(config.Timeout, 10*time.Minute)
	m.loop.Settle(ctx, framework.State, timeout, func() bool { return len(m.running) == 0 }, func(stale error) {
		if m.method == jobLatencyName {
			m.addLatencies(&r, stale)
		}
		timed := len(r.Metrics) > 0
		r.Add(completeJobsMetric.Of(float64(m.complete), m.seen), failedJobsMetric.Of(float64(m.failed), m.seen),
			unfinishedJobsMetric.Of(float64(len(m.running)), m.seen), abandonedJobsMetric.Of(float64(m.abandoned), m.seen))
		var names []string
		for _, j := range m.running {
			names = append(names, j.name)
		}
		unfinished := fmt.Sprintf("unfinished after %v: %s", timeout, firstFew(names))
		switch what := selection.Describe("Job", config.query()); {
		case stale != nil:
			r.Doubt(stale.Error())
		case m.method == jobLatencyName && !timed:
			r.Doubt("no " + what + " was created after the start")
		case m.method == jobLatencyName:
			if r.Decide("", reports.Pass, ""); len(names) > 0 {
				r.Notes = append(r.Notes, unfinished)
			}
		case len(names)+m.complete+m.failed == 0:
			r.Doubt("no " + what + " was seen to finish")
		default:
			r.Require("unfinished == 0", unfinished)
		}
	})
	return r, nil
}

func (m *jobs) addLatencies(r *reports.Result, stale error) {
	now, toStart, toComplete := m.env.Now(), m.toStart.Clone(), m.toComplete.Clone()
	for _, j := range m.running {
		switch {
		case stale != nil:
		case !j.started.IsZero():
			toComplete.AddUnfinished(now.Sub(j.started.At).Seconds())
		case !j.created.IsZero():
			toStart.AddUnfinished(now.Sub(j.created.At).Seconds())
		}
	}
	r.AddSamples(jobStartMetric.Like(), toStart)
	r.AddSamples(jobCompleteMetric.Like(), toComplete)
	timing.AllowForUnseen(r, m.loop.BlindSpells(), stale)
}
