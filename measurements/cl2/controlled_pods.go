package cl2

import (
	"cmp"
	"errors"
	"time"

	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/params"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
	"github.com/plimsoll/plimsoll/measurements/internal/workloads"
)

const (
	controlledPodsName      = "WaitForControlledPodsRunning"
	defaultOperationTimeout = 10 * time.Minute
)

type controlledPodsConfig struct {
	APIVersion string `json:"apiVersion"    doc:"The workloads' API version."`
	Kind       string `json:"kind"          doc:"The workloads' kind. Required at the start."`
	selection.Objects

	OperationTimeout      *time.Duration `json:"operationTimeout"      default:"10m" min:"0" limit:"timeout" doc:"How long each workload has after it is created, changed or deleted. 0s is no limit."`
	CheckIfPodsAreUpdated *bool          `json:"checkIfPodsAreUpdated" doc:"Whether only pods of the current revision count. Default: true."`
	CountErrorMargin      int            `json:"countErrorMargin" min:"0" doc:"How many pods each workload may be short of."`
	SyncTimeout           time.Duration  `json:"syncTimeout"           doc:"No effect: a gather always confirms that its watches are current."`
}

func (c controlledPodsConfig) Validate() error {
	return errors.Join(workloads.Validate(c.query()), params.Validate(c))
}

func (c controlledPodsConfig) query() framework.Query {
	query := c.Query()
	query.APIVersion, query.Kind = c.APIVersion, c.Kind
	return query
}

func controlledPodsMethod() framework.Method {
	return fold.Define[controlledPodsConfig](framework.Method{
		Name:    controlledPodsName,
		Summary: "ReplicaExpectations with ClusterLoader2's params: waits until each selected workload has its pods.",
		PassRule: "Within operationTimeout of its last change, each workload has exactly its ready pods, beside finished ones. " +
			"With no workload ever selected the result is inconclusive in a strict file, and otherwise a pass with a warning.",
		Metrics:    workloads.Metrics(),
		NeedsStart: true,
		Actions:    []string{"stop"},
	}, func() *controlledPods { return &controlledPods{} })
}

type controlledPods struct{ workloads.Tracker }

func (m *controlledPods) Attach(sources *fold.Sources, c controlledPodsConfig) error {
	return m.Track(sources, workloads.Options{
		Query:            c.query(),
		ClusterLoader:    true,
		AnyRevision:      !ptr.Deref(c.CheckIfPodsAreUpdated, true),
		Margin:           c.CountErrorMargin,
		OperationTimeout: ptr.Deref(c.OperationTimeout, defaultOperationTimeout),
	})
}

// Adjust ignores a gather's params: ClusterLoader2 reads all but syncTimeout at the start, and its configs repeat them freely.
func (*controlledPods) Adjust(start, _ controlledPodsConfig) (controlledPodsConfig, error) {
	return start, nil
}

// Wait has no timeout, as each workload has a timer of its own.
func (m *controlledPods) Wait(c controlledPodsConfig) fold.Wait {
	wait := m.Await(workloads.Goal{})
	wait.Patience = cmp.Or(ptr.Deref(c.OperationTimeout, 0), defaultOperationTimeout)
	return wait
}

func (m *controlledPods) Write(sheet *fold.Sheet, _ controlledPodsConfig) {
	m.Report(sheet, workloads.Goal{})
}

func (m *controlledPods) Act(string, controlledPodsConfig) (fold.Wait, error) {
	m.Stop()
	return fold.Wait{}, nil
}
