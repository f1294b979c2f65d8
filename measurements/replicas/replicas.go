// Package replicas measures whether workloads have the pods that they ask for, and keep enough of them meanwhile.
//
// It knows Deployments, ReplicaSets, ReplicationControllers, StatefulSets, DaemonSets, Jobs and any kind with a
// scale subresource. Pods are counted by owner, not taken from a status. [Count] is the expected count on its own.
package replicas

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
	"github.com/plimsoll/plimsoll/measurements/internal/workloads"
	"github.com/plimsoll/plimsoll/reports"
)

const (
	methodName     = "ReplicaExpectations"
	defaultTimeout = 5 * time.Minute
)

// Config selects workloads, and says what is expected of them. Counts are sums over all that are selected.
type Config struct {
	APIVersion    string `json:"apiVersion"    doc:"Needed only for a kind that is not built in."`
	Kind          string `json:"kind"          doc:"Deployment, ReplicaSet, ReplicationController, StatefulSet, DaemonSet, Job, or a kind with a scale subresource. Required."`
	Namespace     string `json:"namespace"     doc:"Default: all namespaces."`
	Name          string `json:"name"          doc:"One workload. Default: all that labelSelector matches."`
	LabelSelector string `json:"labelSelector" doc:"Selects workloads by their own labels, not by their pods'."`

	Replicas *int          `json:"replicas" doc:"How many ready pods to wait for. Default: what the workloads ask for."`
	Timeout  time.Duration `json:"timeout"  doc:"How long a gather waits. Default: 5m."`
	MinReady int           `json:"minReady" doc:"Ready pods, of any revision, must reach this and never fall below it again."`
	MaxPods  int           `json:"maxPods"  doc:"Pods that are neither finished nor terminating must never exceed this."`
}

// Validate reports all that is wrong with the config.
func (c Config) Validate() error {
	var limits error
	if c.MaxPods > 0 && c.MinReady > c.MaxPods {
		limits = fmt.Errorf("minReady %d can never be met within maxPods %d", c.MinReady, c.MaxPods)
	}
	return errors.Join(workloads.Validate(c.query()), limits,
		selection.NotNegative("replicas", ptr.Deref(c.Replicas, 0)), selection.NotNegative("timeout", c.Timeout),
		selection.NotNegative("minReady", c.MinReady), selection.NotNegative("maxPods", c.MaxPods))
}

func (c Config) query() framework.Query {
	return framework.Query{APIVersion: c.APIVersion, Kind: c.Kind, Namespace: c.Namespace, Name: c.Name, LabelSelector: c.LabelSelector}
}

func (c Config) goal() workloads.Goal {
	return workloads.Goal{Replicas: c.Replicas, MinReady: c.MinReady, MaxPods: c.MaxPods, Timeout: cmp.Or(c.Timeout, defaultTimeout)}
}

// Methods describes ReplicaExpectations to scenario files.
func Methods() []framework.Method {
	return []framework.Method{framework.Define(framework.Method{
		Name:    methodName,
		Summary: "Waits until workloads have the ready pods that they ask for, and checks limits on the count at every change.",
		PassRule: "Within the timeout every selected workload is complete, with the expected ready pods of its current revision " +
			"and no others; a deleted one has no pods left. ready.min >= minReady and pods.max <= maxPods, where given.",
		Metrics: workloads.Metrics(),
	}, New)}
}

// Measurement is ReplicaExpectations.
type Measurement struct {
	config  Config
	tracker *workloads.Tracker
}

// New returns a measurement that is not yet started.
func New(config Config) *Measurement { return &Measurement{config: config} }

// Start begins to watch. The workloads, and their kind, need not exist yet. A second Start does nothing.
func (m *Measurement) Start(ctx context.Context, env *framework.Env) (err error) {
	if err := m.config.Validate(); err != nil || m.tracker != nil {
		return err
	}
	m.tracker, err = workloads.Start(ctx, env, workloads.Options{Query: m.config.query(), MinReady: m.config.MinReady, MaxPods: m.config.MaxPods})
	return err
}

// Gather waits until the workloads are complete, one of them has failed for good, or the timeout has passed.
func (m *Measurement) Gather(ctx context.Context) (reports.Result, error) {
	return m.GatherWith(ctx, m.config)
}

// GatherWith is Gather with other counts, limits or timeout. The config must select what the first one did.
func (m *Measurement) GatherWith(ctx context.Context, config Config) (reports.Result, error) {
	if m.tracker == nil {
		return reports.Result{}, selection.ErrNotStarted
	}
	if config.query() != m.config.query() {
		return reports.Result{}, selection.ErrChanged
	}
	if err := config.Validate(); err != nil {
		return reports.Result{}, err
	}
	return m.tracker.Gather(ctx, methodName, config.goal()), nil
}

// Close ends the watches before the environment does.
func (m *Measurement) Close() {
	if m.tracker != nil {
		m.tracker.Close()
	}
}

// Status is the state of the selected workloads at one moment.
type Status struct {
	// Workloads is how many exist. Expected is -1 while a custom resource's count is not known.
	// Ready counts the Ready, non-terminating pods of the current revision.
	Workloads, Expected, Ready int
	// Observed is whether the controllers have seen the latest specs. Met is whether Gather's wait would end well,
	// and Hopeless whether a controller has given up.
	Observed, Met, Hopeless bool
	// Problems say what holds the workloads up, and Changes are the last few changes of the counts. Both are for people to read.
	Problems, Changes []string
}

// Peek returns the state as the watches have shown it so far. It sends no request, so it may be behind.
func (m *Measurement) Peek() Status {
	status, _ := m.status(context.Background(), false)
	return status
}

// Confirm returns the state once the watches have shown all that happened before the call.
func (m *Measurement) Confirm(ctx context.Context) (Status, error) { return m.status(ctx, true) }

func (m *Measurement) status(ctx context.Context, confirm bool) (Status, error) {
	if m.tracker == nil {
		return Status{}, selection.ErrNotStarted
	}
	status, err := m.tracker.Status(ctx, m.config.goal(), confirm)
	return Status(status), err
}
