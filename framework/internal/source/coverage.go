package source

import (
	"cmp"
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/internal/times"
)

// gap is a time in which states went unseen.
type gap struct{ from, to time.Time }

// Coverage is what some sources have seen, as of one moment.
type Coverage struct {
	Sources []*Source
	// Stale is why the last catch-up of one of the sources failed, or nil.
	Stale error
	// CaughtUpTo is the time up to which every source is known to have been handled.
	CaughtUpTo time.Time
	// gaps are in order, and do not overlap.
	gaps []gap
}

// Coverage returns that of the given sources, or of all if none is given.
func (s *Set) Coverage(sources ...*Source) Coverage {
	if len(sources) == 0 {
		sources = slices.Concat(s.open, s.stoppedWithGaps)
	}
	c := Coverage{Sources: sources, CaughtUpTo: s.Now()}
	var gaps []gap
	for _, source := range sources {
		gaps = append(gaps, source.gaps()...)
		if !source.stopped {
			c.Stale = cmp.Or(c.Stale, source.lastCatchUp.Err)
			c.CaughtUpTo = times.Min(c.CaughtUpTo, source.caughtUpTo)
		}
	}
	c.gaps = mergeGaps(gaps)
	return c
}

func mergeGaps(gaps []gap) []gap {
	slices.SortFunc(gaps, func(a, b gap) int { return a.from.Compare(b.from) })
	var merged []gap
	for _, g := range gaps {
		last := len(merged) - 1
		if last >= 0 && !g.from.After(merged[last].to) {
			merged[last].to = times.Max(merged[last].to, g.to)
		} else {
			merged = append(merged, g)
		}
	}
	return merged
}

// HasGap reports whether any state may have gone unseen.
func (c Coverage) HasGap() bool { return len(c.gaps) > 0 }

// LongestGap returns the length of the longest gap.
func (c Coverage) LongestGap() time.Duration {
	var longest time.Duration
	for _, g := range c.gaps {
		longest = max(longest, g.to.Sub(g.from))
	}
	return longest
}

// Unbroken returns the longest part of a stretch of time that has no gap.
func (c Coverage) Unbroken(from, until time.Time) time.Duration {
	var longest time.Duration
	for _, g := range c.gaps {
		longest = max(longest, times.Min(g.from, until).Sub(from))
		from = times.Max(from, g.to)
	}
	return max(longest, until.Sub(from))
}

// AllServed reports whether the cluster has every watched kind.
func (c Coverage) AllServed() bool {
	return !slices.ContainsFunc(c.Sources, func(source *Source) bool { return !source.served })
}

// Kind returns the kind of the first watch, which is what a fold is about. With no watch it is empty.
func (c Coverage) Kind() string {
	for _, source := range c.Sources {
		if source.watch != nil && source.watch.sub.Kind() != "" {
			return source.watch.sub.Kind()
		}
	}
	return ""
}
