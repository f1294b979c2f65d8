package cl2

import (
	"context"
	"errors"
	"time"

	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
	"github.com/plimsoll/plimsoll/measurements/internal/workloads"
	"github.com/plimsoll/plimsoll/reports"
)

const controlledPodsName = "WaitForControlledPodsRunning"

type controlledPodsConfig struct {
	APIVersion    string `json:"apiVersion"    doc:"The workloads' API version."`
	Kind          string `json:"kind"          doc:"The workloads' kind. Required at the start."`
	Namespace     string `json:"namespace"     doc:"Default: all namespaces."`
	LabelSelector string `json:"labelSelector" doc:"Selects workloads by label."`
	FieldSelector string `json:"fieldSelector" doc:"Selects workloads by field."`

	OperationTimeout      *time.Duration `json:"operationTimeout"      doc:"How long each workload has after it is created, changed or deleted. 0s is no limit. Default: 10m."`
	CheckIfPodsAreUpdated *bool          `json:"checkIfPodsAreUpdated" doc:"Whether only pods of the current revision count. Default: true."`
	CountErrorMargin      int            `json:"countErrorMargin"      doc:"How many pods each workload may be short of."`
	SyncTimeout           time.Duration  `json:"syncTimeout"           doc:"No effect: a gather always confirms that its watches are current."`
}

func (c controlledPodsConfig) Validate() error {
	return errors.Join(workloads.Validate(c.query()), selection.NotNegative("countErrorMargin", c.CountErrorMargin),
		selection.NotNegative("operationTimeout", ptr.Deref(c.OperationTimeout, 0)))
}

func (c controlledPodsConfig) query() framework.Query {
	return framework.Query{APIVersion: c.APIVersion, Kind: c.Kind, Namespace: c.Namespace, LabelSelector: c.LabelSelector, FieldSelector: c.FieldSelector}
}

func controlledPodsMethod() framework.Method {
	return framework.Define(framework.Method{
		Name:    controlledPodsName,
		Summary: "ReplicaExpectations with ClusterLoader2's params: waits until each selected workload has its pods.",
		PassRule: "Within operationTimeout of its last change, each workload has exactly its ready pods, beside finished ones. " +
			"With no workload ever selected the result is inconclusive.",
		Metrics:    workloads.Metrics(),
		NeedsStart: true,
		Actions:    []string{"stop"},
	}, func(config controlledPodsConfig) *controlledPods { return &controlledPods{config: config} })
}

type controlledPods struct {
	config  controlledPodsConfig
	tracker *workloads.Tracker
}

func (m *controlledPods) Start(ctx context.Context, env *framework.Env) (err error) {
	if err := m.config.Validate(); err != nil || m.tracker != nil {
		return err
	}
	m.tracker, err = workloads.Start(ctx, env, workloads.Options{
		Query:            m.config.query(),
		ClusterLoader:    true,
		AnyRevision:      !ptr.Deref(m.config.CheckIfPodsAreUpdated, true),
		Margin:           m.config.CountErrorMargin,
		OperationTimeout: ptr.Deref(m.config.OperationTimeout, 10*time.Minute),
	})
	return err
}

func (m *controlledPods) Gather(ctx context.Context) (reports.Result, error) {
	if m.tracker == nil {
		return reports.Result{}, selection.ErrNotStarted
	}
	// Each workload has a timer of its own, so the gather needs none.
	const never = 100 * 365 * 24 * time.Hour
	return m.tracker.Gather(ctx, controlledPodsName, workloads.Goal{Timeout: never}), nil
}

// GatherWith ignores its params: ClusterLoader2 reads all but syncTimeout at the start, and its configs repeat them freely.
func (m *controlledPods) GatherWith(ctx context.Context, _ controlledPodsConfig) (reports.Result, error) {
	return m.Gather(ctx)
}

// Act stops the measurement.
func (m *controlledPods) Act(context.Context, string, controlledPodsConfig) error {
	if m.tracker != nil {
		m.tracker.Close()
		m.tracker = nil
	}
	return nil
}
