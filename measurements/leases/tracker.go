package leases

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/reports"
)

const maxNamed = 20

type state uint8

const (
	absent state = iota
	valid
	// overdue is past its expiry by the clock, but a renewal may still be on its way through a stalled watch.
	overdue
	expired
	released
	malformed
	states
)

type lease struct {
	key        types.NamespacedName
	term       term
	expiry     instant
	lastHolder string
	// vacant is when the lease lost its valid holder.
	vacant span
	slot   *slot
	index  int
	state  state
	// active is set once the lease has been seen valid. Only then is its silence a renewal gap.
	active bool
}

func (l *lease) held() bool { return l.state == valid || l.state == overdue }

// awaitsRenewal reports whether the time since the last renewal counts as a renewal gap.
func (l *lease) awaitsRenewal() bool { return l.active && (l.held() || l.state == expired) }

// span is a time, or a length of time, that is only known to lie between two ends.
type span struct{ low, high instant }

// raise makes s the greater of itself and another span. A high end below the low one stands for the low one.
func (s *span) raise(low, high instant) {
	s.low = max(s.low, low)
	s.high = max(s.high, low, high)
}

// tracker turns lease events into counts and their history.
//
// It runs on two clocks. The live count follows the local clock: sweep makes a lease overdue the moment
// that it runs out. The history follows the watch: confirm records an expiry only once the
// watch is known to have passed that moment. So a renewal that was held up leaves no false dip.
type tracker struct {
	maxAge instant
	// named is set if one lease is selected by name. Its record then outlives its deletion,
	// so that a lease that is made anew continues the same history.
	named bool

	leases         map[types.NamespacedName]*lease
	valid, overdue expiryQueue
	count          [states]int
	seen           int
	now, confirmed instant
	// recording is off until the initial state is in. It is also off during a relist, whose changes come in no true order.
	recording bool
	history
}

// history is what has happened to the leases since the start.
type history struct {
	// These are about the number of valid leases. fewestPossible allows for changes whose time is uncertain.
	observations   int
	lastObserved   int
	fewest, most   int
	fewestPossible int
	timeline       reports.Timeline

	holderChanges int
	renewals      int
	// possibleExpiries counts the leases that may have expired just before a change that came late.
	expirations, possibleExpiries int
	// lapses are the first few expiries that have ended.
	lapses []reports.Violation

	// These are the longest of their kind.
	leaderless, expiredAge, renewalGap span
	// skew is the greatest distance, among skewSamples renewals, between a timestamp and its arrival.
	skew        instant
	skewSamples int
}

// advance moves the live count on to now.
func (tr *tracker) advance(now instant) {
	tr.now = max(tr.now, now)
	for l := tr.valid.takeDue(tr.now); l != nil; l = tr.valid.takeDue(tr.now) {
		tr.count[valid]--
		tr.count[overdue]++
		l.state = overdue
		tr.overdue.add(l)
	}
}

// confirm moves the history on: every change before until has been applied.
func (tr *tracker) confirm(until instant) {
	tr.advance(until)
	for l := tr.overdue.takeDue(until); l != nil; l = tr.overdue.takeDue(until) {
		tr.count[overdue]--
		tr.count[expired]++
		tr.expirations++
		l.state = expired
		l.vacant = span{l.expiry, l.expiry}
		tr.observe(l.expiry)
	}
	tr.confirmed = max(tr.confirmed, until)
}

// resume starts recording from a state that is known to be whole at now.
func (tr *tracker) resume(now instant) {
	tr.confirm(now)
	if tr.observations == 0 {
		tr.history = history{} // what led up to the first whole state is not history
	}
	tr.recording = true
	tr.observe(now)
}

// confirmedValid is the count of valid leases as of the confirmed time.
func (tr *tracker) confirmedValid() int { return tr.count[valid] + tr.count[overdue] }

func (tr *tracker) counts(live int) Counts {
	return Counts{
		Valid: live, Expired: tr.count[expired] + tr.confirmedValid() - live, Released: tr.count[released],
		Malformed: tr.count[malformed], Effective: max(live, 1), HolderChanges: tr.holderChanges,
	}
}

// observe records the number of valid leases at a time.
func (tr *tracker) observe(at instant) {
	if !tr.recording {
		return
	}
	count := tr.confirmedValid()
	tr.observations++
	if tr.observations == 1 {
		tr.fewest, tr.fewestPossible, tr.most = count, count, count
	} else if count == tr.lastObserved {
		return
	}
	tr.lastObserved = count
	tr.fewest = min(tr.fewest, count)
	tr.fewestPossible = min(tr.fewestPossible, count)
	tr.most = max(tr.most, count)
	tr.timeline.Set(at.time(), float64(count))
}

