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
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/rand"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/processes"
)

// callLimit bounds Plan, Apply and Undo when the caller's context does not end sooner.
const callLimit = 5 * time.Minute

// Fault is a fault whose targets have been picked.
type Fault struct {
	Spec Spec `json:"spec"`
	// Run is the id of the run that the fault belongs to.
	Run string `json:"run"`
	// ID tells the marks that this fault leaves on nodes from those of any other.
	ID      string   `json:"id"`
	Targets []Target `json:"targets"`

	// onProcess is nil in a fault that was read from JSON: the process has ended with the run that had it.
	onProcess *processFault
}

// Target is a node, pod, component or replica that a fault acts on.
type Target struct {
	Namespace string    `json:"namespace,omitempty"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid,omitempty"`
	// Saved is what Undo needs to bring a removed node back.
	Saved []byte `json:"saved,omitempty"`
}

// kind is how one Type of fault works.
type kind struct {
	fields []string // of Spec, beside type, duration and background
	// needsMachines marks what the API alone cannot do, or cannot safely undo.
	needsMachines bool
	plan          func(*action, context.Context) ([]Target, error)
	apply, undo   func(*action, context.Context) error
}

func kindOf(t Type) (kind, error) {
	choice := func(more ...string) []string { return append(more, "count", "fraction", "selector", "name") }
	replicas := func(more ...string) []string { return append(more, "process", "replica", "lease") }
	switch t {
	case StopNodes:
		return kind{choice(), true, (*action).planStop, (*action).stopNodes, (*action).startNodes}, nil
	case CordonNodes:
		return kind{choice(), false, (*action).planEdit, (*action).editNodes, (*action).restoreNodes}, nil
	case DrainNodes:
		return kind{choice("timeout"), false, (*action).planEdit, (*action).drainNodes, (*action).restoreNodes}, nil
	case TaintNodes:
		return kind{choice("taint"), false, (*action).planEdit, (*action).editNodes, (*action).restoreNodes}, nil
	case AddNodes:
		return kind{[]string{"count", "labels"}, true, (*action).planAddition, (*action).addNodes, (*action).removeAdded}, nil
	case RemoveNodes:
		return kind{choice(), true, (*action).planRemoval, (*action).removeNodes, (*action).registerAgain}, nil
	case DeletePods:
		return kind{choice("namespace", "force"), false, (*action).planPods, (*action).deletePods, nil}, nil
	case DeleteLeaseHolder:
		return kind{choice("namespace", "podNamespace", "force"), false, (*action).planHolders, (*action).deletePods, nil}, nil
	case StopComponent:
		return kind{[]string{"component"}, true, (*action).planComponent, (*action).stopComponent, (*action).startComponent}, nil
	case KillProcess:
		return kind{replicas("afterWrites"), false, (*action).planReplicas, (*action).killProcess, (*action).restoreProcess}, nil
	case PauseProcess:
		return kind{replicas(), false, (*action).planReplicas, (*action).pauseProcess, (*action).restoreProcess}, nil
	case APITraffic:
		fields := replicas("delay", "failRate", "code", "cutWatches", "watchDelay")
		return kind{fields, false, (*action).planReplicas, (*action).disturbTraffic, (*action).restoreProcess}, nil
	}
	return kind{}, fmt.Errorf("fault type is %q, but must be stopNodes, cordonNodes, drainNodes, taintNodes, addNodes, removeNodes, "+
		"deletePods, deleteLeaseHolder, stopComponent, killProcess, pauseProcess or apiTraffic", t)
}

// action is a fault at work on a cluster.
type action struct {
	*Fault
	kind    kind
	cluster clusters.Cluster
	config  *rest.Config
	core    corev1client.CoreV1Interface
}

func (f *Fault) on(ctx context.Context, cluster clusters.Cluster, do func(context.Context, *action) error) error {
	if err := f.Spec.Validate(); err != nil {
		return err
	}
	if err := Supported(f.Spec, cluster.Info().Provider); err != nil {
		return err
	}
	a := &action{Fault: f, cluster: cluster, config: cluster.Config()}
	a.kind, _ = kindOf(f.Spec.Type) // validated above
	a.config.QPS, a.config.ContentType = -1, "application/vnd.kubernetes.protobuf"
	var err error
	if a.core, err = corev1client.NewForConfig(a.config); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callLimit+f.Spec.drainLimit())
	defer cancel()
	return do(ctx, a)
}

