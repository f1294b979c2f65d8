// Package faults breaks a cluster on purpose, and mends it again.
//
// Plan picks the targets and changes nothing. Its result can be saved as JSON before Apply,
// so that another process can call Undo if this one is killed.
package faults

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/processes"
	"github.com/plimsoll/plimsoll/internal/kube"
	"github.com/plimsoll/plimsoll/internal/times"
	"github.com/plimsoll/plimsoll/internal/wording"
)

// Fault is a fault whose targets have been picked.
type Fault struct {
	Spec Spec `json:"spec"`
	// Run is the id of the run that the fault belongs to.
	Run string `json:"run"`
	// ID tells the annotations that this fault leaves on nodes from those of any other fault.
	ID      string   `json:"id"`
	Targets []Target `json:"targets"`
	// OwnCluster says that the run made the cluster, so that no pod on it is anybody else's.
	OwnCluster bool `json:"ownCluster,omitempty"`

	// The remaining fields are nil in a fault that was read from JSON.
	processes *processes.Set
	ownsPod   OwnsPod
	onProcess *processFault
	// hit is set once a fault that may miss has changed something.
	hit *atomic.Bool
}

// Target is a node, pod, component or replica that a fault acts on.
type Target struct {
	Namespace string    `json:"namespace,omitempty"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid,omitempty"`
	// Saved is what Undo needs to bring a removed node back.
	Saved []byte `json:"saved,omitempty"`
}

// Option tells [Plan] more about the run.
type Option func(*Fault)

// WithProcesses lets the fault name one of the processes.
func WithProcesses(running *processes.Set) Option {
	return func(f *Fault) { f.processes = running }
}

// OnOwnCluster says that the run made the cluster. That is the default for a cluster that is disposable.
func OnOwnCluster() Option {
	return func(f *Fault) { f.OwnCluster = true }
}

// OnSharedCluster says that other people may have pods on the cluster, and how to tell the run's pods from theirs.
func OnSharedCluster(owns OwnsPod) Option {
	return func(f *Fault) { f.OwnCluster, f.ownsPod = false, owns }
}

// Plan picks a fault's targets, in order of name. It fails if there are none, or fewer than asked for.
// It never picks a node that hosts the control plane, or that is already as the fault would leave it.
//
// Unless the spec has Force, Plan returns a [PodLossError] if the fault would destroy somebody else's pod for good.
func Plan(ctx context.Context, cluster clusters.Cluster, spec Spec, runID string, options ...Option) (*Fault, error) {
	f := &Fault{Spec: spec, Run: runID, ID: rand.String(6), OwnCluster: cluster.Disposable(), hit: new(atomic.Bool)}
	for _, option := range options {
		option(f)
	}
	err := f.on(ctx, cluster, func(ctx context.Context, a *action) (err error) {
		f.Targets, err = a.behavior.plan(a, ctx)
		if err == nil && a.behavior.removesPods {
			err = a.checkPodsOnTargets(ctx)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", spec.Type, err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return f, nil
}

// Apply makes the fault happen, and does not wait for Spec.Duration. Call Undo even if it fails.
func (f *Fault) Apply(ctx context.Context, cluster clusters.Cluster) error {
	return f.on(ctx, cluster, func(ctx context.Context, a *action) error {
		if err := a.behavior.apply(a, ctx); err != nil {
			return fmt.Errorf("%s: %w", f.Spec.Type, err)
		}
		return nil
	})
}

// mayMiss picks the faults that can be applied without an error, and yet change nothing. Those note their own hits.
func (s Spec) mayMiss() bool { return s.DeletesPods() || s.Type == APITraffic || s.Waits() }

func (f *Fault) noteHit() {
	if f.hit != nil {
		f.hit.Store(true)
	}
}

// Missed returns an error if a fault that was applied has changed nothing so far, and so has tested nothing.
func (f *Fault) Missed() error {
	_, _, hitRequest := f.Request()
	switch {
	case !f.Spec.mayMiss() || f.hit == nil || f.hit.Load() || f.Spec.Type == APITraffic && hitRequest:
		return nil
	case f.Spec.DeletesPods():
		return fmt.Errorf("%s never happened: the pods had gone already", f)
	case f.Spec.AfterWrites > 0:
		return fmt.Errorf("%s never happened: afterWrites is %d, and the process made fewer", f, f.Spec.AfterWrites)
	case f.Spec.Requests() == nil:
		return fmt.Errorf("%s never happened: the process had no request or watch for it to disturb", f)
	case f.Spec.WatchDelay != 0 && f.Spec.effects() == 1:
		return fmt.Errorf("%s never happened: it had no watch event to delay for %s", f, f.Spec.Requests())
	}
	return fmt.Errorf("%s never happened: the process made no request that matches %s", f, f.Spec.Requests())
}

// AwaitStart returns once an applied fault is in force. That is at once, unless the fault waits for a request.
func (f *Fault) AwaitStart(ctx context.Context) error {
	disturbances := f.onProcess.disturbed()
	if !f.Spec.Waits() || len(disturbances) == 0 {
		return nil
	}
	select {
	case <-disturbances[0].Reached():
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Hold returns nil once an applied fault has lasted its Duration, which counts from the request if the fault waits for one.
// With no Duration it waits for ctx to end.
func (f *Fault) Hold(ctx context.Context) error {
	if err := f.AwaitStart(ctx); err != nil {
		return err
	}
	return times.Wait(ctx, cmp.Or(f.Spec.Duration, math.MaxInt64))
}

// Undo reverses as much of the fault as happened. It may be repeated, and waits out an API server that is down.
// It brings no pod back: that is left to the pods' controllers.
func (f *Fault) Undo(ctx context.Context, cluster clusters.Cluster) error {
	return f.on(ctx, cluster, func(ctx context.Context, a *action) error {
		var err error
		switch {
		case a.behavior.undo == nil:
		case a.behavior.undoUsesAPI:
			err = kube.Retry(ctx, callLimit, func() error { return a.behavior.undo(a, ctx) })
		default:
			err = a.behavior.undo(a, ctx)
		}
		if err != nil {
			return fmt.Errorf("undoing %s: %w", f, err)
		}
		return nil
	})
}

// String names the fault and its first few targets, for a timeline.
func (f *Fault) String() string {
	const shown = 5
	return fmt.Sprintf("%s %s", f.Spec.Type, wording.Some(f.names(), shown, ", "))
}

// Aftermath is the line to log after Undo. It says what Undo cannot bring back.
func (f *Fault) Aftermath() string {
	if err := f.Missed(); err != nil {
		return err.Error()
	}
	request, _, isHit := f.Request()
	switch {
	case f.Spec.DeletesPods():
		return fmt.Sprintf("over: %s (only a controller replaces a deleted pod)", f)
	case f.Spec.Type == DrainNodes, f.Spec.Type == RemoveNodes, f.Spec.evictingTaint() != nil && f.Spec.Type == TaintNodes:
		return fmt.Sprintf("undone: %s (only a controller replaces a pod that had to leave)", f)
	case isHit && f.Spec.Requests() != nil:
		return fmt.Sprintf("undone: %s, which hit %s", f, request)
	}
	return "undone: " + f.String()
}

func (f *Fault) names() []string {
	names := make([]string, len(f.Targets))
	for i, target := range f.Targets {
		names[i] = target.Name
	}
	return names
}