func (tr *tracker) apply(e fold.Change[term]) {
	object := e.Object()
	key := types.NamespacedName{Namespace: object.Namespace, Name: object.Name}
	l, known := tr.leases[key]
	if !known {
		l = &lease{key: key}
		tr.leases[key] = l
	}
	if e.Net {
		tr.recording = false
	}
	when := tr.timeOf(l, e)
	tr.advance(instantOf(e.When.At))
	tr.confirm(when.low)

	wasHeld := l.held()
	if e.New != nil {
		tr.allowForLateChange(l, when)
	}
	tr.measureRenewal(l, e, when)
	tr.endTerm(l, e, when)
	tr.beginTerm(l, e.New)

	forgotten := e.New == nil && !tr.named
	switch {
	case wasHeld || !known:
		l.vacant = when
	case l.held() || forgotten:
		tr.leaderless.raise(when.low-l.vacant.high, when.high-l.vacant.low)
	}
	if forgotten {
		delete(tr.leases, key)
	}
	if e.Old == nil {
		tr.seen++
	}
	tr.observe(when.low)
}

// allowForLateChange lowers the fewest valid leases that there may have been, if a change's time is uncertain.
// Had the change come at the last moment, every overdue lease would have expired first.
func (tr *tracker) allowForLateChange(l *lease, when span) {
	heldThroughout := l.held() && l.expiry > when.high
	if when.high > when.low && !heldThroughout {
		tr.fewestPossible = min(tr.fewestPossible, tr.count[valid])
	}
}

// timeOf says when a change happened.
func (tr *tracker) timeOf(l *lease, e fold.Change[term]) span {
	when := span{instantOf(e.When.NotBefore()), instantOf(e.When.At)}
	watchedRenewal := e.New != nil && !e.Net && !e.Initial && e.New.Value.renewed != l.term.renewed
	if watchedRenewal {
		stamp := min(e.New.Value.renewed, when.high)
		switch {
		case when.low < when.high && stamp >= when.low:
			// The watch delayed the event, so the holder's own timestamp is the better guide.
			when = span{stamp, stamp}
		case l.held() && e.New.Value.holder == l.term.holder && stamp > l.term.renewed:
			// The timestamp is older than the event. If the holder's clock or its write was slow, the lease may have
			// run out meanwhile. If the watch was slow, it did not. These cannot be told apart, so the time is a range.
			when = span{min(stamp, when.low), when.low}
		}
	}
	when.raise(tr.confirmed, tr.confirmed)
	return when
}

// termAfter is the zero term after a deletion.
func termAfter(e fold.Change[term]) term {
	if e.New == nil {
		return term{}
	}
	return e.New.Value
}

// measureRenewal records the clock skew and the renewal gap that a change shows.
func (tr *tracker) measureRenewal(l *lease, e fold.Change[term], when span) {
	next := termAfter(e)
	isRenewal := next.stamped && next.renewed != l.term.renewed
	cameOnTime := e.Old != nil && e.When.Late == 0 && !e.Net
	if isRenewal && cameOnTime {
		tr.skewSamples++
		tr.skew = max(tr.skew, when.high-next.renewed, next.renewed-when.high)
	}
	switch {
	case !l.awaitsRenewal():
	case isRenewal && e.Net: // there may have been other renewals in between
		tr.renewalGap.raise(0, next.renewed-l.term.renewed)
	case isRenewal:
		tr.renewals++
		tr.renewalGap.raise(next.renewed-l.term.renewed, 0)
	default:
		tr.renewalGap.raise(when.low-l.term.renewed, when.high-l.term.renewed)
	}
}

// endTerm takes the version of the lease that the event replaces out of the counts.
func (tr *tracker) endTerm(l *lease, e fold.Change[term], when span) {
	switch l.state {
	case absent:
		return
	case valid:
		tr.valid.remove(l)
	case overdue:
		tr.overdue.remove(l)
		if l.expiry <= when.high {
			tr.possibleExpiries++
			tr.expiredAge.raise(0, when.high-l.expiry)
			tr.leaderless.raise(0, when.high-l.expiry)
		}
	case expired:
		tr.expiredAge.raise(when.low-l.expiry, when.high-l.expiry)
		if len(tr.lapses) < maxNamed && termAfter(e) != l.term {
			tr.lapses = append(tr.lapses, l.lapse(when.low, true))
		}
	default:
	}
	tr.count[l.state]--
}

// beginTerm counts the lease in its new version, as of the confirmed time.
func (tr *tracker) beginTerm(l *lease, next *framework.Object[term]) {
	if next == nil {
		l.state, l.term, l.active = absent, term{}, false
		return
	}
	t := next.Value
	if t.holder != "" {
		if l.lastHolder != "" && l.lastHolder != t.holder {
			tr.holderChanges++
		}
		l.lastHolder = t.holder
	}
	l.term, l.expiry = t, t.expiry()
	if tr.maxAge > 0 {
		l.expiry = min(l.expiry, t.renewed+tr.maxAge)
	}
	switch {
	case t.malformed():
		l.state = malformed
	case t.holder == "":
		l.state = released
	case l.expiry <= tr.confirmed:
		l.state = expired
	case l.expiry <= tr.now:
		l.state, l.active = overdue, true
		tr.overdue.add(l)
	default:
		l.state, l.active = valid, true
		tr.valid.add(l)
	}
	tr.count[l.state]++
}

func (l *lease) lapse(until instant, healed bool) reports.Violation {
	return reports.Violation{
		Kind: "expired", Object: l.key.String(), Detail: "held by " + l.term.holder,
		Started: l.expiry.time(), Seconds: (until - l.expiry).seconds(), Healed: healed,
	}
}
