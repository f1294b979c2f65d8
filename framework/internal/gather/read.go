package gather

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/plimsoll/plimsoll/framework/internal/entry"
	"github.com/plimsoll/plimsoll/framework/internal/hub"
	"github.com/plimsoll/plimsoll/framework/internal/source"
)

// Read takes gathers through their waits. When those have ended, and others has returned if it is set,
// Read reads all the folds at one instant. A gather whose wait runs out is read there and then,
// because what happens later must not save it.
func Read(ctx context.Context, others func(), group ...*Gather) {
	for len(group) > 0 {
		isAlone := others == nil && len(group) == 1
		switch {
		case isAlone:
			group[0].await(ctx)
		case others != nil || slices.ContainsFunc(group, (*Gather).mayWait):
			group = awaitEach(ctx, group)
		}
		if len(group) == 0 {
			return
		}
		if others != nil {
			others()
		}
		lookTogether(ctx, false, group...)
		if !slices.ContainsFunc(group, func(g *Gather) bool { return !g.finished }) {
			return
		}
	}
}

// awaitEach takes each gather to the end of its last wait. It returns those that did not have to be read on the way.
func awaitEach(ctx context.Context, group []*Gather) (unread []*Gather) {
	wasRead := make([]bool, len(group))
	var waits sync.WaitGroup
	for i, g := range group {
		waits.Go(func() { wasRead[i] = g.awaitLastStage(ctx) })
	}
	waits.Wait()
	for i, g := range group {
		if !wasRead[i] {
			unread = append(unread, g)
		}
	}
	return unread
}

// awaitLastStage returns false when the last stage is done, and true if a stage ended otherwise and the fold was read.
func (g *Gather) awaitLastStage(ctx context.Context) (wasRead bool) {
	for {
		done := g.awaitConfirmed(ctx)
		if done && !g.needsOwnLook() {
			return false
		}
		lookTogether(ctx, done && g.needsFirstCatchUp(), g)
		if g.finished {
			return true
		}
	}
}

// await waits until the stage looks done, its time is up or a source is refused. It reports whether the stage looks done.
func (g *Gather) await(ctx context.Context) bool {
	if g.cut != nil {
		return false
	}
	var done bool
	g.cut = g.sources.Loop().Wait(ctx, func() bool {
		done, g.lastTry = g.LooksDone(), g.expired
		return done || g.expired || g.sources.Refused()
	})
	return done && g.cut == nil
}

// awaitConfirmed is await for a gather that is read later, with others. It confirms the end of a wait that has a timeout.
// On a watch that lags, such a wait may only look done, and would then get the time of the others on top of its own.
func (g *Gather) awaitConfirmed(ctx context.Context) bool {
	for g.await(ctx) {
		if g.stage.Timeout == 0 || g.needsOwnLook() {
			return true
		}
		err := g.sources.CatchUpWatches(ctx)
		stillDone := g.checkStage()
		if stillDone && err == nil {
			return true
		}
		clusterMayReturn := errors.Is(err, hub.ErrNoAnswer) && !g.lastTry
		if !clusterMayReturn {
			g.cut = err
		}
	}
	return false
}

// needsOwnLook reports whether the gather has to look once before the look that it shares with the others.
func (g *Gather) needsOwnLook() bool { return g.stage.Then != nil || g.needsFirstCatchUp() }

// mayWait reports whether the gather may need more than the one catch-up that it shares with the others.
func (g *Gather) mayWait() bool {
	return g.cut != nil || g.stage.Timeout > 0 || g.needsOwnLook() || !g.checkStage()
}

// ExpiredWait returns the start and the timeout of the last stage, if that timeout passed. Call it after the read.
func (g *Gather) ExpiredWait() (began time.Time, timeout time.Duration) {
	if !g.lastTry {
		return time.Time{}, 0
	}
	return g.stageBegan, g.stage.Timeout
}

// checkStage reports whether the stage looks done, and notes in lastTry whether its time is up.
func (g *Gather) checkStage() (done bool) {
	g.sources.Loop().Do(func() { done, g.lastTry = g.LooksDone(), g.expired })
	return done
}

// lookTogether catches up with the sources of each gather, and has all gathers look at the same instant of the journal.
// early is that of [Look].
func lookTogether(ctx context.Context, early bool, group ...*Gather) {
	tasks := make([]hub.Turn, len(group))
	var waits sync.WaitGroup
	for i, g := range group {
		waits.Go(func() { tasks[i] = g.catchUp(ctx, early) })
	}
	waits.Wait()
	group[0].sources.Journal().Enter(tasks...)
	for _, g := range group {
		g.sources.Drain()
		if p := g.sources.Loop().Panic(); p != nil {
			g.finished, g.stale = true, p
		}
	}
}

// catchUp waits for the sources, and returns the task that has the gather look.
func (g *Gather) catchUp(ctx context.Context, early bool) hub.Turn {
	wait := source.CurrentState
	switch {
	case g.cut != nil && ctx.Err() == nil:
		wait = source.FailWith(g.cut) // a wait that was not confirmed must not fail on where it stood
	case g.stage.Prove:
		wait = source.WholeHistory
	}
	catchUps := g.sources.Await(ctx, wait)
	look := Look{CatchUps: catchUps, Cut: g.cut, LastTry: g.lastTry, OutOfTime: ctx.Err() != nil, Early: early}
	describe := func() entry.Entry {
		return entry.Entry{
			Kind:      entry.Look,
			Number:    g.number,
			CatchUps:  g.sources.Encode(look.CatchUps),
			Failure:   g.sources.Failure(look.Cut),
			LastTry:   look.LastTry,
			OutOfTime: look.OutOfTime,
			Early:     look.Early,
		}
	}
	return g.sources.Task(describe, func() { g.Look(look) })
}
