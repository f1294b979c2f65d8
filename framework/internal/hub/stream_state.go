package hub

import (
	"fmt"
	"time"

	"github.com/plimsoll/plimsoll/framework/internal/journalfile"
	"github.com/plimsoll/plimsoll/reports"
)

// streamState is what subscribers are told beside events.
type streamState struct {
	// synced is set once the initial objects have been sent.
	synced bool
	// served is set while the cluster serves the kind.
	served bool
	// spell is the open blind spell, or nil. It is replaced, never changed, so that states can be compared.
	spell *reports.BlindSpell
	// refusal is an error that trying again will not mend.
	refusal error
}

// Ready tells subscribers that they have the initial state, and whether the cluster serves the kind.
func (s *Stream) Ready(served bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastError = nil
	s.setState(streamState{synced: true, served: served, spell: s.state.spell})
}

// Refuse reports an error that ends waits at once.
func (s *Stream) Refuse(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := s.state
	next.refusal = fmt.Errorf("watching %s: %w", s.key, err)
	s.setState(next)
}

// BeginSpell begins a blind spell at since, unless one is open already.
func (s *Stream) BeginSpell(cause string, since time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state.spell == nil && s.state.synced {
		s.beginSpell(cause, since, false)
	}
}

// EndSpell ends the open blind spell, if there is one.
func (s *Stream) EndSpell() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.endSpell()
}

func (s *Stream) beginSpell(cause string, since time.Time, lossy bool) {
	next := s.state
	if next.spell != nil {
		since = next.spell.Started
	}
	next.spell = &reports.BlindSpell{Stream: s.key.String(), Cause: cause, Started: since, Lossy: lossy}
	s.setState(next)
}

func (s *Stream) endSpell() {
	if s.state.spell == nil {
		return
	}
	s.hub.recordSpell(endedAt(*s.state.spell, s.hub.journal.now()))
	next := s.state
	next.spell = nil
	s.setState(next)
}

// openSpell returns the open blind spell as it stands now, or nothing.
func (s *Stream) openSpell() []reports.BlindSpell {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state.spell == nil {
		return nil
	}
	return []reports.BlindSpell{endedAt(*s.state.spell, s.hub.journal.now())}
}

func (s *Stream) setState(next streamState) {
	if next == s.state {
		return
	}
	s.state = next
	now := s.hub.journal.now()
	s.noteState(now)
	for _, sub := range s.subs {
		sub.queueState(next, now)
	}
	s.wakeWaiters()
}

// Requested tells subscribers of a request made for the stream.
func (s *Stream) Requested(request Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.hub.journal.now()
	s.note(journalfile.Called, now, request)
	for _, sub := range s.subs {
		sub.queueRequest(request, now)
	}
}

func (s *Stream) setLastError(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastError = err
}

// explain adds the stream's name and last error to the reason why a wait for it ended.
func (s *Stream) explain(what string, cause error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lastError != nil {
		return fmt.Errorf("%s %s: %w (last error: %w)", what, s.key, cause, s.lastError)
	}
	return fmt.Errorf("%s %s: %w", what, s.key, cause)
}
