package hub

import (
	"context"
	"slices"
	"time"
)

const (
	// noticeableLag is the delay from which an event's arrival is no longer taken as its time.
	noticeableLag = 250 * time.Millisecond
	maxOwedWrites = 1024
)

// progress is how far a stream has come. The stream's lock guards it.
type progress struct {
	version uint64
	// owed is the version of the run's last write to a selected object.
	owed uint64
	// writes are those not yet shown. The time until they are is the watch's lag.
	writes   []ownWrite
	lag      time.Duration
	lagUntil time.Time
	// vouchedFor is when the last watch was opened that is taken to have sent its backlog, with no version to show for it.
	vouchedFor time.Time
	waiters    []*streamWaiter
}

type ownWrite struct {
	version uint64
	at      time.Time
}

type streamWaiter struct {
	holds func() bool
	done  chan struct{}
	// refusal is why the wait ended unmet. The stream's own may be gone before the waiter runs.
	refusal error
}

func (s *Stream) owe(version uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if version <= max(s.version, s.owed) {
		return
	}
	s.owed = version
	if len(s.writes) < maxOwedWrites {
		s.writes = append(s.writes, ownWrite{version, s.hub.Now()})
	}
}

// stamp works out the times of an event from all that is known to have held it up.
func (s *Stream) stamp(resourceVersion string, at, lateSince time.Time) Event {
	at, version := s.hub.journal.stamp(at), parseVersion(resourceVersion)
	// An event that precedes an own write is at least as late as that write.
	if len(s.writes) > 0 && version <= s.writes[0].version {
		lag := at.Sub(s.writes[0].at)
		s.hub.recordLag(lag)
		s.lagging(lag, at.Add(lag))
	}
	earliest := s.hub.starved.earliest(at)
	if at.Before(s.lagUntil) && at.Add(-s.lag).Before(earliest) {
		earliest = at.Add(-s.lag)
	}
	if !lateSince.IsZero() && lateSince.Before(earliest) {
		earliest = lateSince
	}
	if earliest.Before(at) {
		s.hub.recordLag(at.Sub(earliest))
	}
	return Event{At: at, Earliest: earliest, Version: version}
}

func (s *Stream) lagging(lag time.Duration, until time.Time) {
	if lag >= noticeableLag {
		s.lag, s.lagUntil = lag, until
	}
}

// reopened takes note of the gap before a watch, whose first events are that much late.
func (s *Stream) reopened(gap time.Duration, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lagging(gap, now.Add(noticeableLag))
}

// vouch records that there is nothing to tell up to a version. A time that is not zero stands in where no version can.
func (s *Stream) vouch(resourceVersion string, opened time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !opened.IsZero() {
		s.vouchedFor = opened
	}
	s.reached(resourceVersion)
}

// witnessed is vouch from beside the watch, which may have come further meanwhile.
func (s *Stream) witnessed(resourceVersion string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if parseVersion(resourceVersion) > s.version {
		s.reached(resourceVersion)
	}
}

func (s *Stream) reached(resourceVersion string) {
	s.version = parseVersion(resourceVersion)
	for len(s.writes) > 0 && s.writes[0].version <= s.version {
		s.writes = s.writes[1:]
	}
	s.wakeWaiters()
}

func (s *Stream) position() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.version
}

func (s *Stream) passed(version uint64) bool { return version != 0 && s.version >= version }

func (s *Stream) wakeWaiters() {
	s.waiters = slices.DeleteFunc(s.waiters, func(w *streamWaiter) bool {
		if w.refusal = s.state.refusal; w.refusal == nil && !w.holds() {
			return false
		}
		close(w.done)
		return true
	})
}

// await waits until holds, which runs under the stream's lock after every change, or until the stream is refused.
// While it waits it calls nudge, first after patience and then every few seconds.
func (s *Stream) await(ctx context.Context, holds func() bool, patience time.Duration, nudge func()) error {
	w := &streamWaiter{holds: holds, done: make(chan struct{})}
	s.mu.Lock()
	s.waiters = append(s.waiters, w)
	s.wakeWaiters()
	s.mu.Unlock()

	for ; ; patience = silenceLimit {
		select {
		case <-w.done:
		default:
			select {
			case <-time.After(patience):
				nudge()
				continue
			case <-w.done:
			case <-ctx.Done():
			}
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if i := slices.Index(s.waiters, w); i >= 0 {
			s.waiters = slices.Delete(s.waiters, i, i+1)
			return context.Cause(ctx)
		}
		return w.refusal
	}
}
