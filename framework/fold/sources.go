package fold

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/internal/hub"
)

// Sources is all that one fold is told. Use it only in the fold's own methods, handlers and timers.
type Sources struct {
	env  *framework.Env
	loop *hub.Loop

	open []*Source
	// past are the stopped sources that had gaps.
	past []*Source
	made int
	// asks counts the requests. In a replay, asked has those that wait for their recorded reply.
	asks  int
	asked map[int]func(json.RawMessage, error) error
	// torn counts the open sources, optional ones aside, that are not whole.
	torn      int
	onWhole   []func(Moment)
	onCatchUp []func()
	gauges    []*Gauge
}

func newSources(env *framework.Env) *Sources {
	scope := env.Scope()
	return &Sources{env: scope, loop: scope.NewLoop().Hub(), asked: map[int]func(json.RawMessage, error) error{}}
}

// Env is for the cluster's name, options, peers and client configuration.
func (s *Sources) Env() *framework.Env { return s.env }

// Now is the time of the entry that is being handled.
func (s *Sources) Now() time.Time { return s.loop.Now() }

// After runs f once the journal has moved on by d, unless stop was called.
func (s *Sources) After(d time.Duration, f func()) (stop func()) {
	return s.loop.At(s.Now().Add(d), func() {
		f()
		s.settled(Moment{At: s.Now()})
	})
}

// Whole reports whether the changes so far add up to a state that the cluster was in.
// They do not in the middle of an initial state, or of the net changes after a gap.
func (s *Sources) Whole() bool { return s.torn == 0 }

// OnWhole has f called after each entry that leaves the picture whole.
func (s *Sources) OnWhole(f func(Moment)) { s.onWhole = append(s.onWhole, f) }

// OnCatchUp has f called each time that a start or a gather has waited for the sources. [Sources.Coverage] tells how that came out.
func (s *Sources) OnCatchUp(f func()) { s.onCatchUp = append(s.onCatchUp, f) }

// Behind reports whether a source, optional ones aside, is known to be out of reach, and since when.
func (s *Sources) Behind() (since time.Time, behind bool) {
	for _, source := range s.open {
		if from, is := source.Behind(); is && !source.optional && (!behind || from.Before(since)) {
			since, behind = from, true
		}
	}
	return since, behind
}

// settled ends the handling of an entry.
func (s *Sources) settled(when Moment) {
	if s.torn > 0 {
		return
	}
	for _, f := range s.onWhole {
		f(when)
	}
	for _, g := range s.gauges {
		g.sample(when.At)
	}
}

func (s *Sources) add(f feed) *Source {
	s.made++
	source := &Source{owner: s, id: s.made, feed: f, patience: forever}
	s.open = append(s.open, source)
	s.torn++
	return source
}

func (s *Sources) refused() bool {
	return s.torn > 0 && slices.ContainsFunc(s.open, func(source *Source) bool { return !source.optional && source.feed.refused() })
}

// proof is how the wait for one source came out.
type proof struct {
	began time.Time
	mark  hub.Mark
	err   error
}

// proofs are by the source's id.
type proofs map[int]proof

var errNotAwaited = errors.New("it was not waited for")

// reach waits for every source side by side, then for those that handlers opened meanwhile, and last for the optional ones.
func (s *Sources) reach(ctx context.Context, wait func(*Source, context.Context) (hub.Mark, error)) proofs {
	found := proofs{}
	for {
		var next []*Source
		var patience []time.Duration
		s.loop.Do(func() {
			next = slices.DeleteFunc(slices.Clone(s.open), func(source *Source) bool { return !found[source.id].began.IsZero() })
			if slices.ContainsFunc(next, func(source *Source) bool { return !source.optional }) {
				next = slices.DeleteFunc(next, func(source *Source) bool { return source.optional })
			}
			for _, source := range next {
				patience = append(patience, source.patience)
			}
		})
		if len(next) == 0 {
			return found
		}
		results := make([]proof, len(next))
		each(next, func(i int, source *Source) {
			ctx, cancel := context.WithTimeoutCause(ctx, patience[i], hub.ErrNoAnswer)
			defer cancel()
			if results[i] = (proof{began: s.env.Now(), err: errNotAwaited}); patience[i] > 0 {
				results[i].mark, results[i].err = wait(source, ctx)
			}
		})
		for i, source := range next {
			found[source.id] = results[i]
		}
	}
}

// apply tells the sources how their waits came out. It returns whether there was a proof for
// every source, and the first failure among those that are not optional.
func (s *Sources) apply(found proofs) (complete bool, stale error) {
	complete = true
	for _, source := range s.open {
		p, waited := found[source.id]
		if waited && p.err == nil && !source.Whole() {
			p.err = errTorn
		}
		if !waited {
			complete, p.err = false, errNotAwaited
		} else if stale == nil && !source.optional {
			stale = p.err
		}
		source.take(p)
	}
	for _, f := range s.onCatchUp {
		f()
	}
	return complete, stale
}

// errTorn is a gap that opened between a catch-up and the read.
var errTorn = fmt.Errorf("a watch lost events: %w", hub.ErrNoAnswer)
