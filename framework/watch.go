package framework

import (
	"cmp"
	"context"
	"time"

	"github.com/plimsoll/plimsoll/framework/internal/hidden"
	"github.com/plimsoll/plimsoll/framework/internal/hub"
	"github.com/plimsoll/plimsoll/reports"
	"k8s.io/client-go/rest"
)

type Call = WatchRequest

func (e *Env) Hub() *hub.Hub { return e.hub() }
func (e *Env) Panic() error {
	if p := e.scope().Panic(); p != nil {
		return p
	}
	return nil
}
func NewEnvOnHub(h *hub.Hub, config *rest.Config, options EnvOptions) *Env {
	hidden.Set(&options, h)
	env, _ := NewEnv(config, options)
	return env
}

// Key serves package fold. Others have no use for it.
func (v View[T]) Key(query Query) hub.Key {
	return hub.Key{
		View: hidden.Get(&v), APIVersion: query.APIVersion, Kind: query.Kind, Namespace: query.Namespace,
		Name: query.Name, LabelSelector: query.LabelSelector, FieldSelector: query.FieldSelector,
	}
}

// Event is one change. Old is nil for an addition, and New is nil for a deletion, which is also
// how an object leaves a selector. Old and New always have the same UID: a re-creation is two events.
type Event[T any] struct {
	Old, New *Object[T]
	// At is when the event arrived.
	At time.Time
	// Earliest equals At, unless the event was held up: then the change happened between the two.
	Earliest time.Time
	// Initial marks an object that was there before the subscription.
	Initial bool
	// Partial marks a change worked out after a lossy blind spell. States in between went unseen,
	// and until the spell ends the events are in no true order.
	Partial bool
}

// Subscription is one handler's share of a watch.
type Subscription struct{ sub *hub.Subscription }

// Watch has handle called on the loop for each selected object, and then for each change.
// It returns at once: [Loop.Sync] waits for the initial state and reports errors.
func Watch[T any](loop *Loop, view View[T], query Query, handle func(Event[T])) *Subscription {
	return &Subscription{cmp.Or(query.On, loop.env).hub().Subscribe(loop.loop, view.Key(query), func(e hub.Event) {
		before, _ := e.Old.(*Object[T])
		after, _ := e.New.(*Object[T])
		handle(Event[T]{Old: before, New: after, At: e.At, Earliest: e.Earliest, Initial: e.Initial, Partial: e.Partial})
	})}
}

// Stop ends the subscription. Called on the loop, it lets no further event through.
func (s *Subscription) Stop() { s.sub.Stop() }

// Sync is [Loop.Sync] for this subscription alone.
func (s *Subscription) Sync(ctx context.Context) error { return s.sub.Sync(ctx) }

// CatchUp is [Loop.CatchUp] for this subscription alone.
func (s *Subscription) CatchUp(ctx context.Context, depth Depth) error {
	return s.sub.CatchUp(ctx, depth.wantsHistory(ctx))
}

// Sight is how well a subscription sees, as of the events that its handler has had.
type Sight struct {
	// Synced is set once the initial state has been handled.
	Synced bool
	// Served is false while the cluster has no such kind.
	Served bool
	// Blind is set from when the watch is known to be behind until it has caught up.
	// A stall is found only afterwards: its events come with an Earliest before their At.
	Blind bool
	// Spells are the blind spells so far, an open one included. A lossy one is marked before its Partial events.
	Spells []reports.BlindSpell
}

// Sight returns the subscription's state. Call it on the loop.
func (s *Subscription) Sight() Sight { return Sight(s.sub.Sight()) }

// OnSight has changed called on the loop, in order with the events, whenever the Sight changes.
// Call it on the loop, in the same turn as Watch, to miss nothing.
func (s *Subscription) OnSight(changed func(Sight)) {
	s.sub.OnSight(func(sight hub.Sight) { changed(Sight(sight)) })
}

// OnCall has observe called on the loop for each later request of the watch.
// Call it on the loop, in the same turn as Watch, to miss nothing.
func (s *Subscription) OnCall(observe func(Call)) {
	s.sub.OnCall(func(call hub.Call) { observe(Call(call)) })
}
