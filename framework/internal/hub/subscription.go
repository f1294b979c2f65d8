package hub

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/plimsoll/plimsoll/framework/internal/journalfile"
	"github.com/plimsoll/plimsoll/reports"
)

const (
	syncLimit    = time.Minute
	catchUpLimit = 20 * time.Second
)

// ErrNoAnswer marks a wait for the cluster that ran out of time. Unlike after a refusal, a later wait may succeed.
var ErrNoAnswer = errors.New("the cluster did not confirm it in time")

// Health is the state of a subscription's stream.
type Health struct {
	// Synced is set once the handler has seen the initial objects.
	Synced bool
	// Served is set while the cluster serves the kind.
	Served bool
	// Blind is set during a blind spell.
	Blind bool
	// Spells are the blind spells so far, with the open one last.
	Spells []reports.BlindSpell
}

// Request is a list or a watch that was requested for a stream. Recordings store it as JSON.
type Request struct {
	Verb string
	// Code is 0 if there was no reply.
	Code     int
	Reason   string
	Duration time.Duration
}

// Subscription ties a handler on a loop to a stream.
type Subscription struct {
	loop    *Loop
	stream  *Stream
	handle  func(Event)
	stopped atomic.Bool
	// merged holds the events that did not fit in the loop's queue. The loop's lock guards it.
	merged *mergedEvents

	// Only the loop uses the fields below, so they are in step with the events that have been handled.
	state     streamState
	spells    spells
	onHealth  func(Health)
	onRequest func(Request)
}

// Kind is the kind of the watched objects.
func (s *Subscription) Kind() string { return s.stream.key.Kind }

// OnHealth sets the observer of Health.
func (s *Subscription) OnHealth(changed func(Health)) { s.onHealth = changed }

// OnRequest sets the observer of requests.
func (s *Subscription) OnRequest(observe func(Request)) { s.onRequest = observe }

// Health returns the state as of the events handled.
func (s *Subscription) Health() Health {
	health := Health{Synced: s.state.synced, Served: s.state.served, Blind: s.state.spell != nil, Spells: slices.Clone(s.spells)}
	if health.Blind {
		health.Spells = append(health.Spells, endedAt(*s.state.spell, s.loop.now))
	}
	return health
}

// Refused reports whether the server has refused the first read for good. Call it on the loop.
func (s *Subscription) Refused() bool { return !s.state.synced && s.state.refusal != nil }

func (s *Subscription) queueState(state streamState, at time.Time) {
	s.loop.enqueue(task{at: at, sub: s, run: func() { s.setState(state, at) }})
}

func (s *Subscription) setState(state streamState, at time.Time) {
	before := s.state
	s.state = state
	if before.spell != nil && state.spell == nil {
		s.spells.add(endedAt(*before.spell, at))
	}
	before.refusal = state.refusal
	if s.onHealth != nil && before != state {
		s.onHealth(s.Health())
	}
}

func (s *Subscription) queueRequest(request Request, at time.Time) {
	s.loop.enqueue(task{at: at, sub: s, run: func() {
		if s.onRequest != nil {
			s.onRequest(request)
		}
	}})
}

// Stop ends the subscription.
func (s *Subscription) Stop() {
	if s.stopped.CompareAndSwap(false, true) {
		s.stream.hub.unsubscribe(s)
		s.loop.removeSubscription(s)
	}
}

// Sync waits until the handler has seen the initial state.
func (s *Subscription) Sync(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, syncLimit, ErrNoAnswer)
	defer cancel()
	var refusal error
	err := s.loop.Wait(ctx, func() bool {
		if !s.state.synced && !s.stopped.Load() {
			refusal = s.state.refusal
			return refusal != nil
		}
		return true
	})
	if err != nil {
		return s.stream.explain("first read of", err)
	}
	return refusal
}

// CatchUp waits until the handler has seen the objects as they were at the call, and the run's own writes.
func (s *Subscription) CatchUp(ctx context.Context) (mark Mark, err error) {
	err = s.waitForFeed(ctx, func(ctx context.Context) (err error) {
		mark, err = s.stream.feed.CatchUp(ctx)
		return err
	})
	return mark, err
}

// Prove waits until the handler has seen every event up to a mark that CatchUp gave.
func (s *Subscription) Prove(ctx context.Context, mark Mark) error {
	return s.waitForFeed(ctx, func(ctx context.Context) error {
		err := s.stream.feed.Prove(ctx, mark)
		if err == nil {
			s.stream.noteMark(journalfile.Proved, markNote{Version: mark.Version})
		}
		return err
	})
}

// waitForFeed runs wait once the subscription has synced, and then lets the handler see all that is queued.
func (s *Subscription) waitForFeed(ctx context.Context, wait func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, catchUpLimit, ErrNoAnswer)
	defer cancel()
	err := s.Sync(ctx)
	if err == nil && !s.stopped.Load() {
		err = wait(ctx)
	}
	s.loop.drain()
	if s.stopped.Load() || s.loop.isClosed() {
		return s.loop.Err()
	}
	return err
}
