package hub

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework/internal/journalfile"
)

// Clock stamps entries and drives timers.
type Clock interface {
	Now() time.Time
	AfterFunc(d time.Duration, f func()) (stop func() bool)
}

// systemClock counts monotonic time from a reading of the wall clock. Its times have no hidden
// monotonic part, so that differences between them are the same after they were stored.
type systemClock struct{ anchor atomic.Pointer[time.Time] }

func (c *systemClock) Now() time.Time {
	now := time.Now()
	if anchor := c.anchor.Load(); anchor != nil {
		// A wall clock that ran ahead, as after a suspend, is followed: leases expire by it.
		if t := anchor.Round(0).Add(now.Sub(*anchor)); now.Sub(t) < time.Second {
			return t
		}
	}
	c.anchor.Store(ptr.To(now))
	return now.Round(0)
}

func (*systemClock) AfterFunc(d time.Duration, f func()) func() bool {
	return time.AfterFunc(d, f).Stop
}

// Journal puts the entries of a run, such as events, polls and timers, into one order. An entry gets its time and
// joins its loop's queue under the journal's lock. So each loop sees a part of one sequence, whose time never goes back.
type Journal struct {
	clock Clock
	mu    sync.Mutex
	// last is the time of the latest entry.
	last time.Time
	// expected counts the entries that are on their way, such as a poll that is being read.
	expected atomic.Int64
	// file is set while the journal is recorded.
	file atomic.Pointer[journalfile.Writer]
	ids  atomic.Int32
}

// NewJournal returns a journal on that clock, or on the system's if it is nil.
func NewJournal(clock Clock) *Journal {
	if clock == nil {
		clock = &systemClock{}
	}
	return &Journal{clock: clock}
}

// stamp gives the time of an entry that arrived at t. The lock must be held.
func (j *Journal) stamp(t time.Time) time.Time {
	if t.After(j.last) {
		j.last = t
	}
	return j.last
}

func (j *Journal) now() time.Time { return j.stamp(j.clock.Now()) }

// Turn is something for a loop to do that does not come from a watch.
type Turn struct {
	Loop *Loop
	Run  func()
	// Note, if set, is what a replay needs to take the same turn. It is recorded as JSON.
	Note any
}

// Enter queues turns as one entry, so that their loops take them at the same instant of the journal.
func (j *Journal) Enter(turns ...Turn) {
	j.mu.Lock()
	defer j.mu.Unlock()
	at := j.now()
	for _, t := range turns {
		if t.Note != nil && t.Loop.id != 0 {
			j.note(journalfile.Turn, t.Loop.id, at, t.Note)
		}
		t.Loop.enqueue(task{at: at, run: t.Run})
	}
}

// Expect notes that an entry is on its way, until arrived is called.
func (j *Journal) Expect() (arrived func()) {
	j.expected.Add(1)
	return func() { j.expected.Add(-1) }
}

// Idle reports whether no entry is on its way. A fake clock must not jump past one that is.
func (j *Journal) Idle() bool { return j.expected.Load() == 0 }

// WritesTopic is the topic on which the kind of each of the run's own writes is announced.
const WritesTopic = "writes"

type listener struct {
	loop   *Loop
	handle func(any)
}

// Listen has handle called on loop for all that is announced on a topic from now on.
// In a replay the value is its JSON.
func (h *Hub) Listen(loop *Loop, topic string, handle func(any)) {
	begin := func() {
		h.journal.mu.Lock()
		defer h.journal.mu.Unlock()
		h.journal.note(journalfile.Listening, loop.id, h.journal.now(), actNote{Cluster: h.Cluster, Topic: topic})
		open := slices.DeleteFunc(h.listeners[topic], func(l listener) bool { return l.loop.isClosed() })
		h.listeners[topic] = append(open, listener{loop, handle})
	}
	h.source.listen(h, loop, topic, begin)
}

// Announce tells the listeners of a topic of something that the run did. It is recorded only if the topic has had a listener.
func (h *Hub) Announce(topic string, value any) {
	h.journal.mu.Lock()
	defer h.journal.mu.Unlock()
	if len(h.listeners[topic]) == 0 {
		return
	}
	at := h.journal.now()
	h.noteAct(at, topic, value)
	for _, l := range h.listeners[topic] {
		if !l.loop.isClosed() {
			l.loop.enqueue(task{at: at, run: func() { l.handle(value) }})
		}
	}
}
