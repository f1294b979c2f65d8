// Package pacing starts a load's actions at their planned times, and says why any of them is late.
package pacing

import (
	"cmp"
	"context"
	"time"

	"golang.org/x/time/rate"

	"github.com/plimsoll/plimsoll/internal/times"
)

const (
	// MaxInFlight bounds the actions of one phase that run at once, unless its tuning set names a bound.
	MaxInFlight = 256
	// Jitter is the lateness that needs no explanation: timers are no more exact on a busy machine.
	Jitter = 50 * time.Millisecond
)

// Pace is the schedule of one load, ready to run.
type Pace struct {
	// asked is the rate in actions per second, or 0 if none is named.
	asked float64
	// offset gives each action's start, from the load's start. Each call has a higher i. Nil means at once.
	offset func(i int) time.Duration
	// order, if set, says which action takes each turn.
	order []int
	// burst is how many actions share a start.
	burst    int
	bucket   *rate.Limiter
	inFlight int
	// open marks a schedule that never moves.
	open  bool
	shard Shard
}

// Open returns the pace as an open load: it makes up all lateness, and has at most inFlight actions under way.
func (p Pace) Open(inFlight int) Pace {
	p.inFlight = inFlight
	p.open = true
	return p
}

// startsBurst reports whether the pace's i-th action is its first of a burst. Without bursts, every action is.
func (p Pace) startsBurst(i int) bool {
	return p.shard.turn(i)%max(p.burst, 1) < p.shard.stride()
}

// Turn is one action's place in the schedule.
type Turn struct {
	Index int
	// Planned is when the action should have started. It is zero, and so is Delay, if the pace names no time.
	Planned, Started time.Time
	// Offset is Planned less the load's start. It is zero for a token bucket.
	Offset time.Duration
	Delay  Delay
}

// Stats say how a load kept its pace. Rates are in actions per second, and 0 where there is none.
type Stats struct {
	Started         int
	Asked, Achieved float64
	// Late is how far behind its schedule the last action started.
	Late time.Duration
	// Took runs from the load's start to its last turn.
	Took time.Duration
	// Lost is the part of Took that holds cost the load, and that no started turn shows as its delay:
	// the wait of a last turn that never started, or the time in which a token bucket overflowed.
	Lost time.Duration
	// MostlyHeld is [Delay.MostlyHeld] of the last turn, whether or not that turn started.
	MostlyHeld bool
}

// Run starts actions 0 to n-1 until ctx ends, and returns as soon as those that it started have ended.
func (p Pace) Run(ctx context.Context, n int, action func(Turn)) Stats {
	began := time.Now()
	run := pacer{
		Pace:      p,
		pool:      pool{limit: cmp.Or(p.inFlight, MaxInFlight), queue: make(chan queuedTurn), action: action},
		timetable: newTimetable(p, began),
		began:     began,
		now:       began,
	}
	for i := range p.Count(n) {
		if !run.take(ctx, i) {
			break
		}
	}
	run.pool.wait()
	return Stats{
		Started:    run.started,
		Asked:      p.asked,
		Achieved:   run.achieved(),
		Late:       max(run.late, run.lost),
		Took:       run.now.Sub(began),
		Lost:       run.lost,
		MostlyHeld: run.delay.MostlyHeld() || p.bucket != nil && run.lost > 0,
	}
}

// pacer is one run of a Pace.
type pacer struct {
	Pace
	pool      pool
	timetable timetable
	began     time.Time
	// now is the latest reading of the clock. delay accounts for all time up to it.
	now time.Time

	// These describe the latest turn.
	planned time.Time
	delay   Delay
	late    time.Duration

	lost    time.Duration
	started int
	// The achieved rate is taken from the first start to the start of the last burst, before which gaps actions started.
	firstStart, lastBurst time.Time
	gaps                  int
}

// take waits for the i-th turn and starts its action. It returns false if ctx ended first.
func (p *pacer) take(ctx context.Context, i int) bool {
	turn, due := p.plan(i)
	if !p.await(ctx, turn.Planned, due) {
		return false
	}
	turn.Delay = p.delay
	started, held := p.pool.start(ctx, turn, p.now)
	if held {
		hold := p.tick()
		p.delay.addHold(hold)
		p.lost += p.overflow(hold)
	} else {
		p.delay.addStall(p.tick())
	}
	if p.offset != nil {
		p.late = p.now.Sub(turn.Planned)
	}
	if !started {
		p.lost = max(p.lost, p.late)
		return false
	}
	p.count(i)
	return true
}

// overflow returns for how much of a hold that has just ended the token bucket was full. A bucket never makes that time up.
func (p *pacer) overflow(hold time.Duration) time.Duration {
	if p.bucket == nil || p.bucket.TokensAt(p.now) < float64(p.bucket.Burst()) {
		return 0
	}
	return max(hold-seconds(1/p.asked), 0)
}

// plan returns the i-th turn, and when it is due. A turn is due later than planned while the pacer catches up.
func (p *pacer) plan(i int) (turn Turn, due time.Time) {
	turn.Index = p.Index(i)
	switch {
	case p.bucket != nil:
		now := time.Now() // other phases draw on the bucket, which needs times in order
		turn.Planned = now.Add(p.bucket.ReserveN(now, 1).DelayFrom(now))
		due = turn.Planned
	case p.offset != nil:
		turn.Offset = p.offset(p.shard.turn(i))
		turn.Planned = p.began.Add(turn.Offset)
		due = p.timetable.next(turn.Offset)
	}
	return turn, due
}

// await sleeps until a turn is due, and brings the delay up to date. It returns false if ctx has ended.
func (p *pacer) await(ctx context.Context, planned, due time.Time) bool {
	if planned.IsZero() {
		return ctx.Err() == nil
	}
	p.delay.advance(planned.Sub(p.planned), p.now.Sub(planned))
	p.planned = planned

	sleep := max(due.Sub(p.now), 0)
	if wait := time.Until(due); wait > 0 {
		times.Sleep(ctx, wait)
	}
	alive := ctx.Err() == nil
	overslept := p.tick() - sleep
	// The jitter of a timer belongs to the sleep. At a high rate it is longer than the sleep itself.
	if sleep == 0 || overslept > Jitter {
		p.delay.addStall(overslept)
	}
	return alive
}

// tick reads the clock, and returns the time since the last reading.
func (p *pacer) tick() time.Duration {
	before := p.now
	p.now = time.Now()
	return p.now.Sub(before)
}

// count notes that the i-th action has just started.
func (p *pacer) count(i int) {
	p.timetable.started(p.now)
	p.started++
	if i == 0 {
		p.firstStart = p.now
	}
	if p.startsBurst(i) {
		p.lastBurst = p.now
		p.gaps = i
	}
}

// achieved returns the rate reached. Call it once the actions have ended.
func (p *pacer) achieved() float64 {
	if p.asked == 0 {
		if took := time.Since(p.began); took > 0 {
			return float64(p.started) / took.Seconds()
		}
		return 0
	}
	// Starts that all fall within a timer's jitter are a burst, which has no rate.
	if span := p.lastBurst.Sub(p.firstStart); span >= Jitter {
		return float64(p.gaps) / span.Seconds()
	}
	return 0
}
