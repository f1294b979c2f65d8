package hub

import (
	"container/heap"
	"time"
)

// timer fires on the journal's time: before the first entry that is stamped at or after due.
// The clock only makes sure that there is such an entry.
type timer struct {
	due time.Time
	// order counts the loop's timers, and slot is the index in the heap, or -1.
	order, slot int
	fire        func()
	stopClock   func() bool
}

// timers is a heap, by due time and then in the order of their making.
type timers []*timer

func (h timers) Len() int { return len(h) }

func (h timers) Less(i, j int) bool {
	return h[i].due.Before(h[j].due) || h[i].due.Equal(h[j].due) && h[i].order < h[j].order
}

func (h timers) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].slot, h[j].slot = i, j
}

func (h *timers) Push(t any) {
	t.(*timer).slot = len(*h)
	*h = append(*h, t.(*timer))
}

func (h *timers) Pop() any {
	t := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	t.slot = -1
	return t
}

// At runs f on the loop when the journal reaches due.
func (l *Loop) At(due time.Time, f func()) (stop func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.isClosed() {
		return func() {}
	}
	l.timersMade++
	t := &timer{due: due, order: l.timersMade, fire: f}
	journal := l.hub.journal
	t.stopClock = journal.clock.AfterFunc(due.Sub(l.hub.Now()), func() { journal.Enter(Turn{Loop: l, Run: func() {}}) })
	heap.Push(&l.timers, t)
	l.nextTimer.Store(l.timers[0])
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.dropTimer(t)
	}
}

// dropTimer reports whether the timer was pending. The loop's lock must be held.
func (l *Loop) dropTimer(t *timer) bool {
	if t.slot < 0 {
		return false
	}
	t.stopClock()
	heap.Remove(&l.timers, t.slot)
	l.nextTimer.Store(nil)
	if len(l.timers) > 0 {
		l.nextTimer.Store(l.timers[0])
	}
	return true
}

// advance moves the loop's time on, and fires each timer at its own time on the way.
func (l *Loop) advance(to time.Time) {
	for t := l.nextTimer.Load(); t != nil && !t.due.After(to); t = l.nextTimer.Load() {
		l.mu.Lock()
		pending := l.dropTimer(t)
		l.mu.Unlock()
		if pending {
			l.setTime(t.due)
			t.fire()
			l.wakeWaiters()
		}
	}
	l.setTime(to)
}

// setTime never moves the time back.
func (l *Loop) setTime(t time.Time) {
	if t.After(l.now) {
		l.now = t
	}
}

// Now is the time of the entry that the loop is handling. Call it on the loop.
func (l *Loop) Now() time.Time { return l.now }
