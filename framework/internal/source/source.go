package source

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/framework/internal/hub"
	"github.com/plimsoll/plimsoll/internal/times"
)

const forever = time.Duration(math.MaxInt64)

// feed is what differs between a watch and a poll.
type feed interface {
	// sync waits for the initial state.
	sync(context.Context) error
	// catchUp waits until the fold has seen the state as it was at the call.
	catchUp(context.Context) (hub.Mark, error)
	// prove waits until the fold has seen every change up to a mark.
	prove(context.Context, hub.Mark) error
	gaps() []gap
	stop()
}

// Source is one watch or poll of a fold.
type Source struct {
	set  *Set
	id   int
	feed feed
	// One of these two is the feed, and the other is nil.
	watch *watch
	poll  *poll

	optional bool
	// patience bounds each wait for the source.
	patience time.Duration

	synced, served, stopped bool
	behindSince             time.Time
	observers               []func()

	// unreadSince is when the wait for the initial state was given up. It is zero once that state has come.
	unreadSince time.Time
	// ownGaps are the gaps that the feed does not know of. Once the source is stopped, they are all its gaps.
	ownGaps []gap

	lastCatchUp CatchUp
	// caughtUpTo is when the latest good catch-up began.
	caughtUpTo time.Time
	audits     []*Audit
}

// ID is the source's number in its set.
func (s *Source) ID() int { return s.id }

// Subscription returns the subscription of a watch, or nil for a poll.
func (s *Source) Subscription() *hub.Subscription {
	if s.watch == nil {
		return nil
	}
	return s.watch.sub
}

// SetOptional lets a start or a gather go on without the source, after waiting for at most patience.
func (s *Source) SetOptional(patience time.Duration) {
	s.update(func() { s.optional, s.patience = true, patience })
}

// SetRequired undoes SetOptional.
func (s *Source) SetRequired() {
	s.update(func() { s.optional, s.patience = false, forever })
}

// Synced reports whether the changes so far add up to a state that the cluster was in.
func (s *Source) Synced() bool { return s.synced }

// Served reports whether the cluster has the watched kind.
func (s *Source) Served() bool { return s.served }

// Refused reports whether the server has refused the initial read of a watch for good.
func (s *Source) Refused() bool { return s.watch != nil && s.watch.sub.Refused() }

// BehindSince is when the source went out of reach. It is zero while the source is in reach.
func (s *Source) BehindSince() time.Time { return s.behindSince }

// Observe has f called whenever Synced, Served or BehindSince may have changed.
func (s *Source) Observe(f func()) { s.observers = append(s.observers, f) }

// Stop ends the source. The gaps that it had still count.
func (s *Source) Stop() {
	if s.stopped {
		return
	}
	s.ownGaps = s.gaps()
	s.Discard()
	if len(s.ownGaps) > 0 {
		s.set.stoppedWithGaps = append(s.set.stoppedWithGaps, s)
	}
}

// Discard ends a source that only one gather used. Its gaps do not count in later gathers.
func (s *Source) Discard() {
	s.update(func() { s.stopped = true })
	s.feed.stop()
	s.set.open = slices.DeleteFunc(s.set.open, func(other *Source) bool { return other == s })
}

// update makes a change, and keeps the set's count of unsynced sources true.
func (s *Source) update(change func()) {
	if s.isUnsynced() {
		s.set.unsynced--
	}
	change()
	if s.isUnsynced() {
		s.set.unsynced++
	}
}

func (s *Source) isUnsynced() bool { return !s.synced && !s.optional && !s.stopped }

// setState is how a feed tells of its health.
func (s *Source) setState(synced, served bool, behindSince time.Time) {
	now := s.set.Now()
	if synced && !s.unreadSince.IsZero() {
		s.ownGaps = append(s.ownGaps, gap{s.unreadSince, now})
		s.unreadSince = time.Time{}
	}
	s.update(func() { s.synced, s.served, s.behindSince = synced, served, behindSince })
	for _, f := range s.observers {
		f()
	}
	s.set.handled(now, 0)
}

func (s *Source) setCatchUp(c CatchUp) {
	s.lastCatchUp = c
	if c.Err == nil {
		s.caughtUpTo = times.Max(s.caughtUpTo, c.Began)
		if s.watch != nil && !c.NoNamespace {
			s.watch.selection.noteNamespace()
		}
		return
	}
	neverRead := !s.synced && s.caughtUpTo.IsZero()
	wasAwaited := !c.Began.IsZero()
	if neverRead && wasAwaited && s.unreadSince.IsZero() {
		s.unreadSince = s.set.Now()
	}
}

func (s *Source) gaps() []gap {
	if s.stopped {
		return s.ownGaps
	}
	gaps := append(s.feed.gaps(), s.ownGaps...)
	if !s.unreadSince.IsZero() {
		gaps = append(gaps, gap{s.unreadSince, s.set.Now()})
	}
	return gaps
}
