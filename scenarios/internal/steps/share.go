package steps

import (
	"context"
	"errors"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll/plimsoll/internal/kube"
	"github.com/plimsoll/plimsoll/scenarios/internal/load"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/pacing"
)

// Workers are other processes that send a step's load for the run.
type Workers interface {
	// Size returns the number of workers.
	Size() int
	// Assign gives one share to each worker, and starts the shares together once all are ready.
	Assign(ctx context.Context, r *Run, shares []*Share) (AwaitLoad, error)
}

// AwaitLoad waits for a step's loads, and returns the result of each, merged over the workers.
// It stops the loads when ctx ends. Call it exactly once.
type AwaitLoad func(ctx context.Context) ([]LoadResult, error)

// Share is one worker's part of a step. The run has made every choice already, so a worker needs none of the scenario's files.
type Share struct {
	Step   string
	Seed   int64
	Strict bool
	Shard  pacing.Shard

	// Exactly one of these is set.
	Phases []*phaseShare
	Reads  *readShare
	Churn  *churnShare

	// Permissions has each kind of request that the share may send.
	Permissions map[Permission]bool `json:"-"`
	// Creates has each object that the share may create.
	Creates []ObjectRef `json:"-"`
}

// Permission is the right to use one verb on one resource. An empty Namespace means the whole cluster.
type Permission struct{ Namespace, Group, Resource, Verb string }

// ObjectRef names an object, which need not exist yet.
type ObjectRef struct {
	Kind            *objects.Resource
	Namespace, Name string
}

func refTo(kind *objects.Resource, namespace, name string) ObjectRef {
	if !kind.Namespaced {
		namespace = ""
	}
	return ObjectRef{kind, namespace, name}
}

func (o ObjectRef) meta() *objects.Meta { return &objects.Meta{Namespace: o.Namespace, Name: o.Name} }

// LoadResult is how one paced load went.
type LoadResult struct {
	load.Result
	Err error `json:"-"`
}

// PreparedLoad sends a step's loads until they end, or ctx does.
type PreparedLoad func(ctx context.Context) []LoadResult

// inProcess is the [AwaitLoad] of a load that the run sends itself.
func (send PreparedLoad) inProcess(ctx context.Context) ([]LoadResult, error) { return send(ctx), nil }

// Prepare does all that comes before the share's start. Call the result exactly once, if only with a context that has ended.
func (s *Share) Prepare(ctx context.Context, r *Run) (PreparedLoad, error) {
	switch {
	case s.Reads != nil:
		return s.Reads.prepare(ctx, r, s.Shard)
	case s.Churn != nil:
		return s.Churn.prepare(r, s.Shard), nil
	}
	return preparePhases(r, s.Phases, s.Shard), nil
}

// StopsAll reports whether an error of this share must stop the other shares too.
func (s *Share) StopsAll(err error) bool {
	return err != nil && (s.Strict || s.Churn != nil || errors.Is(err, kube.ErrNoAnswer))
}

func (s *Share) allow(object ObjectRef, verbs ...string) {
	for _, verb := range verbs {
		s.Permissions[Permission{object.Namespace, object.Kind.Group(), object.Kind.Plural, verb}] = true
	}
}

// allowCreate also lets the worker find out who owns an earlier object of that name, and wait for that object to go.
func (s *Share) allowCreate(object ObjectRef) {
	s.allow(object, "create", "get", "list", "watch")
	s.Creates = append(s.Creates, object)
}

// RunsOnWorkers reports whether workers can take a step of this kind.
func RunsOnWorkers(action Action) bool {
	switch action.(type) {
	case Load, *Requests, *churning:
		return true
	}
	return false
}

// newShares returns an empty share for each worker, or nil if the run must send the step's load itself.
// The run always sends the load of teardown, which has to work after a worker was lost.
func (r *Run) newShares(written ...metav1.TypeMeta) []*Share {
	if r.Workers == nil || r.TearingDown {
		return nil
	}
	if i := slices.IndexFunc(written, isPrivileged); i >= 0 {
		r.Logf("%s is not given to the workers, who get no right to write a %s", r.Step, written[i].Kind)
		return nil
	}
	shares := make([]*Share, r.Workers.Size())
	for i := range shares {
		shares[i] = &Share{
			Step:        r.Step,
			Seed:        r.Seed,
			Strict:      r.Strict,
			Shard:       pacing.Shard{Index: i, Of: len(shares)},
			Permissions: map[Permission]bool{},
		}
	}
	return shares
}

// isPrivileged reports whether objects of a kind give rights, or take other objects with them when they are deleted.
func isPrivileged(kind metav1.TypeMeta) bool {
	r := objects.Resource{APIVersion: kind.APIVersion, Kind: kind.Kind}
	return r.IsFoundation() || r.Group() == rbacv1.GroupName
}
