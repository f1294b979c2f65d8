package source

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/plimsoll/plimsoll/framework/internal/entry"
	"github.com/plimsoll/plimsoll/framework/internal/hub"
)

var (
	errNotAwaited = errors.New("it was not waited for")
	// errNewGap is a gap that opened between a catch-up and the read.
	errNewGap = fmt.Errorf("a watch lost events: %w", hub.ErrNoAnswer)
)

// CatchUp is how the wait for one source came out.
type CatchUp struct {
	Began time.Time
	Mark  hub.Mark
	Err   error
	// NoNamespace says that the source is a watch whose namespace is not known to have existed.
	NoNamespace bool
}

// CatchUps are by the ID of the source.
type CatchUps map[int]CatchUp

// Encode returns the recorded form of catch-ups. It may be called anywhere.
func (s *Set) Encode(catchUps CatchUps) map[int]entry.CatchUp {
	recorded := map[int]entry.CatchUp{}
	for id, c := range catchUps {
		recorded[id] = entry.CatchUp{Began: c.Began, Version: c.Mark.Version, Failure: s.Failure(c.Err), NoNamespace: c.NoNamespace}
	}
	return recorded
}

// DecodeCatchUps undoes [Set.Encode].
func DecodeCatchUps(recorded map[int]entry.CatchUp) CatchUps {
	catchUps := CatchUps{}
	for id, c := range recorded {
		catchUps[id] = CatchUp{Began: c.Began, Mark: hub.Mark{Version: c.Version}, Err: c.Failure.Err(), NoNamespace: c.NoNamespace}
	}
	return catchUps
}

// WaitFunc is one way to wait for a source.
type WaitFunc func(context.Context, *Source) (hub.Mark, error)

// InitialState waits until the fold has seen the source's initial state.
func InitialState(ctx context.Context, s *Source) (hub.Mark, error) {
	return hub.Mark{}, s.feed.sync(ctx)
}

// CurrentState waits until the fold has seen the state as it was at the call.
func CurrentState(ctx context.Context, s *Source) (hub.Mark, error) { return s.feed.catchUp(ctx) }

// WholeHistory is CurrentState, and also waits for every change that led to that state.
func WholeHistory(ctx context.Context, s *Source) (hub.Mark, error) {
	mark, err := s.feed.catchUp(ctx)
	if err != nil {
		return mark, err
	}
	return mark, s.feed.prove(ctx, mark)
}

// FailWith waits for nothing, and fails each source with err.
func FailWith(err error) WaitFunc {
	return func(context.Context, *Source) (hub.Mark, error) { return hub.Mark{}, err }
}

// Await waits for the required sources side by side, then for those that handlers opened meanwhile,
// and last for the optional ones. Pass its result to [Set.Apply].
func (s *Set) Await(ctx context.Context, wait WaitFunc) CatchUps {
	done := CatchUps{}
	for {
		var next []*Source
		var patience []time.Duration
		s.loop.Do(func() {
			next = s.nextToAwait(done)
			for _, source := range next {
				patience = append(patience, source.patience)
			}
		})
		if len(next) == 0 {
			return done
		}
		results := make([]CatchUp, len(next))
		var waits sync.WaitGroup
		for i, source := range next {
			waits.Go(func() { results[i] = source.await(ctx, patience[i], wait) })
		}
		waits.Wait()
		for i, source := range next {
			done[source.id] = results[i]
		}
	}
}

func (s *Set) nextToAwait(done CatchUps) []*Source {
	var required, optional []*Source
	for _, source := range s.open {
		_, awaited := done[source.id]
		switch {
		case awaited:
		case source.optional:
			optional = append(optional, source)
		default:
			required = append(required, source)
		}
	}
	if len(required) > 0 {
		return required
	}
	return optional
}

func (s *Source) await(ctx context.Context, patience time.Duration, wait WaitFunc) CatchUp {
	began := s.set.env.Now()
	if patience <= 0 {
		return CatchUp{Began: began, Err: errNotAwaited}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, patience, hub.ErrNoAnswer)
	defer cancel()
	mark, err := wait(ctx, s)
	noNamespace := err == nil && s.watch != nil && !s.watch.selection.findNamespace(ctx, s.set.env)
	return CatchUp{Began: began, Mark: mark, Err: err, NoNamespace: noNamespace}
}

// Apply tells the sources how their waits came out. complete says that every open source was waited for.
// stale is the first failure of a required source.
func (s *Set) Apply(catchUps CatchUps) (complete bool, stale error) {
	complete = true
	for _, source := range s.open {
		c, awaited := catchUps[source.id]
		if !awaited {
			complete = false
			source.setCatchUp(CatchUp{Err: errNotAwaited})
			continue
		}
		if c.Err == nil && !source.synced {
			c.Err = errNewGap
		}
		if stale == nil && !source.optional {
			stale = c.Err
		}
		source.setCatchUp(c)
	}
	for _, f := range s.onCatchUp {
		f()
	}
	return complete, stale
}

// CatchUpWatches catches up with the required watches, and tells the fold nothing of it.
// It leaves out polls, as each reading counts in the fold's figures.
func (s *Set) CatchUpWatches(ctx context.Context) error {
	var watches []*Source
	s.loop.Do(func() {
		watches = slices.DeleteFunc(s.Open(), func(source *Source) bool { return source.watch == nil || source.optional })
	})
	failures := make([]error, len(watches))
	var waits sync.WaitGroup
	for i, source := range watches {
		waits.Go(func() { _, failures[i] = source.feed.catchUp(ctx) })
	}
	waits.Wait()
	return errors.Join(failures...)
}
