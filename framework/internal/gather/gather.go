package gather

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/plimsoll/plimsoll/framework/internal/entry"
	"github.com/plimsoll/plimsoll/framework/internal/hub"
	"github.com/plimsoll/plimsoll/framework/internal/source"
)

// Gather is one gather or action under way. It waits, catches up, reads the fold, and proves the history that it read.
//
// A run drives it with [Instance.Begin], [Read] and [Gather.Conclude].
// A replay calls Open, Look and Release on the fold's loop, as the recording says.
type Gather struct {
	method  string
	sources *source.Set
	plan    Plan
	// number is that of the gather in the recording, or 0.
	number int

	// These change only on the loop, while the gather's own goroutine waits for that.
	stage        Stage
	stageBegan   time.Time
	stageWriters []func(*Draft)
	// ownSources were opened for this gather alone.
	ownSources       []*source.Source
	nothingToWaitFor bool
	// waited is set once a stage has been found not to be done.
	waited   bool
	finished bool
	stale    error
	draft    *Draft
	audits   []*source.Audit

	// These belong to the loop.
	expired   bool
	stopTimer func()

	// cut is why the wait could not run its course, or nil.
	cut error
	// lastTry says that the stage's time was up when its wait ended, so that the next look is the last.
	lastTry bool
}

// New returns a gather that is not yet open. If cut is set, the gather will not wait.
func New(method string, sources *source.Set, plan Plan, cut error) *Gather {
	return &Gather{method: method, sources: sources, plan: plan, cut: cut, stopTimer: func() {}}
}

// Begin opens a gather or an action on the started fold.
func (in *Instance) Begin(ctx context.Context, plan Plan) (*Gather, error) {
	sources, err := in.Sources()
	if err != nil {
		return nil, err
	}
	g := New(in.Method, sources, plan, nil)
	if !plan.isAction {
		g.cut = context.Cause(ctx) // with no time left, it only reads the figures as they stand
	}
	if sources.Loop().Recorded() {
		g.number = sources.Journal().NextID()
	}
	describe := func() entry.Entry { return plan.beginEntry(sources, g.number, g.cut) }
	sources.Enter(describe, func() { err = g.Open() })
	if plan.isAction {
		err = cmp.Or(sources.Loop().Err(), err)
	}
	return g, err
}

// Open begins the first stage. It runs on the loop, and fails only if an action does.
func (g *Gather) Open() (err error) {
	var first Stage
	if g.cut == nil && g.sources.Loop().Err() == nil {
		opened := g.sources.OpenedBy(func() { first, err = g.plan.firstStage() })
		if !g.plan.isAction {
			g.ownSources = opened
		}
	}
	g.beginStage(first)
	g.nothingToWaitFor = first.Done == nil && first.Then == nil
	return err
}

func (g *Gather) beginStage(stage Stage) {
	g.stopTimer()
	g.stage, g.stageBegan, g.expired = stage, g.sources.Now(), false
	if stage.Write != nil {
		g.stageWriters = append(g.stageWriters, stage.Write)
	}
	g.noteWait()
	switch {
	case stage.Timeout > 0:
		g.stopTimer = g.sources.After(stage.Timeout, func() { g.expired = true })
	case stage.Patience > 0:
		g.checkPatience()
	default:
		g.expired = true
	}
}

// noteWait notes that a stage which has just begun has to wait, as that gives a fold that was just started its window.
func (g *Gather) noteWait() {
	if g.plan.JustStarted && !g.LooksDone() {
		g.waited = true
	}
}

// checkPatience ends the stage's time once a source has been out of reach for the stage's Patience.
func (g *Gather) checkPatience() {
	left := g.stage.Patience
	if since, behind := g.sources.Behind(); behind {
		left -= g.sources.Now().Sub(since)
	}
	g.expired = left <= 0
	if !g.expired {
		g.stopTimer = g.sources.After(left, g.checkPatience)
	}
}

// Timeout returns that of the current stage.
func (g *Gather) Timeout() time.Duration { return g.stage.Timeout }

// Expired reports whether the stage's time is up. It runs on the loop.
func (g *Gather) Expired() bool { return g.expired }

