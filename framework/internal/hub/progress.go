package hub

import (
	"context"
	"slices"
	"time"
)

// progress is how far a stream has come, and who is waiting for it to come further. The stream's lock guards it.
type progress struct {
	// version is the highest version up to which the stream has had every event.
	version uint64
	// completeAsOf does the job of version for a server that sends no bookmarks, or whose versions are not numbers.
	// The stream is taken to have had every event that happened before this time.
	completeAsOf time.Time
	waiters      []*streamWaiter
}

type streamWaiter struct {
	holds func() bool
	done  chan struct{}
	// refusal is why the wait failed. It is a copy, as the stream may recover before the waiting goroutine runs.
	refusal error
}

// confirm records that the stream has had every event up to a version, as a bookmark shows.
func (s *Stream) confirm(resourceVersion string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.advanceTo(resourceVersion)
}

// confirmAsOf is confirm, and also records that the stream has had every event that happened before a time.
func (s *Stream) confirmAsOf(resourceVersion string, asOf time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.completeAsOf = asOf
	s.advanceTo(resourceVersion)
}

// confirmIfAhead is confirm for a probe. A probe runs beside the watch, which may have come further meanwhile.
func (s *Stream) confirmIfAhead(resourceVersion string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if parseVersion(resourceVersion) > s.version {
		s.advanceTo(resourceVersion)
	}
}

// advanceTo sets the stream's version. The lock must be held.
func (s *Stream) advanceTo(resourceVersion string) {
	s.version = parseVersion(resourceVersion)
	s.forgetWritesUpTo(s.version)
	s.wakeWaiters()
}

func (s *Stream) currentVersion() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.version
}

// passed reports whether the stream has had every event up to a version. The lock must be held.
func (s *Stream) passed(version uint64) bool { return version != 0 && s.version >= version }

// wakeWaiters ends each wait whose condition holds, or every wait if the stream is refused. The lock must be held.
func (s *Stream) wakeWaiters() {
	s.waiters = slices.DeleteFunc(s.waiters, func(w *streamWaiter) bool {
		if s.state.refusal == nil && !w.holds() {
			return false
		}
		w.refusal = s.state.refusal
		close(w.done)
		return true
	})
}

// await waits until holds is true, the stream is refused, or ctx ends. holds runs under the stream's lock after
// every change. While the wait lasts, stillWaiting is called: first after firstDelay, and then every few seconds.
func (s *Stream) await(ctx context.Context, holds func() bool, firstDelay time.Duration, stillWaiting func()) error {
	w := &streamWaiter{holds: holds, done: make(chan struct{})}
	s.mu.Lock()
	s.waiters = append(s.waiters, w)
	s.wakeWaiters()
	s.mu.Unlock()

	for delay := firstDelay; !isClosed(w.done) && ctx.Err() == nil; delay = silenceLimit {
		select {
		case <-time.After(delay):
			stillWaiting()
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

func isClosed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}
