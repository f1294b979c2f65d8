package hub

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// task is one turn of a loop: an event for a subscription, or a function.
type task struct {
	at    time.Time
	sub   *Subscription
	event Event
	run   func()
}

type loopWaiter struct {
	holds func() bool
	done  chan struct{}
}

// Loop runs handlers one at a time, on its own goroutine or on that of a caller of Do.
type Loop struct {
	hub *Hub
	// id is the loop's number in the recording, or 0.
	id         int
	queueLimit int
	// pending wakes the loop's goroutine.
	pending chan struct{}
	closed  chan struct{}
	// replay is nil in a live run.
	replay *loopReplay

	// running is held while anything runs on the loop. It guards the fields of this group.
	running sync.Mutex
	now     time.Time
	// spare is the memory of the last batch, which becomes the next queue.
	spare   []task
	waiters []*loopWaiter

	mu         sync.Mutex
	queue      []task
	subs       []*Subscription
	timers     timers
	timersMade int

	// nextTimer is the first of timers, so that an event can check it without the lock.
	nextTimer atomic.Pointer[timer]
	// broken is the panic that ended the loop.
	broken atomic.Pointer[PanicError]
}

// NewLoop returns a loop that ends with the hub.
func (h *Hub) NewLoop() *Loop {
	l := &Loop{
		hub: h, id: h.journal.NextID(), queueLimit: queueLimit,
		pending: make(chan struct{}, 1), closed: make(chan struct{}),
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		close(l.closed)
		return l
	}
	h.loops[l] = struct{}{}
	if h.wake == nil {
		h.workers.Go(l.serve)
	}
	return l
}

// Recorded reports whether the loop's turns are recorded.
func (l *Loop) Recorded() bool { return l.id != 0 }

func (l *Loop) serve() {
	for {
		select {
		case <-l.pending:
			l.running.Lock()
			l.runQueued()
			l.running.Unlock()
		case <-l.closed:
			return
		}
	}
}

func (l *Loop) enqueue(t task) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.push(t)
}

// push queues a task. The loop's lock must be held.
func (l *Loop) push(t task) {
	l.queue = append(l.queue, t)
	if len(l.queue) > 1 {
		return // the first task has woken the loop
	}
	if l.hub.wake != nil {
		l.hub.wake(l)
		return
	}
	select {
	case l.pending <- struct{}{}:
	default:
	}
}

// runQueued runs what is queued now, and reports whether there was anything.
func (l *Loop) runQueued() bool { return l.runBatch(l.takeQueue()) }

func (l *Loop) takeQueue() []task {
	l.mu.Lock()
	defer l.mu.Unlock()
	batch := l.queue
	l.queue, l.spare = l.spare, nil
	return batch
}

func (l *Loop) runTask(t *task) {
	defer l.Recover()
	l.advance(t.at)
	switch {
	case t.sub != nil && t.sub.stopped.Load():
	case t.run != nil:
		t.run()
	default:
		t.sub.handle(t.event)
	}
	l.wakeWaiters()
}

func (l *Loop) runBatch(batch []task) bool {
	for i := range batch {
		l.runTask(&batch[i])
	}
	const keptTasks = 1024 // a burst must not pin its memory
	if cap(batch) <= keptTasks {
		clear(batch)
		l.spare = batch[:0]
	}
	return len(batch) > 0
}

func (l *Loop) wakeWaiters() {
	for i := len(l.waiters) - 1; i >= 0 && l.broken.Load() == nil; i-- {
		if w := l.waiters[i]; w.holds() {
			l.waiters = slices.Delete(l.waiters, i, i+1)
			close(w.done)
		}
	}
}

// Do runs f on the loop, after what is queued.
func (l *Loop) Do(f func()) {
	l.running.Lock()
	defer l.running.Unlock()
	// Under the journal's lock, no entry can come between the batch and the time that f sees.
	journal := l.hub.journal
	journal.mu.Lock()
	batch := l.takeQueue()
	tick := task{at: journal.now(), run: func() {}}
	journal.mu.Unlock()

	l.runBatch(batch)
	l.runTask(&tick) // fires the timers that are due
	f()
	l.runTask(&tick) // ends the waits that f has satisfied
	// A manual hub has no goroutine to run what was queued meanwhile.
	for more := l.hub.wake != nil; more; {
		more = l.runQueued()
	}
}

// drain runs what is queued.
func (l *Loop) drain() { l.Do(func() {}) }

// Wait returns nil after the turn in which holds becomes true.
func (l *Loop) Wait(ctx context.Context, holds func() bool) error {
	w := &loopWaiter{holds: holds, done: make(chan struct{})}
	l.Do(func() { l.waiters = append(l.waiters, w) })
	var err error
	select {
	case <-w.done:
		return nil
	case <-ctx.Done():
		err = context.Cause(ctx)
	case <-l.closed:
		err = l.Err()
	}
	l.Do(func() {
		if i := slices.Index(l.waiters, w); i >= 0 {
			l.waiters = slices.Delete(l.waiters, i, i+1)
		} else {
			err = nil // the condition came to hold meanwhile
		}
	})
	return err
}

// addSubscription returns false if the loop is closed.
func (l *Loop) addSubscription(sub *Subscription) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.isClosed() {
		return false
	}
	l.subs = append(l.subs, sub)
	return true
}

func (l *Loop) removeSubscription(sub *Subscription) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.subs = slices.DeleteFunc(l.subs, func(other *Subscription) bool { return other == sub })
	l.push(task{run: func() {}}) // a wait for this subscription must look again
}

func (l *Loop) subscriptions() []*Subscription {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.subs)
}

func (l *Loop) isClosed() bool { return isClosed(l.closed) }

// Close ends the loop's subscriptions and timers.
func (l *Loop) Close() {
	l.mu.Lock()
	if l.isClosed() {
		l.mu.Unlock()
		return
	}
	close(l.closed)
	for len(l.timers) > 0 {
		l.dropTimer(l.timers[0])
	}
	l.mu.Unlock()

	for _, sub := range l.subscriptions() {
		sub.Stop()
	}
	l.hub.mu.Lock()
	defer l.hub.mu.Unlock()
	delete(l.hub.loops, l)
}
