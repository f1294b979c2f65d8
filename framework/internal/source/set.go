// Package source feeds a fold from watches, polls and requests, and knows what each of them may have missed.
//
// A method that takes a context blocks, and must not be called on the fold's loop. All others must be called on it,
// unless their comment says otherwise.
package source

import (
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/internal/access"
	"github.com/plimsoll/plimsoll/framework/internal/entry"
	"github.com/plimsoll/plimsoll/framework/internal/hub"
)

// Set is the sources of one fold, with the loop that runs the fold's handlers.
type Set struct {
	env    *framework.Env
	loop   *hub.Loop
	inputs Inputs

	open []*Source
	// stoppedWithGaps are kept because their gaps still count.
	stoppedWithGaps []*Source
	// lastID and lastRequest number the sources and the requests, from 1.
	lastID, lastRequest int
	// unsynced counts the open, required sources that are not synced.
	unsynced int

	onSynced  func(at time.Time, late time.Duration)
	onCatchUp []func()
}

// NewSet returns an empty set, with a scope of env that is its own.
func NewSet(env *framework.Env, inputs Inputs) *Set {
	env = env.Scope()
	return &Set{env: env, loop: access.Scope(env).NewLoop(), inputs: inputs, onSynced: func(time.Time, time.Duration) {}}
}

// Env returns the fold's environment. It may be called anywhere.
func (s *Set) Env() *framework.Env { return s.env }

// Loop returns the fold's loop. It may be called anywhere.
func (s *Set) Loop() *hub.Loop { return s.loop }

// Now is the time of the entry that is being handled.
func (s *Set) Now() time.Time { return s.loop.Now() }

// Open returns the sources that are not stopped, oldest first.
func (s *Set) Open() []*Source { return slices.Clone(s.open) }

// OpenedBy runs f, and returns the sources that f opened and left open.
func (s *Set) OpenedBy(f func()) []*Source {
	before := s.lastID
	f()
	return slices.DeleteFunc(s.Open(), func(source *Source) bool { return source.id <= before })
}

// After runs f once the journal has moved on by d, unless stop was called.
func (s *Set) After(d time.Duration, f func()) (stop func()) {
	return s.loop.At(s.Now().Add(d), func() {
		f()
		s.handled(s.Now(), 0)
	})
}

// Synced reports whether every required source is synced.
func (s *Set) Synced() bool { return s.unsynced == 0 }

// OnSynced sets the function that is called after each entry that leaves the set synced.
func (s *Set) OnSynced(f func(at time.Time, late time.Duration)) { s.onSynced = f }

// OnCatchUp adds a function that is called at the end of each [Set.Apply].
func (s *Set) OnCatchUp(f func()) { s.onCatchUp = append(s.onCatchUp, f) }

// Behind reports whether a required source is known to be out of reach, and since when.
func (s *Set) Behind() (since time.Time, behind bool) {
	for _, source := range s.open {
		if source.optional || source.behindSince.IsZero() {
			continue
		}
		if since.IsZero() || source.behindSince.Before(since) {
			since = source.behindSince
		}
	}
	return since, !since.IsZero()
}

// Refused reports whether the server has refused a required source for good.
func (s *Set) Refused() bool {
	if s.Synced() {
		return false
	}
	return slices.ContainsFunc(s.open, func(source *Source) bool { return !source.optional && source.Refused() })
}

// handled ends the handling of an entry.
func (s *Set) handled(at time.Time, late time.Duration) {
	if s.Synced() {
		s.onSynced(at, late)
	}
}

func (s *Set) add(f feed) *Source {
	s.lastID++
	source := &Source{set: s, id: s.lastID, feed: f, patience: forever}
	s.open = append(s.open, source)
	s.unsynced++
	return source
}

// The methods below put entries into the journal. They must not be called on the loop.

// Journal returns the journal of the run.
func (s *Set) Journal() *hub.Journal { return access.Hub(s.env).Journal() }

// Task returns run as an entry for the journal. describe is called only if the fold is being recorded.
func (s *Set) Task(describe func() entry.Entry, run func()) hub.Turn {
	task := hub.Turn{Loop: s.loop, Run: run}
	if s.loop.Recorded() {
		task.Note = describe()
	}
	return task
}

// Enter runs a [Set.Task] on the loop, and waits for it.
func (s *Set) Enter(describe func() entry.Entry, run func()) {
	s.Journal().Enter(s.Task(describe, run))
	s.Drain()
}

// Record records an entry that gives the loop nothing to do.
func (s *Set) Record(e entry.Entry) {
	if s.loop.Recorded() {
		s.Journal().Enter(hub.Turn{Loop: s.loop, Run: func() {}, Note: e})
	}
}

// Drain waits until the loop has handled what is queued.
func (s *Set) Drain() { s.loop.Do(func() {}) }

// Failure returns the recorded form of an error.
func (s *Set) Failure(err error) *entry.Failure { return entry.NewFailure(s.env.Redactor(), err) }

// Close ends every source, timer and request.
func (s *Set) Close() {
	s.Record(entry.Entry{Kind: entry.Close})
	s.env.Close()
}
