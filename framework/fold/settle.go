package fold

import (
	"context"
	"errors"
	"slices"

	"github.com/plimsoll/plimsoll/framework/internal/hub"
)

// settle takes gathers through their waits, and reads them at one instant once all those, and others, have ended.
// One whose wait runs out is read there and then, as what happens later must not save it.
func settle(ctx context.Context, others func(), group ...*gathering) {
	for len(group) > 0 {
		if others == nil && len(group) == 1 {
			group[0].await(ctx)
		} else if others != nil || slices.ContainsFunc(group, (*gathering).mayHoldUp) {
			group = awaitApart(ctx, group)
		}
		if others != nil && len(group) > 0 {
			others()
		}
		lookTogether(ctx, group...)
		if !slices.ContainsFunc(group, func(g *gathering) bool { return !g.finished }) {
			return
		}
	}
}

// awaitApart takes each gather to the end of its last wait, and returns those that did not have to be read on the way.
func awaitApart(ctx context.Context, group []*gathering) (unread []*gathering) {
	read := make([]bool, len(group))
	each(group, func(i int, g *gathering) {
		for !read[i] && (!g.awaitConfirmed(ctx) || g.stage.Then != nil) {
			lookTogether(ctx, g)
			read[i] = g.finished
		}
	})
	for i, g := range group {
		if !read[i] {
			unread = append(unread, g)
		}
	}
	return unread
}

func (g *gathering) mayHoldUp() bool {
	return g.cut != nil || g.stage.Timeout > 0 || g.stage.Then != nil || !g.looksMet()
}

func (g *gathering) looksMet() (met bool) {
	g.sources.loop.Do(func() { met, g.lastTry = g.met(), g.expired })
	return met
}

// awaitConfirmed is await for a gather whose read comes later. A wait that only looked over,
// on a watch that lags, would otherwise get the time of the others on top of its own.
func (g *gathering) awaitConfirmed(ctx context.Context) bool {
	for g.await(ctx) {
		if g.stage.Timeout == 0 || g.stage.Then != nil {
			return true
		}
		err := g.sources.catchUpWatches(ctx)
		if met := g.looksMet(); met && err == nil {
			return true
		}
		// A cluster that is away may be back within the timeout.
		if g.lastTry || !errors.Is(err, hub.ErrNoAnswer) {
			g.cut = err
		}
	}
	return false
}

// catchUpWatches leaves out polls, whose readings count in figures, and optional sources.
func (s *Sources) catchUpWatches(ctx context.Context) error {
	var watches []*Source
	s.loop.Do(func() {
		watches = slices.DeleteFunc(slices.Clone(s.open), func(source *Source) bool {
			_, isWatch := source.feed.(*watch)
			return !isWatch || source.optional
		})
	})
	failures := make([]error, len(watches))
	each(watches, func(i int, source *Source) { _, failures[i] = source.catchUp(ctx) })
	return errors.Join(failures...)
}

// lookTogether catches up, and has each gather look at the same instant of the journal.
func lookTogether(ctx context.Context, group ...*gathering) {
	turns := make([]hub.Turn, len(group))
	each(group, func(i int, g *gathering) {
		wait := (*Source).catchUp
		if g.stage.Prove {
			wait = (*Source).catchUpAndProve
		}
		if g.cut != nil && ctx.Err() == nil { // an unconfirmed wait must not fail on where it stood
			wait = func(*Source, context.Context) (hub.Mark, error) { return hub.Mark{}, g.cut }
		}
		found := g.sources.reach(ctx, wait)
		outOfTime := ctx.Err() != nil
		turns[i] = g.sources.turnFor(func() note {
			return note{Turn: turnLook, Number: g.number, Proofs: found, Err: failureOf(g.cut), LastTry: g.lastTry, OutOfTime: outOfTime}
		}, func() { g.look(found, outOfTime) })
	})
	if len(group) > 0 {
		group[0].sources.env.Hub().Journal().Enter(turns...)
	}
	for _, g := range group {
		g.sources.loop.Do(func() {})
		if p := g.sources.loop.Panic(); p != nil {
			g.finished, g.stale = true, p
		}
	}
}
