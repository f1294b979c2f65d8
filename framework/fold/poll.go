package fold

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/plimsoll/plimsoll/framework/internal/hub"
)

// Reading is the outcome of one read. A fold should use only the text of Err: what it must tell apart belongs in Value.
type Reading[T any] struct {
	Value     T
	Err       error
	Began, At time.Time
}

// Ask runs read once, in the background, and has handle called with the outcome unless cancel was called.
// read must not touch the fold's state, and T must survive encoding/json.
func Ask[T any](sources *Sources, read func(context.Context) (T, error), handle func(Reading[T])) (cancel func()) {
	if sources.loop.Err() != nil {
		return func() {}
	}
	sources.asks++
	journal, began, number := sources.env.Hub().Journal(), sources.Now(), sources.asks
	answer := func(value T, err error) {
		handle(Reading[T]{Value: value, Err: err, Began: began, At: sources.Now()})
		sources.settled(Moment{At: sources.Now()})
	}
	if sources.env.Hub().Replaying() {
		return askRecording(sources, number, answer)
	}
	wanted, abort := context.WithCancel(context.Background())
	arrived, cancelled := journal.Expect(), false
	sources.env.Go(func(ctx context.Context) {
		defer arrived()
		defer abort()
		defer context.AfterFunc(ctx, abort)()
		value, err := read(wanted)
		if ctx.Err() != nil {
			return
		}
		sources.turn(func() note { return note{Turn: turnReply, Number: number, Value: value, Err: failureOf(err)} }, func() {
			if !cancelled && sources.loop.Err() == nil {
				answer(value, err)
			}
		})
	})
	return func() {
		cancelled = true
		abort()
	}
}

func askRecording[T any](sources *Sources, number int, answer func(T, error)) (cancel func()) {
	if sources.loop.Added() {
		sources.loop.Lose(errNotRecorded)
	}
	cancel = func() { delete(sources.asked, number) }
	sources.asked[number] = func(data json.RawMessage, failed error) error {
		cancel()
		var value T
		if len(data) > 0 {
			if err := json.Unmarshal(data, &value); err != nil {
				return fmt.Errorf("a reading has another form now: %w", err)
			}
		}
		answer(value, failed)
		return nil
	}
	return cancel
}

// Probe describes a source that is read, and not watched.
type Probe[T any] struct {
	// Read is as for [Ask], and never runs twice at once. It must bound its own time.
	Read func(context.Context) (T, error)
	// Period is the time from the beginning of one reading to that of the next. With none, only starts and gathers read.
	Period time.Duration
	// Cumulative says that a reading makes up for those that failed before it, as of a counter. Otherwise they leave a gap.
	Cumulative bool
	// AtGather leaves out the reading at the start.
	AtGather bool
	// Close, if set, is called when the source ends.
	Close func()
}

// Poll has handle called with each reading. A start waits for the first, and a gather for one that began after it.
// If that one failed, so does the start, or the view is stale.
func Poll[T any](sources *Sources, probe Probe[T], handle func(Reading[T])) *Source {
	p := &poll{period: probe.Period, cumulative: probe.Cumulative, cancel: func() {}}
	p.source = sources.add(p)
	var reading sync.Mutex
	read := func(ctx context.Context) (value T, err error) {
		reading.Lock()
		defer reading.Unlock()
		if ctx.Err() != nil {
			return value, ctx.Err() // Close may have run
		}
		return probe.Read(ctx)
	}
	p.ask = func() func() {
		return Ask(sources, read, func(r Reading[T]) {
			p.note(r.Err, r.Began)
			handle(r)
			p.next(r.Began)
		})
	}
	ended, end := context.WithCancel(context.Background())
	if p.end = end; probe.Close != nil {
		sources.env.Go(func(ctx context.Context) {
			defer context.AfterFunc(ctx, end)()
			<-ended.Done()
			reading.Lock()
			defer reading.Unlock()
			probe.Close()
		})
	}
	if probe.AtGather {
		p.source.become(true, true, time.Time{})
	} else {
		p.first = 1
		p.now()
	}
	return p.source
}

// Again has a poll read now, or as soon as the reading under way has ended.
func (s *Source) Again() {
	if p, ok := s.feed.(*poll); ok {
		p.now()
	}
}

// Every changes a poll's period, from its next reading on.
func (s *Source) Every(period time.Duration) {
	if p, ok := s.feed.(*poll); ok {
		p.period = period
	}
}

type poll struct {
	source     *Source
	period     time.Duration
	cumulative bool
	ask        func() (cancel func())
	// cancel ends the reading under way, or the timer for the next.
	cancel, end func()

	// first is how many readings a start waits for.
	first, begun, ended int
	again               bool
	err                 error
	// lastGood is when the last good reading began.
	lastGood time.Time
	missed   []gap
}

func (p *poll) now() {
	if p.again = p.begun > p.ended; p.again || p.source.stopped {
		return
	}
	p.cancel()
	p.begun++
	p.cancel = p.ask()
}

func (p *poll) note(err error, began time.Time) {
	if p.lastGood.IsZero() {
		p.lastGood = began
	}
	now := p.source.owner.Now()
	switch n := len(p.missed); {
	case p.cumulative || err == nil && p.err == nil:
	case p.err != nil || n == maxGaps:
		p.missed[n-1].to = now
	default:
		p.missed = append(p.missed, gap{p.lastGood, now})
	}
	if p.err = err; err == nil {
		p.lastGood = began
	}
}

func (p *poll) next(began time.Time) {
	p.ended++
	if p.source.stopped {
		return
	}
	var behindSince time.Time
	if p.err != nil {
		behindSince = p.lastGood
	}
	if owner := p.source.owner; p.again {
		p.now()
	} else if p.period > 0 {
		p.cancel = owner.After(max(began.Add(p.period).Sub(owner.Now()), 0), p.now)
	}
	p.source.become(true, true, behindSince)
}

func (p *poll) sync(ctx context.Context) error { return p.await(ctx, p.first) }

func (p *poll) catchUp(ctx context.Context) (hub.Mark, error) {
	if ctx.Err() != nil {
		return hub.Mark{}, context.Cause(ctx)
	}
	var fresh int
	p.source.owner.turn(func() note { return note{Turn: turnRefresh, Number: p.source.id} }, func() {
		fresh = p.begun + 1
		p.now()
	})
	return hub.Mark{}, p.await(ctx, fresh)
}

func (p *poll) await(ctx context.Context, readings int) (err error) {
	cut := p.source.owner.loop.Wait(ctx, func() bool {
		if err = p.err; p.source.stopped {
			err = nil
		}
		return p.ended >= readings || p.source.stopped
	})
	if cut != nil {
		return cut
	}
	return err
}

func (p *poll) prove(context.Context, hub.Mark) error { return nil }
func (p *poll) refused() bool                         { return false }
func (p *poll) gaps() []gap                           { return append([]gap(nil), p.missed...) }

func (p *poll) stop() {
	p.cancel()
	p.end()
}
