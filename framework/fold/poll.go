package fold

import (
	"context"
	"time"

	"github.com/plimsoll/plimsoll/framework/internal/source"
)

// Reading is the result of one read. A replay has only the text of Err, so what a fold must tell apart belongs in Value.
type Reading[T any] struct {
	Value     T
	Err       error
	Began, At time.Time
}

// Ask runs read once, in the background, and has handle called with the result unless cancel was called.
// read must not touch the fold's state, and T must survive encoding/json.
func Ask[T any](sources *Sources, read func(context.Context) (T, error), handle func(Reading[T])) (cancel func()) {
	return source.Ask(sources.set, read, func(r source.Reading[T]) { handle(Reading[T](r)) })
}

// Probe describes a source that is read, and not watched.
type Probe[T any] struct {
	// Read is as for [Ask], and never runs twice at once. It must bound its own time.
	Read func(context.Context) (T, error)
	// Period is the time from the beginning of one reading to that of the next. With none, only starts and gathers read.
	Period time.Duration
	// Cumulative says that a reading makes up for those that failed before it, as of a counter. Otherwise they leave a gap.
	Cumulative bool
	// AtGather leaves out the reading at the start.
	AtGather bool
	// Close, if set, is called when the source ends.
	Close func()
}

// Poll has handle called with each reading. A start waits for the first reading, and fails if that reading does.
// A gather waits for a reading that begins after it, and its view is stale if that reading fails.
func Poll[T any](sources *Sources, probe Probe[T], handle func(Reading[T])) *Source {
	return &Source{source.Poll(sources.set, source.Probe[T](probe), func(r source.Reading[T]) { handle(Reading[T](r)) })}
}

// Again has a poll read now, or as soon as the reading under way has ended.
func (s *Source) Again() { s.source.ReadAgain() }

// Missed says that a poll's readings since then were never made, which leaves a gap as failed ones do.
func (s *Source) Missed(from time.Time) { s.source.NoteMissed(from) }

// Every changes a poll's period, from its next reading on.
func (s *Source) Every(period time.Duration) { s.source.SetPeriod(period) }
