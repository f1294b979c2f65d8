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
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/params"
	"github.com/plimsoll/plimsoll/measurements/internal/workloads"
)

const (
	methodName     = "ReplicaExpectations"
	defaultTimeout = 5 * time.Minute
)

// Config selects workloads, and says what is expected of them. Counts are sums over all that are selected.
type Config struct {
	APIVersion    string `json:"apiVersion" gather:"fixed" doc:"Needed only for a kind that is not built in."`
	Kind          string `json:"kind" gather:"fixed" doc:"Deployment, ReplicaSet, ReplicationController, StatefulSet, DaemonSet, Job, or a kind with a scale subresource. Required."`
	Namespace     string `json:"namespace" gather:"fixed" doc:"Default: all namespaces."`
	Name          string `json:"name" gather:"fixed" doc:"One workload. Default: all that labelSelector matches."`
	LabelSelector string `json:"labelSelector" gather:"fixed" doc:"Selects workloads by their own labels, not by their pods'."`

	Replicas *int          `json:"replicas" min:"0" limit:"true" doc:"How many ready pods to wait for. Default: what the workloads ask for."`
	Timeout  time.Duration `json:"timeout"  default:"5m" min:"0" limit:"timeout" doc:"How long a gather waits."`
	MinReady int           `json:"minReady" min:"0" limit:"true" bounds:"ready.min" doc:"Ready pods, of any revision, must reach this and never fall below it again."`
	MaxPods  int           `json:"maxPods" min:"0" limit:"nonzero" bounds:"pods.max" doc:"Pods that are neither finished nor terminating must never exceed this."`
}

// Validate reports all that is wrong with the config.
func (c Config) Validate() error {
	var limits error
	if c.MaxPods > 0 && c.MinReady > c.MaxPods {
		limits = fmt.Errorf("minReady %d can never be met within maxPods %d", c.MinReady, c.MaxPods)
	}
	return errors.Join(workloads.Validate(c.query()), limits, params.Validate(c))
}

func (c Config) query() framework.Query {
	return framework.Query{APIVersion: c.APIVersion, Kind: c.Kind, Namespace: c.Namespace, Name: c.Name, LabelSelector: c.LabelSelector}
}

func (c Config) goal() workloads.Goal {
	return workloads.Goal{Replicas: c.Replicas, MinReady: c.MinReady, MaxPods: c.MaxPods, Timeout: cmp.Or(c.Timeout, defaultTimeout)}
}

// Methods describes ReplicaExpectations to scenario files.
func Methods() []framework.Method {
	return []framework.Method{fold.Define[Config](framework.Method{
		Name:    methodName,
		Summary: "Waits until workloads have the ready pods that they ask for, and checks limits on the count at every change.",
		PassRule: "Within the timeout every selected workload is complete, with the expected ready pods of its current revision " +
			"and no others; a deleted one has no pods left. ready.min >= minReady and pods.max <= maxPods, where given.",
		Metrics: workloads.Metrics(),
	}, func() *expectations { return &expectations{} })}
}

type expectations struct {
	params.Adjuster[Config]
	workloads.Tracker
}

func (e *expectations) Attach(sources *fold.Sources, c Config) error {
	return e.Track(sources, workloads.Options{Query: c.query(), MinReady: c.MinReady, MaxPods: c.MaxPods})
}

func (e *expectations) Wait(c Config) fold.Wait           { return e.Await(c.goal()) }
func (e *expectations) Write(sheet *fold.Sheet, c Config) { e.Report(sheet, c.goal()) }

// Measurement is ReplicaExpectations. The workloads, and their kind, need not exist at Start. Gather waits until they are
// complete, one of them has failed for good, or the timeout has passed.
type Measurement struct {
	*host
	fold *expectations
	goal workloads.Goal
}

type host = fold.Measurement[Config]

// New returns a measurement that is not yet started.
func New(config Config) *Measurement {
	e := &expectations{}
	return &Measurement{fold.New(methodName, config, e), e, config.goal()}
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
func (m *Measurement) Peek() (status Status) {
	_ = fold.Peek(m, func() { status = Status(m.fold.Status(m.goal)) }) // before Start there is nothing to see
	return status
}

// Confirm returns the state once the watches have shown all that happened before the call.
func (m *Measurement) Confirm(ctx context.Context) (status Status, err error) {
	err = fold.Confirm(ctx, m, func() { status = Status(m.fold.Status(m.goal)) })
	return status, err
}

// Causes asks the cluster what holds the workloads up, beyond the Problems of their status. It sends several requests.
func (m *Measurement) Causes(ctx context.Context) []string {
	return fold.Causes(ctx, m, strings.Join(m.Peek().Problems, " "), m.fold.Suspects)
}
