package fold

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/framework/internal/hub"
	"github.com/plimsoll/plimsoll/internal/times"
)

const forever = time.Duration(math.MaxInt64)

// feed is what differs between a watch and a poll. The methods with a context are called off the loop.
type feed interface {
	sync(context.Context) error
	catchUp(context.Context) (hub.Mark, error)
	prove(context.Context, hub.Mark) error
	refused() bool
	gaps() []gap
	stop()
}

// Source is one watch or poll of a fold.
type Source struct {
	owner *Sources
	id    int
	feed  feed

	optional bool
	patience time.Duration

	whole, served, stopped bool
	behindSince            time.Time
	// unreadSince is when the wait for the initial state was given up, and unread is the gap which that left.
	unreadSince time.Time
	unread      []gap
	observers   []func()

	// last is how the latest catch-up came out, and proven is when the latest good one began.
	last   proof
	proven time.Time
	audits []*audit
}

// Optional lets a start or a gather go on without the source, after waiting for at most patience. It may be called again.
// The source's figures are widened as usual, but it is for the fold to [Sheet.Doubt] the result.
func (s *Source) Optional(patience time.Duration) *Source {
	s.recount(func() { s.optional, s.patience = true, patience })
	return s
}

// Required undoes Optional.
func (s *Source) Required() { s.recount(func() { s.optional, s.patience = false, forever }) }

// Whole is [Sources.Whole] for this source alone.
func (s *Source) Whole() bool { return s.whole }

// Served reports whether the cluster has the watched kind.
func (s *Source) Served() bool { return s.served }

// Behind reports whether the source is known to be out of reach, and since when.
func (s *Source) Behind() (since time.Time, behind bool) {
	return s.behindSince, !s.behindSince.IsZero()
}

// Observe has f called whenever Whole, Served or Behind may have changed.
func (s *Source) Observe(f func()) *Source {
	s.observers = append(s.observers, f)
	return s
}

// Stop ends the source. The gaps that it had still count.
func (s *Source) Stop() {
	if s.stopped {
		return
	}
	s.unread = s.gaps()
	if s.discard(); len(s.unread) > 0 {
		s.owner.past = append(s.owner.past, s)
	}
}

func (s *Source) discard() {
	s.recount(func() { s.stopped = true })
	s.feed.stop()
	s.owner.open = slices.DeleteFunc(s.owner.open, func(other *Source) bool { return other == s })
}

// recount makes a change, and keeps the owner's count of torn sources true.
func (s *Source) recount(change func()) {
	torn := func() int {
		if s.whole || s.optional || s.stopped {
			return 0
		}
		return 1
	}
	s.owner.torn -= torn()
	change()
	s.owner.torn += torn()
}

func (s *Source) become(whole, served bool, behindSince time.Time) {
	now := s.owner.Now()
	if whole && !s.unreadSince.IsZero() {
		s.unread, s.unreadSince = append(s.unread, gap{s.unreadSince, now}), time.Time{}
	}
	s.recount(func() { s.whole, s.served, s.behindSince = whole, served, behindSince })
	for _, f := range s.observers {
		f()
	}
	s.owner.settled(Moment{At: now})
}

func (s *Source) take(p proof) {
	switch s.last = p; {
	case p.err == nil:
		s.proven = times.Max(s.proven, p.began)
	case !s.whole && s.proven.IsZero() && s.unreadSince.IsZero() && !p.began.IsZero():
		s.unreadSince = s.owner.Now()
	}
}

func (s *Source) gaps() []gap {
	if s.stopped {
		return s.unread
	}
	gaps := append(s.feed.gaps(), s.unread...)
	if !s.unreadSince.IsZero() {
		gaps = append(gaps, gap{s.unreadSince, s.owner.Now()})
	}
	return gaps
}

func (s *Source) sync(ctx context.Context) (hub.Mark, error) { return hub.Mark{}, s.feed.sync(ctx) }

func (s *Source) catchUp(ctx context.Context) (hub.Mark, error) { return s.feed.catchUp(ctx) }

func (s *Source) catchUpAndProve(ctx context.Context) (hub.Mark, error) {
	mark, err := s.feed.catchUp(ctx)
	if err == nil {
		err = s.feed.prove(ctx, mark)
	}
	return mark, err
}
