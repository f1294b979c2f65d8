package steps

import (
	"context"
	"errors"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll/plimsoll/scenarios/internal/load"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/pacing"
)

// Workers has other processes send a step's load.
type Workers interface {
	// Size is how many there are.
	Size() int
	// Assign starts the shares together, once all are ready. Call wait once: it stops them when its context ends,
	// and returns the outcome of each load, merged.
	Assign(ctx context.Context, r *Run, shares []*Share) (wait func(context.Context) ([]Outcome, error), err error)
}

// Share is one worker's part of a step. The run has made every choice already, so a worker needs none of its files.
type Share struct {
	Step   string
	Seed   int64
	Strict bool
	Hand   pacing.Shard

	// One of these is set.
	Phases []*PhaseShare
	Reads  *Reading
	Churn  *ChurnShare

	// Needs has each kind of request that the share may send, and Creates each object that it may make.
	Needs   map[Need]bool `json:"-"`
	Creates []Place       `json:"-"`
}

// Need is a right. An empty Namespace means the whole cluster.
type Need struct{ Namespace, Group, Resource, Verb string }

// Place is where an object is, or will be.
type Place struct {
	Kind            *objects.Resource
	Namespace, Name string
}

func placeOf(kind *objects.Resource, namespace, name string) Place {
	if !kind.Namespaced {
		namespace = ""
	}
	return Place{kind, namespace, name}
}

func (p Place) meta() *objects.Meta { return &objects.Meta{Namespace: p.Namespace, Name: p.Name} }

// Outcome is how one paced load went.
type Outcome struct {
	load.Result
	Err error `json:"-"`
}

// Work sends loads until they end, or ctx does.
type Work func(ctx context.Context) []Outcome

// Prepare does all that comes before the start. Call the work once, if only with a context that has ended.
func (s *Share) Prepare(ctx context.Context, r *Run) (Work, error) {
	switch {
	case s.Reads != nil:
		return s.Reads.prepare(ctx, r, s.Hand)
	case s.Churn != nil:
		return s.Churn.prepare(r, s.Hand), nil
	}
	return preparePhases(r, s.Phases, s.Hand), nil
}

// Halts reports whether an error of this share ends the others too.
func (s *Share) Halts(err error) bool {
	return err != nil && (s.Strict || s.Churn != nil || errors.Is(err, objects.ErrNoAnswer))
}

func (s *Share) need(at Place, verbs ...string) {
	for _, verb := range verbs {
		s.Needs[Need{at.Namespace, at.Kind.Group(), at.Kind.Plural, verb}] = true
	}
}

// create also covers finding out whose an object of that name is, and waiting for it to go.
func (s *Share) create(at Place) {
	s.need(at, "create", "get", "list", "watch")
	s.Creates = append(s.Creates, at)
}

// RunsOnWorkers reports whether workers can take a step of this kind.
func RunsOnWorkers(action Action) bool {
	switch action.(type) {
	case Load, *Requests, *Churning:
		return true
	}
	return false
}

// shares returns an empty share for each worker, or none if the step's load is the run's own to send.
// Teardown is, as it has to work after a worker was lost.
func (r *Run) shares(written ...metav1.TypeMeta) (shares []*Share) {
	if r.Dealer == nil || r.TearingDown {
		return nil
	}
	if i := slices.IndexFunc(written, tooPowerful); i >= 0 {
		r.Logf("%s is not dealt to the workers, who get no right to write a %s", r.Step, written[i].Kind)
		return nil
	}
	for i := range r.Dealer.Size() {
		shares = append(shares, &Share{Step: r.Step, Seed: r.Seed, Strict: r.Strict, Hand: pacing.Shard{Index: i, Of: r.Dealer.Size()}, Needs: map[Need]bool{}})
	}
	return shares
}

// tooPowerful picks the kinds that give rights, or take other objects with them.
func tooPowerful(kind metav1.TypeMeta) bool {
	r := objects.Resource{APIVersion: kind.APIVersion, Kind: kind.Kind}
	return r.IsFoundation() || r.Group() == rbacv1.GroupName
}

// here gives work the form of work that was dealt.
func (work Work) here(ctx context.Context) ([]Outcome, error) { return work(ctx), nil }

// Dealer is the former name of Workers.
type Dealer = Workers

// Dealt is the former name of RunsOnWorkers.
func Dealt(action Action) bool { return RunsOnWorkers(action) }
