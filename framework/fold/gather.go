package fold

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/plimsoll/plimsoll/framework/internal/hub"
	"github.com/plimsoll/plimsoll/reports"
)

// plan is a fold's part in one gather, with the config bound.
type plan struct {
	invalid error
	wait    func() (Wait, error)
	write   func(*Sheet)
	// acts marks a change of the fold: it is made however little time there is, and its sources stay.
	acts bool
	// action and config are for the recording. config is nil if it is the start's.
	action string
	config any
	expect []reports.Expectation
}

// gathering is one gather on its way: waiting, catching up, reading, and proving the history that it read.
type gathering struct {
	method  string
	sources *Sources
	plan    plan
	// number is the gather's in the recording, or 0.
	number int
	// provesAll asks for the proof of every figure, as rules may be put on it later.
	provesAll bool

	// These are changed on the loop, by turns that the gather's own goroutine waits for.
	stage    Wait
	entered  time.Time
	extras   []func(*Sheet)
	owned    []*Source
	idle     bool
	finished bool
	stale    error
	page     *page
	audits   []*audit

	// These belong to the loop.
	expired   bool
	stopTimer func()

	// cut is why the wait could not run its course, and lastTry says that it ended because its time was up.
	cut     error
	lastTry bool
}

func (h *host) begin(ctx context.Context, p plan) (*gathering, error) {
	s := h.sources.Load()
	if s == nil {
		return nil, ErrNotStarted
	}
	if p.invalid != nil {
		return nil, p.invalid
	}
	g := &gathering{method: h.method, sources: s, plan: p}
	if s.loop.Recorded() {
		g.number = s.env.Hub().Journal().NextID()
	}
	if p.wait != nil && !p.acts {
		g.cut = context.Cause(ctx) // a mere look at the values starts nothing
	}
	var err error
	s.turn(func() note {
		if p.acts && p.action == "" {
			return note{Turn: turnCode}
		}
		return note{Turn: turnBegin, Number: g.number, Action: p.action, Params: paramsOf(p.config), Expect: lines(p.expect), Err: failureOf(g.cut)}
	}, func() { err = g.open() })
	if p.acts {
		err = cmp.Or(s.loop.Err(), err)
	}
	return g, err
}

// open begins the first stage, on the loop.
func (g *gathering) open() (err error) {
	s, p := g.sources, g.plan
	var first Wait
	g.stopTimer = func() {}
	if before := s.made; p.wait != nil && g.cut == nil && s.loop.Err() == nil {
		first, err = p.wait()
		g.owned = slices.DeleteFunc(slices.Clone(s.open), func(source *Source) bool { return p.acts || source.id <= before })
	}
	g.enter(first)
	g.idle = first.Done == nil && first.Then == nil
	return err
}

// enter begins a stage, on the loop.
func (g *gathering) enter(stage Wait) {
	g.stopTimer()
	g.stage, g.expired, g.entered = stage, false, g.sources.Now()
	if stage.Write != nil {
		g.extras = append(g.extras, stage.Write)
	}
	switch {
	case stage.Timeout > 0:
		g.stopTimer = g.sources.After(stage.Timeout, func() { g.expired = true })
	case stage.Patience > 0:
		g.mindPatience()
	default:
		g.expired = true
	}
}

func (g *gathering) mindPatience() {
	left := g.stage.Patience
	if since, behind := g.sources.Behind(); behind {
		left -= g.sources.Now().Sub(since)
	}
	if g.expired = left <= 0; !g.expired {
		g.stopTimer = g.sources.After(left, g.mindPatience)
	}
}

func (g *gathering) met() bool { return g.stage.Done == nil || g.sources.Whole() && g.stage.Done() }

// await waits until the stage looks done, and reports whether it did.
func (g *gathering) await(ctx context.Context) (met bool) {
	if g.cut == nil {
		g.cut = g.sources.loop.Wait(ctx, func() bool {
			met, g.lastTry = g.met(), g.expired
			return met || g.expired || g.sources.refused()
		})
	}
	return met && g.cut == nil
}

// look applies a catch-up, on the loop. If that ends the last stage, it has the sheet written in the same turn.
func (g *gathering) look(found proofs, outOfTime bool) {
	s := g.sources
	complete, stale := s.apply(found)
	if g.stale = cmp.Or(stale, g.cut, s.loop.Err()); g.stale != nil {
		// A cluster that is away may be back within the timeout.
		g.finished = g.expired || outOfTime || !errors.Is(g.stale, hub.ErrNoAnswer)
	} else {
		if g.lastTry && g.stage.Timeout == 0 && g.stage.Patience > 0 {
			g.lastTry = false // the cluster came back at the last moment
			g.mindPatience()
		}
		g.finished = complete && (g.lastTry || g.met())
	}
	switch {
	case !g.finished:
	case g.stale == nil && g.stage.Then != nil:
		g.finished = false
		g.enter(g.stage.Then())
	case s.loop.Panic() == nil:
		g.read()
	}
}

func (g *gathering) read() {
	g.dropAudits()
	p := &page{method: g.method, stale: g.stale}
	sheet := &Sheet{page: p, sources: g.sources, coverage: g.sources.Coverage()}
	if g.cut != nil {
		sheet.cutAfter = max(g.sources.Now().Sub(g.entered), 1)
	}
	g.plan.write(sheet)
	for _, write := range g.extras {
		write(sheet)
	}
	g.page = p
	for _, source := range p.historyRestsOn(g.plan.expect, g.provesAll) {
		g.audits = append(g.audits, source.beginAudit())
	}
}

// conclude proves the history that was read, and gives the result. If events turn up late, it reads again.
func (g *gathering) conclude(ctx context.Context) reports.Result {
	defer g.end()
	const mostReads = 3
	err := g.prove(ctx)
	for reads := 1; errors.Is(err, errLate) && reads < mostReads; reads++ {
		settle(ctx, nil, g)
		err = g.prove(ctx)
	}
	return g.explained(ctx, g.final(err))
}

// final is the result that stands.
func (g *gathering) final(unproven error) reports.Result {
	g.sources.mark(note{Turn: turnResult, Number: g.number, Err: failureOf(unproven)})
	return g.result(unproven)
}

func (g *gathering) result(unproven error) reports.Result {
	if p := g.sources.loop.Panic(); p != nil {
		return panicked(g.method, p)
	}
	r := g.page.judge(g.plan.expect, unproven)
	r.Entry = g.number
	return r
}

func panicked(method string, p error) reports.Result {
	r := reports.Result{Method: method, Notes: Stack(p)}
	r.Doubt(p.Error())
	return r
}

func (g *gathering) end() {
	g.sources.turn(func() note { return note{Turn: turnEnd, Number: g.number} }, func() {
		g.release()
		g.dropAudits()
	})
}

// release ends what only this gather used, on the loop.
func (g *gathering) release() {
	g.stopTimer()
	for _, source := range g.owned {
		source.discard()
	}
}

func each[T any](items []T, do func(int, T)) {
	var all sync.WaitGroup
	for i, item := range items {
		all.Go(func() { do(i, item) })
	}
	all.Wait()
}
