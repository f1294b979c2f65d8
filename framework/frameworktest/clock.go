package frameworktest

import (
	"slices"
	"sync"
	"time"

	"github.com/plimsoll/plimsoll/framework/internal/hub"
)

// scheduler is the clock of a fake cluster and its peers. It runs their timers and their loops, in the caller's goroutine.
type scheduler struct {
	journal *hub.Journal

	mu     sync.Mutex
	now    time.Time
	timers []*timer // by due time, and then in the order of their making
	woken  []*hub.Loop
	// held keeps handlers from running.
	held bool
}

type timer struct {
	due time.Time
	f   func()
}

func (s *scheduler) Now() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.now
}

func (s *scheduler) AfterFunc(d time.Duration, f func()) func() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := &timer{due: s.now.Add(max(d, 0)), f: f}
	i, _ := slices.BinarySearchFunc(s.timers, t.due, func(other *timer, due time.Time) int {
		if other.due.After(due) {
			return 1
		}
		return -1
	})
	s.timers = slices.Insert(s.timers, i, t)
	return func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		i := slices.Index(s.timers, t)
		if i >= 0 {
			s.timers = slices.Delete(s.timers, i, i+1)
		}
		return i >= 0
	}
}

// fireNext moves the clock to the first timer that is due by then and fires it. With none, it reports false.
func (s *scheduler) fireNext(by time.Time) bool {
	s.mu.Lock()
	if len(s.timers) == 0 || s.timers[0].due.After(by) {
		s.mu.Unlock()
		return false
	}
	t := s.timers[0]
	s.timers, s.now = s.timers[1:], t.due
	s.mu.Unlock()
	t.f()
	s.flush()
	return true
}

func (s *scheduler) advance(d time.Duration) {
	s.flush()
	until := s.Now().Add(d)
	for fired := true; fired; {
		fired = s.fireNext(until)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.now = until
}

func (s *scheduler) wake(loop *hub.Loop) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.woken = append(s.woken, loop)
}

func (s *scheduler) hold(during func()) {
	set := func(held bool) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.held = held
	}
	set(true)
	during()
	set(false)
	s.flush()
}

// flush runs handlers until no loop has work left.
func (s *scheduler) flush() {
	for {
		s.mu.Lock()
		n := len(s.woken)
		if n == 0 || s.held {
			s.mu.Unlock()
			return
		}
		loop := s.woken[n-1]
		s.woken = s.woken[:n-1]
		s.mu.Unlock()
		loop.Do(func() {})
	}
}
