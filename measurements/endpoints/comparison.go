package endpoints

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/reports"
)

// comparison is one source against one copy: a cluster's pods against its endpoints, or a tenant against the host.
type comparison struct {
	ledger
	// tenant is empty within a cluster.
	tenant  string
	streams []*framework.Subscription
	// compared counts Services, or a tenant's Endpoints.
	compared, everCompared int

	// unread is set until there is an initial state. unreadSince is when waiting for one was given up.
	unread      bool
	unreadSince time.Time
	// unseen are blind spells that the streams do not know of, or no longer.
	unseen []reports.BlindSpell
	// proven is when the last catch-up that succeeded began, and stale is why the last one failed.
	proven time.Time
	stale  error
}

func newComparison(grace time.Duration, lags *lags) *comparison {
	c := &comparison{ledger: ledger{grace: grace, lags: lags}}
	c.history.fold = func(t *tally, old []*spell) {
		e := c.evidence()
		e.proven = latest(e.proven, old[len(old)-1].ended)
		t.count(old, e)
	}
	return c
}

func (c *comparison) spells() []reports.BlindSpell {
	spells := slices.Clone(c.unseen)
	for _, stream := range c.streams {
		spells = append(spells, stream.Sight().Spells...)
	}
	return spells
}

func (c *comparison) evidence() evidence {
	return evidence{grace: c.grace, proven: c.proven, gaps: gapsOf(c.spells())}
}

// catchUp brings the streams up to date, and notes how that went.
func (c *comparison) catchUp(ctx context.Context, env *framework.Env, loop *framework.Loop, depth framework.Depth) error {
	var streams []*framework.Subscription
	loop.Do(func() { streams = c.streams })
	if len(streams) == 0 {
		return nil // a tenant that has left
	}
	began := env.Now()
	failures := make([]error, len(streams))
	var all sync.WaitGroup
	for i, stream := range streams {
		all.Go(func() { failures[i] = stream.CatchUp(ctx, depth) })
	}
	all.Wait()

	var err error
	if at := slices.IndexFunc(failures, func(err error) bool { return err != nil }); at >= 0 {
		err = failures[at]
	}
	loop.Do(func() {
		if err == nil && c.unread {
			err = errors.New("its initial state has not been read")
		}
		if c.stale = err; err == nil {
			c.proven = latest(c.proven, began)
		}
	})
	return err
}

// settle catches up, and lets the differences that are then pending heal or outlast the grace.
// It does not wait for later ones, so that it ends under steady churn too.
func (c *comparison) settle(ctx context.Context, env *framework.Env, loop *framework.Loop) {
	if c.catchUp(ctx, env, loop, framework.History) != nil {
		return
	}
	var (
		waiting []*difference
		cutoff  time.Time
		overdue bool
		stop    func()
	)
	loop.Do(func() {
		var deadline time.Time
		if waiting, deadline = c.undecided(c.proven); len(waiting) > 0 {
			cutoff = env.Now()
			stop = loop.After(max(deadline.Sub(cutoff), 0)+time.Millisecond, func() { overdue = true })
		}
	})
	if stop == nil {
		return
	}
	err := loop.Wait(ctx, func() bool {
		for len(waiting) > 0 && (waiting[0].kind == consistent || waiting[0].since.at.After(cutoff)) {
			waiting = waiting[1:]
		}
		return overdue || len(waiting) == 0
	})
	loop.Do(func() {
		stop()
		c.stale = err
	})
	if err == nil {
		_ = c.catchUp(ctx, env, loop, framework.State) // noted in c.stale
	}
}

// findings is a comparison's part of a result.
type findings struct {
	tally
	evidence
	// openEnded means that there may be more violations than were even suspected.
	openEnded bool
	// unconfirmed means that the streams have not caught up, as when live values are read.
	unconfirmed bool
	// behind are the ages of the source's changes that are overdue in the copy.
	behind []overdueStep
	// unhealed is the age of the oldest violation that goes on.
	unhealed time.Duration
}

type overdueStep struct {
	age       float64
	direction direction
}

func (c *comparison) findings(now time.Time) findings {
	f := findings{tally: c.history.folded, evidence: c.evidence()}
	f.named = slices.Clone(f.named)
	f.unconfirmed = c.stale != nil
	f.openEnded = f.unconfirmed || f.longestGap() > c.grace
	spells := slices.Clone(c.history.spells)
	for _, d := range c.open {
		for _, s := range d.earlier {
			s.shownUntil = now
		}
		until := c.proven
		if c.stale != nil {
			until = now
		}
		if until.Sub(d.since.earliest) <= c.grace {
			continue
		}
		spells = append(spells, newSpell(d, change{moment: moment{now, now}}, false))
		f.unhealed = max(f.unhealed, c.proven.Sub(d.since.at))
		for _, s := range d.steps {
			if s.origin == fromSource {
				f.behind = append(f.behind, overdueStep{max(c.proven.Sub(s.at), 0).Seconds(), s.direction})
			}
		}
	}
	f.count(spells, f.evidence)
	return f
}