// LooksDone reports whether the stage's condition holds on the view as it is, which may be behind. It runs on the loop.
// A stage that still needs its first catch-up looks done, so that the catch-up is made.
func (g *Gather) LooksDone() bool {
	if g.stage.Done == nil {
		return true
	}
	return g.sources.Synced() && (g.needsFirstCatchUp() || g.stage.Done())
}

func (g *Gather) needsFirstCatchUp() bool { return g.stage.AfterCatchUp != nil }

// RunAfterCatchUp calls the stage's AfterCatchUp, unless it has been called. It runs on the loop.
func (g *Gather) RunAfterCatchUp() {
	if g.needsFirstCatchUp() {
		g.stage.AfterCatchUp()
		g.stage.AfterCatchUp = nil
		g.noteWait()
	}
}

// Finished reports whether the last stage has ended.
func (g *Gather) Finished() bool { return g.finished }

// WasRead reports whether the fold has written its figures.
func (g *Gather) WasRead() bool { return g.draft != nil }

// Audits returns the checks of the history that the last read needs.
func (g *Gather) Audits() []*source.Audit { return g.audits }

// Look is a catch-up, with the state of the wait that came before it.
type Look struct {
	CatchUps source.CatchUps
	// Cut is why the wait could not run its course, and LastTry says that the stage's time was up.
	Cut     error
	LastTry bool
	// OutOfTime says that the caller cannot wait any longer.
	OutOfTime bool
	// Early says that the look is only for the stage's AfterCatchUp. The fold is to be read later, with others.
	Early bool
}

// Look applies a catch-up. If that ends the last stage, Look reads the fold before any other entry reaches it.
// It runs on the loop.
func (g *Gather) Look(look Look) {
	g.cut, g.lastTry = look.Cut, look.LastTry
	complete, stale := g.sources.Apply(look.CatchUps)
	g.stale = cmp.Or(stale, g.cut, g.sources.Loop().Err())
	g.finished = false
	if !g.stageEnds(complete, look) {
		return
	}
	if g.stale == nil && g.stage.Then != nil {
		g.beginStage(g.stage.Then())
		return
	}
	g.finished = true
	if g.sources.Loop().Panic() == nil {
		g.read()
	}
}

// stageEnds decides whether a catch-up ends the stage. complete says that the catch-up covered every source.
func (g *Gather) stageEnds(complete bool, look Look) bool {
	if g.stale != nil {
		clusterMayReturn := errors.Is(g.stale, hub.ErrNoAnswer)
		return g.expired || look.OutOfTime || !clusterMayReturn
	}
	lostPatience := g.lastTry && g.stage.Timeout == 0 && g.stage.Patience > 0
	if lostPatience { // but the cluster came back at the last moment
		g.lastTry = false
		g.checkPatience()
	}
	if !complete {
		return false
	}
	g.RunAfterCatchUp()
	return g.lastTry || !look.Early && g.LooksDone()
}

func (g *Gather) read() {
	g.EndAudits()
	draft := &Draft{Sources: g.sources, Coverage: g.sources.Coverage()}
	draft.Method, draft.Stale = g.method, g.stale
	draft.NoWindow = g.plan.JustStarted && !g.waited
	if g.cut != nil {
		draft.CutAfter = max(g.sources.Now().Sub(g.stageBegan), time.Nanosecond)
	}
	g.plan.write(draft)
	for _, write := range g.stageWriters {
		write(draft)
	}
	g.draft = draft
	for _, s := range draft.sourcesToAudit(g.plan) {
		g.audits = append(g.audits, s.BeginAudit())
	}
}

// Release ends the timer and the sources that only this gather used. It runs on the loop.
func (g *Gather) Release() {
	g.stopTimer()
	for _, s := range g.ownSources {
		s.Discard()
	}
}

// EndAudits stops following the events that come after the read. It runs on the loop.
func (g *Gather) EndAudits() {
	for _, audit := range g.audits {
		audit.End()
	}
	g.audits = nil
}

// End ends the gather.
func (g *Gather) End() {
	describe := func() entry.Entry { return entry.Entry{Kind: entry.End, Number: g.number} }
	g.sources.Enter(describe, func() {
		g.Release()
		g.EndAudits()
	})
}
