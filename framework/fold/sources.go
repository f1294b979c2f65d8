package fold

import (
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/internal/source"
)

// Sources is all that one fold is told. Use it only in the fold's own methods, handlers and timers.
type Sources struct {
	set      *source.Set
	onSynced []func(Moment)
	gauges   []*Gauge
}

func newSources(set *source.Set) *Sources {
	s := &Sources{set: set}
	set.OnSynced(func(at time.Time, late time.Duration) {
		for _, f := range s.onSynced {
			f(Moment{At: at, Late: late})
		}
		for _, g := range s.gauges {
			g.sample(at)
		}
	})
	return s
}

// Env is for the cluster's name, options, peers and client configuration.
func (s *Sources) Env() *framework.Env { return s.set.Env() }

// Now is the time of the entry that is being handled.
func (s *Sources) Now() time.Time { return s.set.Now() }

// After runs f once the journal has moved on by d, unless stop was called.
func (s *Sources) After(d time.Duration, f func()) (stop func()) { return s.set.After(d, f) }

// Synced reports whether the objects that the handlers have been given make up a state that the cluster really was in.
// It is false while a watch hands over a list one object at a time: at its start, and again after a gap.
// Judge nothing across objects until it is true. A synced view may still be old: see [Sources.Behind].
func (s *Sources) Synced() bool { return s.set.Synced() }

// OnSynced has f called after each entry that leaves the sources [Sources.Synced].
func (s *Sources) OnSynced(f func(Moment)) { s.onSynced = append(s.onSynced, f) }

// OnCatchUp has f called each time that a start or a gather has waited for the sources.
// [Sources.Coverage] tells how that wait came out.
func (s *Sources) OnCatchUp(f func()) { s.set.OnCatchUp(f) }

// Behind reports whether a source that is not optional is known to be out of reach, and since when.
func (s *Sources) Behind() (since time.Time, behind bool) { return s.set.Behind() }

// Source is one watch or poll of a fold.
type Source struct{ source *source.Source }

// Optional lets a start or a gather go on without the source, after waiting for at most patience. It may be called again.
// The source's figures are widened as usual, but it is for the fold to [Sheet.Doubt] the result.
func (s *Source) Optional(patience time.Duration) *Source {
	s.source.SetOptional(patience)
	return s
}

// Required undoes Optional.
func (s *Source) Required() { s.source.SetRequired() }

// Synced is [Sources.Synced] for this source alone.
func (s *Source) Synced() bool { return s.source.Synced() }

// Served reports whether the cluster has the watched kind.
func (s *Source) Served() bool { return s.source.Served() }

// Behind reports whether the source is known to be out of reach, and since when.
func (s *Source) Behind() (since time.Time, behind bool) {
	since = s.source.BehindSince()
	return since, !since.IsZero()
}

// Observe has f called whenever Synced, Served or Behind may have changed.
func (s *Source) Observe(f func()) *Source {
	s.source.Observe(f)
	return s
}

// Stop ends the source. The gaps that it had still count.
func (s *Source) Stop() { s.source.Stop() }
