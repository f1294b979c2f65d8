package pacing

import "time"

const (
	// catchUpGap is the share of their planned gaps that a late load still leaves between its actions.
	catchUpGap = 0.8
	// maxDebt is the most lateness that a phase makes up. The rest moves its schedule.
	maxDebt = 2 * time.Second
	// A few late actions start at once, if they were planned within maxBurstSpan. So few do a server no harm,
	// and without them a machine whose timers are often late could never catch up.
	// A phase gets fewer than an open load, as one of its actions can be a whole workload.
	phaseBurst, openBurst = 5, 32
	maxBurstSpan          = time.Second
)

// timetable keeps an absolute schedule, so that delays do not add up, and bounds how fast lateness is made up.
type timetable struct {
	origin time.Time
	// offset is the latest turn's time from the origin.
	offset time.Duration
	// floor is the earliest start that would not be a burst.
	floor time.Time
	// slack is the lateness that is made up at once.
	slack time.Duration
	// fixed keeps the origin from moving.
	fixed bool
}

func newTimetable(p Pace, began time.Time) timetable {
	t := timetable{origin: began, floor: began, slack: Jitter, fixed: p.open}
	burst := float64(phaseBurst)
	if p.open {
		burst = openBurst
	}
	if p.asked > 0 {
		t.slack = max(Jitter, min(seconds(burst/p.asked), maxBurstSpan))
	}
	return t
}

// next returns when the turn at that offset is due.
func (t *timetable) next(offset time.Duration) time.Time {
	t.floor = t.floor.Add(time.Duration(catchUpGap * float64(offset-t.offset)))
	t.offset = offset
	if due := t.origin.Add(offset); due.After(t.floor) {
		return due
	}
	return t.floor
}

// started notes when the latest turn really started.
func (t *timetable) started(now time.Time) {
	if recent := now.Add(-t.slack); recent.After(t.floor) {
		t.floor = recent
	}
	if debt := now.Sub(t.origin) - t.offset; debt > maxDebt && !t.fixed {
		t.origin = t.origin.Add(debt - maxDebt)
	}
}
