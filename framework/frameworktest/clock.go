package frameworktest

import (
	"slices"
	"sync"
	"time"

	"github.com/plimsoll/plimsoll/framework/internal/hub"
)

// world is the clock, and the loops with work to do, that a fake cluster shares with its peers.
type world struct {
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

func (w *world) Now() time.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.now
}

func (w *world) AfterFunc(d time.Duration, f func()) func() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	t := &timer{due: w.now.Add(max(d, 0)), f: f}
	i, _ := slices.BinarySearchFunc(w.timers, t.due, func(other *timer, due time.Time) int {
		if other.due.After(due) {
			return 1
		}
		return -1
	})
	w.timers = slices.Insert(w.timers, i, t)
	return func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		i := slices.Index(w.timers, t)
		if i >= 0 {
			w.timers = slices.Delete(w.timers, i, i+1)
		}
		return i >= 0
	}
}

// fireNext moves the clock to the first timer that is due by then and fires it. With none, it reports false.
func (w *world) fireNext(by time.Time) bool {
	w.mu.Lock()
	if len(w.timers) == 0 || w.timers[0].due.After(by) {
		w.mu.Unlock()
		return false
	}
	t := w.timers[0]
	w.timers, w.now = w.timers[1:], t.due
	w.mu.Unlock()
	t.f()
	w.flush()
	return true
}

func (w *world) advance(d time.Duration) {
	w.flush()
	until := w.Now().Add(d)
	for fired := true; fired; {
		fired = w.fireNext(until)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.now = until
}

func (w *world) wake(loop *hub.Loop) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.woken = append(w.woken, loop)
}

func (w *world) hold(during func()) {
	set := func(held bool) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.held = held
	}
	set(true)
	during()
	set(false)
	w.flush()
}

// flush runs handlers until no loop has work left.
func (w *world) flush() {
	for {
		w.mu.Lock()
		n := len(w.woken)
		if n == 0 || w.held {
			w.mu.Unlock()
			return
		}
		loop := w.woken[n-1]
		w.woken = w.woken[:n-1]
		w.mu.Unlock()
		loop.Do(func() {})
	}
}
