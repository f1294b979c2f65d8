// Package pacing starts a phase's actions at the times that its tuning set names.
package pacing

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	// MaxInFlight bounds the actions of one phase that run at once, unless its tuning set names a bound.
	MaxInFlight = 256

	// A late phase returns to its schedule with gaps no shorter than catchUp times the planned ones.
	catchUp = 0.8
	// Jitter is the lateness that is made up at once: timers are no more exact on a busy machine.
	Jitter = 50 * time.Millisecond
	// maxDebt is the most lateness that is made up at all. The rest moves the schedule.
	maxDebt = 2 * time.Second
)

// Pace is one phase's tuning set, ready to run.
type Pace struct {
	// asked is the rate in actions per second, or 0 if none is named.
	asked float64
	// offset gives each action's start, from the phase's. Each call has a higher i. Nil means at once.
	offset func(i int) time.Duration
	// order, if set, says which action takes each turn.
	order []int
	// burst is how many actions share a start.
	burst    int
	bucket   *rate.Limiter
	inFlight int
	// open marks a schedule that never moves.
	open bool
	hand Hand
}

// Open returns the pace with another bound on the actions under way, and with all lateness to be made up.
func (p Pace) Open(inFlight int) Pace {
	p.inFlight, p.open = inFlight, true
	return p
}

// Turn is one action's place in the schedule.
type Turn struct {
	Index int
	// Planned is when it should have started had nothing been late, and is zero if the pace names no time.
	// Offset is that time from the phase's start, and is zero for a bucket too.
	Planned time.Time
	Offset  time.Duration
	// Held says that it is late because earlier actions did not end.
	Held bool
}

// Outcome is how a phase kept its pace. Rates are in actions per second, and 0 where there is none.
type Outcome struct {
	Started         int
	Asked, Achieved float64
	// Late is how far behind its schedule the last action started.
	Late time.Duration
	// Held says that it was late because earlier actions did not end.
	Held bool
}

// Run starts actions 0 to n-1 until ctx ends, and returns as soon as those that it started have ended.
func (p Pace) Run(ctx context.Context, n int, action func(Turn)) Outcome {
	workers := pool{limit: p.inFlight, work: make(chan Turn), action: action}
	if workers.limit == 0 {
		workers.limit = MaxInFlight
	}
	began := time.Now()
	plan := timetable{origin: began, floor: began, fixed: p.open}
	outcome := Outcome{Asked: p.asked}
	var first, last time.Time
	var gaps int
	for i := range p.Count(n) {
		turn := Turn{Index: p.Index(i)}
		if turn.Planned = p.await(ctx, &plan, p.hand.turn(i)); ctx.Err() != nil {
			break
		}
		if p.offset != nil {
			turn.Planned, turn.Offset = began.Add(plan.offset), plan.offset
		}
		turn.Held = outcome.Held && time.Since(turn.Planned) > Jitter
		started := workers.start(ctx, &turn)
		if outcome.Held = turn.Held; p.offset != nil {
			outcome.Late = time.Since(turn.Planned)
		}
		if !started {
			break
		}
		now := time.Now()
		plan.started(now)
		outcome.Started++
		if i == 0 {
			first = now
		}
		if p.hand.turn(i)%max(p.burst, 1) < p.hand.stride() { // its first of a burst
			last, gaps = now, i
		}
	}
	workers.wait()
	if p.asked == 0 {
		first, last, gaps = began, time.Now(), outcome.Started
	}
	// Starts that all fall within a timer's jitter are a burst, which has no rate.
	if span := last.Sub(first); span >= Jitter || span > 0 && p.asked == 0 {
		outcome.Achieved = float64(gaps) / span.Seconds()
	}
	return outcome
}

// await returns when action i is due or ctx ends, with the time that it waited for, if any.
func (p Pace) await(ctx context.Context, plan *timetable, i int) (due time.Time) {
	switch now := time.Now(); {
	case p.bucket != nil:
		due = now.Add(p.bucket.ReserveN(now, 1).DelayFrom(now))
	case p.offset != nil:
		due = plan.next(p.offset(i))
	}
	if wait := time.Until(due); wait > 0 {
		timer := time.NewTimer(wait)
		defer timer.Stop()
		select {
		case <-timer.C:
		case <-ctx.Done():
		}
	}
	return due
}

// timetable keeps an absolute schedule, so that delays do not add up, and bounds how fast lateness is made up.
type timetable struct {
	origin time.Time
	offset time.Duration
	// floor is the earliest start that would not be a burst.
	floor time.Time
	fixed bool
}

func (t *timetable) next(offset time.Duration) time.Time {
	t.floor = t.floor.Add(time.Duration(catchUp * float64(offset-t.offset)))
	t.offset = offset
	if due := t.origin.Add(offset); due.After(t.floor) {
		return due
	}
	return t.floor
}

func (t *timetable) started(now time.Time) {
	if recent := now.Add(-Jitter); recent.After(t.floor) {
		t.floor = recent
	}
	if debt := now.Sub(t.origin) - t.offset; debt > maxDebt && !t.fixed {
		t.origin = t.origin.Add(debt - maxDebt)
	}
}

// pool grows on demand and reuses its goroutines, whose stacks have grown to fit a request.
type pool struct {
	limit, size int
	work        chan Turn
	action      func(Turn)
	running     sync.WaitGroup
}

// start marks a turn that has to wait for a worker as held.
func (p *pool) start(ctx context.Context, turn *Turn) bool {
	select {
	case p.work <- *turn:
		return true
	default:
	}
	if first := *turn; p.size < p.limit {
		p.size++
		p.running.Go(func() {
			p.action(first)
			for turn := range p.work {
				p.action(turn)
			}
		})
		return true
	}
	turn.Held = true
	select {
	case p.work <- *turn:
		return true
	case <-ctx.Done():
		return false
	}
}

func (p *pool) wait() {
	close(p.work)
	p.running.Wait()
}
