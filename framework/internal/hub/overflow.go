package hub

import (
	"maps"
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/framework/internal/journalfile"
	"github.com/plimsoll/plimsoll/reports"
)

const queueLimit = 1 << 18

// mergedEvents keeps one net change for each object once a loop's queue is full. So a slow handler
// costs bounded memory, and never holds up the watch. The states in between are lost.
type mergedEvents struct {
	since time.Time
	byUID map[uint64]Event
}

func (m *mergedEvents) add(event Event) {
	if first, ok := m.byUID[event.uid]; ok {
		event.Old = first.Old
		event.Late = event.At.Sub(first.At) + first.Late
	}
	event.Net = true
	cameAndWent := event.Old == nil && event.New == nil
	if cameAndWent {
		delete(m.byUID, event.uid)
	} else {
		m.byUID[event.uid] = event
	}
}

// inOrder puts the deletions first, so that an object that was created again ends up present.
func (m *mergedEvents) inOrder() []Event {
	var deletions, others []Event
	for _, uid := range slices.Sorted(maps.Keys(m.byUID)) {
		if event := m.byUID[uid]; event.New == nil {
			deletions = append(deletions, event)
		} else {
			others = append(others, event)
		}
	}
	return append(deletions, others...)
}

// Overflow makes every loop's queue count as full while changes runs. It is for tests.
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
	if sub.merged == nil {
		// The events of a list are never merged, as the number of objects bounds them already.
		fromList := event.Initial || event.Net
		if len(l.queue) < l.queueLimit || fromList {
			l.push(task{at: event.At, sub: sub, event: event})
			return
		}
		if l.id != 0 {
			sub.stream.hub.journal.note(journalfile.Lost, l.id, event.At, nil)
		}
		sub.merged = &mergedEvents{since: event.At.Add(-event.Late), byUID: map[uint64]Event{}}
		l.push(task{at: event.At, sub: sub, run: sub.handleMerged})
	}
	sub.merged.add(event)
}

// handleMerged hands the merged events to the handler, inside a lossy blind spell.
func (s *Subscription) handleMerged() {
	s.loop.mu.Lock()
	merged := s.merged
	s.merged = nil
	s.loop.mu.Unlock()

	now := s.loop.hub.Now()
	s.loop.setTime(now)
	spell := reports.BlindSpell{Stream: s.stream.key.String(), Cause: overflow, Started: merged.since, Lossy: true}
	before, blind := s.state, s.state
	blind.spell = &spell
	s.setState(blind, now)
	for _, event := range merged.inOrder() {
		if !s.stopped.Load() {
			s.handle(event)
		}
	}
	if before.spell != nil {
		s.spells.add(endedAt(spell, now)) // setState records a spell only if no other takes its place
	}
	s.setState(before, now)
	s.stream.hub.recordSpell(endedAt(spell, now))
}
