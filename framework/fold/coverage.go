package fold

import (
	"cmp"
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/internal/times"
)

// maxGaps bounds a poll's list. When it is full the last gap grows, which can never cause a pass.
const maxGaps = 200

// gap is a time in which states went unseen.
type gap struct{ from, to time.Time }

// Coverage is what some sources can vouch for.
type Coverage struct {
	sources []*Source
	stale   error
	proven  time.Time
	// gaps are in order, and apart.
	gaps []gap
}

// Coverage is that of the given sources as of now, or of all if there is none.
func (s *Sources) Coverage(sources ...*Source) Coverage {
	if len(sources) == 0 {
		sources = slices.Concat(s.open, s.past)
	}
	c := Coverage{sources: sources, proven: s.Now()}
	var gaps []gap
	for _, source := range sources {
		gaps = append(gaps, source.gaps()...)
		if !source.stopped {
			c.stale, c.proven = cmp.Or(c.stale, source.last.err), times.Min(c.proven, source.proven)
		}
	}
	slices.SortFunc(gaps, func(a, b gap) int { return a.from.Compare(b.from) })
	for _, g := range gaps {
		if n := len(c.gaps); n > 0 && !g.from.After(c.gaps[n-1].to) {
			c.gaps[n-1].to = times.Max(c.gaps[n-1].to, g.to)
		} else {
			c.gaps = append(c.gaps, g)
		}
	}
	return c
}

// Stale is why the last catch-up failed, or nil.
func (c Coverage) Stale() error { return c.stale }

// Proven is the time up to which every source is known to have been handled.
func (c Coverage) Proven() time.Time { return c.proven }

// Unbroken is the longest part of a stretch of time in which no state went unseen.
func (c Coverage) Unbroken(from, until time.Time) (longest time.Duration) {
	for _, g := range c.gaps {
		longest, from = max(longest, times.Min(g.from, until).Sub(from)), times.Max(from, g.to)
	}
	return max(longest, until.Sub(from))
}

// longestGap reports the longest gap, and whether there is one at all.
func (c Coverage) longestGap() (longest time.Duration, lost bool) {
	for _, g := range c.gaps {
		longest = max(longest, g.to.Sub(g.from))
	}
	return longest, len(c.gaps) > 0
}
