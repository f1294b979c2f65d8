package cl2

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/measurements/internal/podview"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
	"github.com/plimsoll/plimsoll/measurements/internal/timing"
	"github.com/plimsoll/plimsoll/reports"
)

const runningPodsName = "WaitForRunningPods"

var (
	desiredPodsMetric = framework.MetricInfo{Name: "expected", Unit: reports.Count, Better: reports.Neutral, Doc: "desiredPodCount."}
	runningPodsMetric = framework.MetricInfo{Name: "ready", Unit: reports.Count, Better: reports.Higher, Exact: true, Doc: "Running, Ready, non-terminating pods when the wait ended."}
)

type runningPodsConfig struct {
	DesiredPodCount *int   `json:"desiredPodCount" doc:"Exactly how many pods must be Running and Ready. Required."`
	Namespace       string `json:"namespace"       doc:"Default: all namespaces."`
	LabelSelector   string `json:"labelSelector"   doc:"Selects pods by label."`
	FieldSelector   string `json:"fieldSelector"   doc:"Selects pods by field."`

	Timeout         time.Duration `json:"timeout"         doc:"Default: 1m."`
	RefreshInterval time.Duration `json:"refreshInterval" doc:"No effect: the wait ends at the event that satisfies it."`
	IsFatal         bool          `json:"isFatal"         doc:"Whether a failure ends the run."`
}

func (c runningPodsConfig) Validate() error {
	count := errors.New("desiredPodCount is required")
	if c.DesiredPodCount != nil {
		count = selection.NotNegative("desiredPodCount", *c.DesiredPodCount)
	}
	return errors.Join(count, selection.Validate(c.query()), selection.NotNegative("timeout", c.Timeout))
}

// Fatal tells the runner that a failure ends the run, even a lax one.
func (c runningPodsConfig) Fatal() bool { return c.IsFatal }

func (c runningPodsConfig) query() framework.Query {
	return framework.Query{Namespace: c.Namespace, LabelSelector: c.LabelSelector, FieldSelector: c.FieldSelector}
}

func runningPodsMethod() framework.Method {
	return framework.Define(framework.Method{
		Name:       runningPodsName,
		Summary:    "Waits until exactly so many selected pods are Running and Ready.",
		PassRule:   "Within the timeout desiredPodCount pods are ready, and any others have Succeeded or Failed.",
		Metrics:    []framework.MetricInfo{desiredPodsMetric, runningPodsMetric},
		SingleCall: true,
	}, func(config runningPodsConfig) *runningPods { return &runningPods{config: config} })
}

type runningPods struct {
	config  runningPodsConfig
	loop    *framework.Loop
	pods    podview.Tally
	unready map[types.UID]*podview.Object
}

func (m *runningPods) Start(ctx context.Context, env *framework.Env) (err error) {
	if err := m.config.Validate(); err != nil || m.loop != nil {
		return err
	}
	m.pods, m.unready = podview.Tally{}, map[types.UID]*podview.Object{}
	m.loop, err = podview.Follow(ctx, env, m.config.query(), func(e podview.Event) {
		if e.Old != nil {
			m.pods.Count(&e.Old.Value, -1)
			delete(m.unready, e.Old.UID)
		}
		if e.New != nil {
			m.pods.Count(&e.New.Value, 1)
			if !e.New.Value.Available() && e.New.Value.Phase != podview.Succeeded {
				m.unready[e.New.UID] = e.New
			}
		}
	})
	return err
}

func (m *runningPods) Gather(ctx context.Context) (reports.Result, error) {
	if m.loop == nil {
		return reports.Result{}, selection.ErrNotStarted
	}
	want, timeout := *m.config.DesiredPodCount, cmp.Or(m.config.Timeout, time.Minute)
	done := func() bool { return m.pods.Ready == want && m.pods.Active+m.pods.Terminating == want }
	result := reports.Result{Method: runningPodsName}
	m.loop.Settle(ctx, framework.State, timeout, done, func(stale error) {
		result.Add(desiredPodsMetric.Of(float64(want), 1), timing.Gauge(runningPodsMetric.Of(float64(m.pods.Ready), m.pods.Total()), stale))
		switch {
		case stale != nil:
			result.Doubt(stale.Error())
		case done():
			result.Decide(runningPodsMetric.Name, reports.Pass, "")
		default:
			headline := fmt.Sprintf("expected %d ready %s and no others, found %d of %d after %v", want,
				selection.Describe("pods", m.config.query()), m.pods.Ready, m.pods.Active+m.pods.Terminating, timeout)
			lines := append([]string{headline}, podview.Explain(slices.Collect(maps.Values(m.unready)))...)
			result.Decide(runningPodsMetric.Name, reports.Fail, strings.Join(lines, "; "))
		}
	})
	return result, nil
}

// Close ends the watches before the environment does.
func (m *runningPods) Close() {
	if m.loop != nil {
		m.loop.Close()
	}
}
