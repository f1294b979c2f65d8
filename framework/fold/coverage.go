package fold

import (
	"time"

	"github.com/plimsoll/plimsoll/framework/internal/source"
)

// Coverage is what some sources have seen, as of one moment.
type Coverage struct{ seen source.Coverage }

// Coverage returns that of the given sources as of now, or of all sources if none is given.
func (s *Sources) Coverage(sources ...*Source) Coverage { return Coverage{coverageOf(s.set, sources)} }

func coverageOf(set *source.Set, sources []*Source) source.Coverage {
	inner := make([]*source.Source, len(sources))
	for i, s := range sources {
		inner[i] = s.source
	}
	return set.Coverage(inner...)
}

// Stale is why the last catch-up failed, or nil.
func (c Coverage) Stale() error { return c.seen.Stale }

// Proven is the time up to which every source is known to have been handled.
func (c Coverage) Proven() time.Time { return c.seen.CaughtUpTo }

// Unbroken is the longest part of a stretch of time in which no state went unseen.
func (c Coverage) Unbroken(from, until time.Time) time.Duration { return c.seen.Unbroken(from, until) }
