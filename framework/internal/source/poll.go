package source

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/plimsoll/plimsoll/framework/internal/entry"
	"github.com/plimsoll/plimsoll/framework/internal/hub"
)

// maxGaps bounds a poll's list of gaps. When the list is full its last gap grows, which can never cause a pass.
const maxGaps = 200

// Probe describes a poll. The fields are those of fold.Probe.
type Probe[T any] struct {
	Read       func(context.Context) (T, error)
	Period     time.Duration
	Cumulative bool
	AtGather   bool
	Close      func()
}

// poll is the feed of a source that is read from time to time.
type poll struct {
	source     *Source
	period     time.Duration
	cumulative bool
	// ask begins a reading. cancel ends the reading under way, or the timer for the next one.
	ask    func() (cancel func())
	cancel func()
	// closeProbe has the probe's Close called, in the background.
	closeProbe func()

	// initialReadings is how many readings a start waits for.
	initialReadings int
	// begun and ended count the readings.
	begun, ended int
	// readAgain says that another reading is due as soon as the one under way has ended.
	readAgain bool
	// lastErr is the error of the latest reading, and lastGood is when the latest good one began.
	lastErr  error
	lastGood time.Time
	missed   []gap
}

// Poll opens a source that calls handle with each reading.
func Poll[T any](s *Set, probe Probe[T], handle func(Reading[T])) *Source {
	p := &poll{period: probe.Period, cumulative: probe.Cumulative, cancel: func() {}}
	p.source = s.add(p)
	p.source.poll = p

	var probeInUse sync.Mutex
	read := func(ctx context.Context) (value T, err error) {
		probeInUse.Lock()
		defer probeInUse.Unlock()
		if ctx.Err() != nil {
			return value, ctx.Err() // Close may have run
		}
		return probe.Read(ctx)
	}
	p.ask = func() func() {
		return Ask(s, read, func(r Reading[T]) {
			p.trackGaps(r.Err, r.Began)
			handle(r)
			p.endReading(r.Began)
		})
	}
	p.closeProbe = s.closeLater(probe.Close, &probeInUse)

	if probe.AtGather {
		p.source.setState(true, true, time.Time{})
	} else {
		p.initialReadings = 1
		p.readNow()
	}
	return p.source
}

// closeLater has closeProbe called in the background, under the lock, once trigger is called or the set is closed.
func (s *Set) closeLater(closeProbe func(), inUse *sync.Mutex) (trigger func()) {
	if closeProbe == nil {
		return func() {}
	}
	triggered, trigger := context.WithCancel(context.Background())
	s.env.Go(func(ctx context.Context) {
		select {
		case <-triggered.Done():
		case <-ctx.Done():
		}
		inUse.Lock()
		defer inUse.Unlock()
		closeProbe()
	})
	return trigger
}

// ReadAgain has a poll read now, or as soon as the reading under way has ended. A watch ignores it.
func (s *Source) ReadAgain() {
	if s.poll != nil {
		s.poll.readNow()
	}
}

// SetPeriod changes a poll's period, from its next reading on. A watch ignores it.
func (s *Source) SetPeriod(period time.Duration) {
	if s.poll != nil {
		s.poll.period = period
	}
}

// NoteMissed gives a poll a gap from then until now. A watch ignores it.
func (s *Source) NoteMissed(from time.Time) {
	if s.poll != nil {
		s.poll.addGap(from)
	}
}

func (p *poll) addGap(from time.Time) {
	now := p.source.set.Now()
	if len(p.missed) == maxGaps {
		p.missed[maxGaps-1].to = now
		return
	}
	p.missed = append(p.missed, gap{from, now})
}

func (p *poll) readNow() {
	isReading := p.begun > p.ended
	p.readAgain = isReading
	if isReading || p.source.stopped {
		return
	}
	p.cancel()
	p.begun++
	p.cancel = p.ask()
}

// trackGaps takes the error of a reading. A gap runs from the last good reading before a failure to the first after it.
func (p *poll) trackGaps(err error, began time.Time) {
	if p.lastGood.IsZero() {
		p.lastGood = began
	}
	wasFailing := p.lastErr != nil
	switch {
	case p.cumulative || err == nil && !wasFailing:
	case wasFailing:
		p.missed[len(p.missed)-1].to = p.source.set.Now()
	default:
		p.addGap(p.lastGood)
	}
	p.lastErr = err
	if err == nil {
		p.lastGood = began
	}
}

// endReading schedules the next reading, and tells the source of the poll's health.
func (p *poll) endReading(began time.Time) {
	p.ended++
	if p.source.stopped {
		return
	}
	var behindSince time.Time
	if p.lastErr != nil {
		behindSince = p.lastGood
	}
	set := p.source.set
	if p.readAgain {
		p.readNow()
	} else if p.period > 0 {
		untilNext := max(began.Add(p.period).Sub(set.Now()), 0)
		p.cancel = set.After(untilNext, p.readNow)
	}
	p.source.setState(true, true, behindSince)
}

func (p *poll) sync(ctx context.Context) error { return p.awaitReadings(ctx, p.initialReadings) }

// catchUp waits for a reading that begins after the call.
func (p *poll) catchUp(ctx context.Context) (hub.Mark, error) {
	if ctx.Err() != nil {
		return hub.Mark{}, context.Cause(ctx)
	}
	var fresh int
	describe := func() entry.Entry { return entry.Entry{Kind: entry.Refresh, Number: p.source.id} }
	p.source.set.Enter(describe, func() {
		fresh = p.begun + 1
		p.readNow()
	})
	return hub.Mark{}, p.awaitReadings(ctx, fresh)
}

// awaitReadings waits until that many readings have ended, and returns the error of the latest.
func (p *poll) awaitReadings(ctx context.Context, count int) error {
	var readErr error
	waitErr := p.source.set.loop.Wait(ctx, func() bool {
		if p.source.stopped {
			readErr = nil
			return true
		}
		readErr = p.lastErr
		return p.ended >= count
	})
	if waitErr != nil {
		return waitErr
	}
	return readErr
}

// prove has nothing to wait for, as no reading is ever late.
func (p *poll) prove(context.Context, hub.Mark) error { return nil }

func (p *poll) gaps() []gap { return slices.Clone(p.missed) }

func (p *poll) stop() {
	p.cancel()
	p.closeProbe()
}
