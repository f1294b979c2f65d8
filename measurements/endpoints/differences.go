package endpoints

import (
	"time"

	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/reports"
)

// kind is how a copy departs from its source.
type kind uint8

const (
	consistent kind = iota
	missing
	extra
	mismatched
	kinds
)

func (k kind) String() string { return [...]string{"consistent", "missing", "extra", "mismatched"}[k] }

// maxSteps bounds what is remembered of a source that keeps changing while its copy does not.
const maxSteps = 16

// origin is what an event changed.
type origin uint8

const (
	// fromRules is a change in what is asked for, such as a Service's selector. It gives no lag sample.
	fromRules origin = iota
	fromSource
	fromCopy
)

// direction says whether a change adds an endpoint or takes one away.
type direction uint8

const (
	// anyDirection is a change that does neither. In an array by direction, its place holds all changes.
	anyDirection direction = iota
	addition
	removal
	directions
)

// change is when an event happened, and what it changed.
type change struct {
	fold.Moment
	origin    origin
	direction direction
}

// changeAt is a change in the rules that the fold makes itself.
func changeAt(now time.Time) change { return change{Moment: fold.Moment{At: now}} }

// step is a state of the source that the copy has yet to show.
type step struct {
	change
	state uint64
}

// subject names a difference. It is asked only when there is something to report.
type subject interface {
	describe() (object, detail string)
}

// difference follows one copy while it is at odds with its source.
type difference struct {
	subject subject
	id      uint64
	kind    kind
	// since is the oldest change that the copy has not followed.
	since fold.Moment
	steps []step
	// copied is when the copy last changed, if it did during this difference.
	copied fold.Moment
	// earlier are violations of another kind that this difference grew out of.
	earlier []*episode
	// slot is the difference's index among the open ones.
	slot int
}

// differenceTracker turns differences into violations and lag. It needs no timer: the length of a
// difference is known when it ends, or when a Gather has caught up.
type differenceTracker struct {
	history
	open    []*difference
	pending reports.Timeline
	// lags are the whole measurement's. tenantLag is nil within a cluster.
	lags      *lags
	tenantLag *fold.Durations
}

// lags are by direction.
type lags [directions]fold.Durations

// update records the kind of a subject's difference after a change. want and have are digests of the source and the copy.
// Until it returns, the subject must still describe its state before the change.
func (l *differenceTracker) update(d *difference, now kind, want, have uint64, c change) {
	if c.Late > 0 {
		l.markLateChange(d.id, c.NotBefore())
	}
	if d.kind == consistent {
		if now == consistent {
			return
		}
		l.begin(d, c)
	}
	if c.origin == fromCopy {
		d.copied = c.Moment
	} else {
		d.push(step{c, want})
	}
	if now == consistent {
		l.sample(d.steps, d.copied)
		l.end(d, c, true)
		return
	}

	followed := d.followed(have)
	changedKind := d.kind != consistent && d.kind != now
	switch {
	case c.origin == fromCopy && followed > 0 && followed < len(d.steps):
		// The copy keeps up, only some steps behind. What is left of the difference begins at the next step.
		l.sample(d.steps[:followed], c.Moment)
		l.record(d, c, true)
		d.steps = d.steps[followed:]
		d.since = d.steps[0].Moment
	case changedKind && c.At.Sub(d.since.At) > l.grace:
		// The old kind has been a violation. The new kind gets a grace of its own.
		ended := l.keep(d, c, false)
		ended.shownUntil = time.Time{}
		d.earlier = append(d.earlier, ended)
		d.since = c.Moment
	}
	d.kind = now
}

func (l *differenceTracker) begin(d *difference, c change) {
	d.since = c.Moment
	d.copied = fold.Moment{}
	d.steps = d.steps[:0]
	d.slot = len(l.open)
	l.open = append(l.open, d)
}

func (d *difference) push(s step) {
	switch n := len(d.steps); {
	case n > 0 && d.steps[n-1].state == s.state:
	case n == maxSteps:
		d.steps[n-1].state = s.state
	default:
		d.steps = append(d.steps, s)
	}
}

// followed is how many steps a copy in that state has caught up with.
func (d *difference) followed(have uint64) int {
	for i := range d.steps {
		if d.steps[i].state == have {
			return i + 1
		}
	}
	return 0
}

// sample records how long the steps took to be copied.
// Watches have no order between them, so a copy can be seen before its source. That gives a lag of zero.
func (l *differenceTracker) sample(steps []step, copied fold.Moment) {
	if copied.IsZero() {
		return
	}
	for i := range steps {
		s := &steps[i]
		if s.origin != fromSource {
			continue
		}
		lag := copied.Since(s.Moment)
		l.lags[anyDirection].Add(lag)
		if s.direction != anyDirection {
			l.lags[s.direction].Add(lag)
		}
		if l.tenantLag != nil {
			l.tenantLag.Add(lag)
		}
	}
}

// record keeps a stretch of a difference if it may have outlasted the grace.
func (l *differenceTracker) record(d *difference, c change, healed bool) {
	for _, s := range d.earlier {
		s.shownUntil, s.healed = c.At, healed
	}
	d.earlier = nil
	if d.kind != consistent && c.At.Sub(d.since.NotBefore()) > l.grace {
		l.keep(d, c, healed)
	}
}

// end closes a difference: healed, or because its subject is no longer compared.
func (l *differenceTracker) end(d *difference, c change, healed bool) {
	if d.kind == consistent {
		return
	}
	l.record(d, c, healed)
	d.kind = consistent

	// The last open difference takes this one's slot.
	last := len(l.open) - 1
	moved := l.open[last]
	moved.slot = d.slot
	l.open[d.slot] = moved
	l.open[last] = nil
	l.open = l.open[:last]
}

// recordOpen adds the number of open differences to the timeline, once an event has been handled in full.
func (l *differenceTracker) recordOpen(at time.Time) { l.pending.Set(at, float64(len(l.open))) }
