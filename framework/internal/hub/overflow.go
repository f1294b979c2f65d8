package hub

import (
	"maps"
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/framework/internal/tape"
	"github.com/plimsoll/plimsoll/reports"
)

const queueLimit = 1 << 18

// spill keeps one merged change an object once a loop's queue is full, so that a slow
// handler costs bounded memory and never holds up the reader. States in between are lost.
type spill struct {
	since   time.Time
	changes map[uint64]Event
}

// Overflow makes every loop's queue count as full while changes runs.
func (h *Hub) Overflow(changes func()) {
	limit := func(n int) {
		for _, l := range h.allLoops() {
			l.mu.Lock()
			l.queueLimit = n
			l.mu.Unlock()
		}
	}
	limit(0)
	defer limit(queueLimit)
	changes()
}

// deliver queues an event without ever blocking on the handler.
func (l *Loop) deliver(sub *Subscription, event Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if sub.spill == nil {
		// A snapshot or a relist is bounded by the number of objects already.
		if len(l.queue) < l.queueLimit || event.Initial || event.Partial {
			l.push(task{at: event.At, sub: sub, event: event})
			return
		}
		if l.id != 0 {
			sub.stream.hub.journal.note(tape.Lost, l.id, event.At, nil)
		}
		sub.spill = &spill{since: event.Earliest, changes: map[uint64]Event{}}
		l.push(task{at: event.At, sub: sub, run: sub.drainSpill})
	}
	if first, ok := sub.spill.changes[event.uid]; ok {
		event.Old, event.Earliest = first.Old, first.Earliest
	}
	if event.Partial = true; event.Old == nil && event.New == nil {
		delete(sub.spill.changes, event.uid)
		return
	}
	sub.spill.changes[event.uid] = event
}

func (s *Subscription) drainSpill() {
	s.loop.mu.Lock()
	spilt := s.spill
	s.spill = nil
	s.loop.mu.Unlock()

	now := s.loop.hub.Now()
	s.loop.reach(now)
	usual, blind := s.state, s.state
	blind.spell = &reports.BlindSpell{Stream: s.stream.key.String(), Cause: overflow, Started: spilt.since, Lossy: true}
	s.become(blind, now)
	// Deletions go first, so that a re-created object ends up present.
	for _, deletions := range []bool{true, false} {
		for _, uid := range slices.Sorted(maps.Keys(spilt.changes)) {
			if event := spilt.changes[uid]; (event.New == nil) == deletions && !s.stopped.Load() {
				s.handle(event)
			}
		}
	}
	if usual.spell != nil {
		s.spells.add(endedAt(*blind.spell, now))
	}
	s.become(usual, now)
	s.stream.hub.recordSpell(endedAt(*blind.spell, now))
}
