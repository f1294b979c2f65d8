package pacing

import "time"

// Delay says how late a turn started, and why. A turn can be late for three reasons:
//
//   - The process stalled: it did not run when it should have.
//   - The turn was held: the most actions allowed were under way, and none had ended.
//   - The pacer was catching up: after a stall or a hold it returns to the schedule gradually, to spare the server a burst.
//
// A stall or a hold of one second delays only the turns that were planned within that second.
// Later turns are late by the pacer's own choice.
type Delay struct {
	// Total runs from the turn's planned start to its real one.
	Total time.Duration
	// Stalled is the delay that stalls alone would have caused, had the pacer caught up at once. Held is the same for holds.
	Stalled, Held time.Duration

	// heldLessStalled is the time spent held less the time spent stalled, since the load was last on schedule.
	heldLessStalled time.Duration
}

// CatchUp returns the part of the delay that the pacer chose.
func (d Delay) CatchUp() time.Duration { return max(d.Total-d.Stalled-d.Held, 0) }

// MostlyHeld reports whether holds did more than stalls to put the load behind its schedule.
func (d Delay) MostlyHeld() bool { return d.heldLessStalled > 0 }

func (d *Delay) addStall(length time.Duration) {
	d.Stalled += length
	d.heldLessStalled -= length
}

func (d *Delay) addHold(length time.Duration) {
	d.Held += length
	d.heldLessStalled += length
}

// advance turns the delay of one turn into that of the next, which is planned gap later and is late by late so far.
func (d *Delay) advance(gap, late time.Duration) {
	d.Stalled = max(min(d.Stalled-gap, late), 0)
	d.Held = max(min(d.Held-gap, late), 0)
	if late <= Jitter {
		d.heldLessStalled = 0
	}
}