// Plan picks a fault's targets, in order of name. It fails if there are none, or fewer than asked for.
// Nodes that host the control plane, or already are as the fault would leave them, are never picked.
func Plan(ctx context.Context, cluster clusters.Cluster, spec Spec, runID string, options ...Option) (*Fault, error) {
	f := &Fault{Spec: spec, Run: runID, ID: rand.String(6)}
	if spec.Process != "" {
		f.onProcess = &processFault{struck: make(chan struct{})}
	}
	for _, option := range options {
		option(f)
	}
	err := f.on(ctx, cluster, func(ctx context.Context, a *action) (err error) {
		if f.Targets, err = a.kind.plan(a, ctx); err != nil {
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
		if err := a.kind.apply(a, ctx); err != nil {
			return fmt.Errorf("%s: %w", f.Spec.Type, err)
		}
		return nil
	})
}

// Hold returns nil once an applied fault has lasted its Duration, which with AfterWrites counts from the kill.
// With no Duration it waits for ctx to end.
func (f *Fault) Hold(ctx context.Context) error {
	if f.Spec.AfterWrites > 0 && f.onProcess != nil {
		select {
		case <-f.onProcess.struck:
		case <-ctx.Done():
		}
	}
	select {
	case <-time.After(cmp.Or(f.Spec.Duration, math.MaxInt64)):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Undo reverses as much of the fault as happened. It may be repeated, and waits out an API server that is down.
// Deleted pods are left to their controllers.
func (f *Fault) Undo(ctx context.Context, cluster clusters.Cluster) error {
	return f.on(ctx, cluster, func(ctx context.Context, a *action) error {
		if a.kind.undo == nil {
			return nil
		}
		err := a.kind.undo(a, ctx)
		for f.Spec.Type != StopComponent && passing(err) && ctx.Err() == nil {
			select {
			case <-ctx.Done():
			case <-time.After(200 * time.Millisecond):
				err = a.kind.undo(a, ctx)
			}
		}
		if err != nil {
			return fmt.Errorf("undoing %s: %w", f, err)
		}
		return nil
	})
}

// passing reports whether a later attempt may well succeed.
func passing(err error) bool {
	return utilnet.IsConnectionRefused(err) || utilnet.IsConnectionReset(err) || utilnet.IsProbableEOF(err) ||
		utilnet.IsHTTP2ConnectionLost(err) || apierrors.IsInternalError(err) || apierrors.IsServiceUnavailable(err) ||
		apierrors.IsTooManyRequests(err) || apierrors.IsTimeout(err) || apierrors.IsServerTimeout(err) || apierrors.IsConflict(err)
}

// String names the fault and its first few targets, for a timeline.
func (f *Fault) String() string {
	const shown = 5
	names := f.names()
	if len(names) > shown {
		return fmt.Sprintf("%s %s and %d more", f.Spec.Type, strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return fmt.Sprintf("%s %s", f.Spec.Type, strings.Join(names, ", "))
}

func (f *Fault) names() []string {
	names := make([]string, len(f.Targets))
	for i, t := range f.Targets {
		names[i] = t.Name
	}
	return names
}

// each works on all targets side by side. One that fails does not keep the others from their turn.
func (f *Fault) each(do func(Target) error) error {
	var group errgroup.Group
	group.SetLimit(16)
	for _, target := range f.Targets {
		group.Go(func() error {
			if err := do(target); err != nil {
				return fmt.Errorf("%s: %w", target.Name, err)
			}
			return nil
		})
	}
	return group.Wait()
}

func (s Spec) listOptions() metav1.ListOptions {
	options := metav1.ListOptions{LabelSelector: s.selector()}
	if s.Name != "" {
		options.FieldSelector = fields.OneTermEqualSelector("metadata.name", s.Name).String()
	}
	return options
}

// choose takes from the front of candidates as many as the spec asks for.
func choose[T any](s Spec, candidates []T, what string) ([]T, error) {
	if s.Namespace != "" {
		what += " in " + s.Namespace
	}
	switch {
	case s.Name != "":
		what += fmt.Sprintf(" named %q", s.Name)
	case s.selector() != "":
		what += fmt.Sprintf(" matching %q", s.selector())
	}
	switch {
	case len(candidates) == 0:
		return nil, fmt.Errorf("found no %s", what)
	case s.Count > len(candidates):
		return nil, fmt.Errorf("count is %d, but the number of %s is %d", s.Count, what, len(candidates))
	case s.Count > 0:
		return candidates[:s.Count], nil
	case s.Fraction > 0:
		const slack = 1e-9 // 0.07 * 100 is a little over 7
		return candidates[:max(1, int(math.Ceil(s.Fraction*float64(len(candidates))-slack)))], nil
	}
	return candidates, nil
}

// can returns the cluster as the optional interface that the fault needs.
func can[T any](a *action) (T, error) {
	able, ok := a.cluster.(T)
	if !ok {
		info := a.cluster.Info()
		return able, fmt.Errorf("%s cluster %s cannot have this fault", info.Provider, info.Name)
	}
	return able, nil
}

// unlessGone drops the error of a delete whose object, going by its UID, is no longer there.
func unlessGone(err error) error {
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}

// Option tells [Plan] more about the run.
type Option func(*Fault)

// WithProcesses lets the fault name one of the processes.
func WithProcesses(running *processes.Set) Option {
	return func(f *Fault) {
		if f.onProcess != nil {
			f.onProcess.set = running
		}
	}
}

// PlanWith is [Plan] with [WithProcesses].
func PlanWith(ctx context.Context, cluster clusters.Cluster, running *processes.Set, spec Spec, runID string) (*Fault, error) {
	return Plan(ctx, cluster, spec, runID, WithProcesses(running))
}

// Aftermath is the line that says that the fault has ended.
func (f *Fault) Aftermath() string { return "undone: " + f.String() }
