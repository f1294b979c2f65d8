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
	// vacant is when the lease lost its valid holder: somewhere from low to high.
	vacant span
	slot   *slot
	index  int
	state  state
	// active is set once the lease has been valid under our eyes. Only then is its silence a renewal gap.
	active bool
}

func (l *lease) held() bool { return l.state == valid || l.state == overdue }

// span is a time, or a length of time, that is only known to lie between two ends.
type span struct{ low, high instant }

func (s *span) raise(low, high instant) { s.low, s.high = max(s.low, low), max(s.high, low, high) }

// ledger turns lease events into counts and their history.
//
// It runs on two clocks. The live count follows ours: sweep makes a lease overdue the moment
// that it runs out. The history follows the watch: confirm records an expiry only once the
// watch is known to have passed that moment. So a renewal that was held up leaves no false dip.
type ledger struct {
	maxAge instant
	// named keeps a deleted lease's record, as its holder and its vacancy go on under the same name.
	named bool

	leases         map[types.NamespacedName]*lease
	valid, overdue schedule
	count          [states]int
	seen           int
	now, confirmed instant
	// recording is off until the initial state is in, and while the net changes after a gap come in no true order.
	recording bool
	history
}

type history struct {
	observations       int
	fewest, most       int
	fewestPossible     int
	lastObserved       int
	timeline           reports.Timeline
	holderChanges      int
	expirations        int
	possibleExpiries   int
	renewals, skewSeen int
	leaderless, linger span
	renewalGap         span
	skew               instant
	lapses             []reports.Violation
}

// sweep moves the live count on to now.
func (g *ledger) sweep(now instant) {
	g.now = max(g.now, now)
	for l := g.valid.takeDue(g.now); l != nil; l = g.valid.takeDue(g.now) {
		g.count[valid]--
		g.count[overdue]++
		l.state = overdue
		g.overdue.add(l)
	}
}

// confirm moves the history on: every change before until has been applied.
func (g *ledger) confirm(until instant) {
	g.sweep(until)
	for l := g.overdue.takeDue(until); l != nil; l = g.overdue.takeDue(until) {
		g.count[overdue]--
		g.count[expired]++
		g.expirations++
		l.state, l.vacant = expired, span{l.expiry, l.expiry}
		g.observe(l.expiry)
	}
	g.confirmed = max(g.confirmed, until)
}

// resume starts recording from a state that is known to be whole at now.
func (g *ledger) resume(now instant) {
	g.confirm(now)
	if g.observations == 0 {
		g.history = history{} // what led up to the first whole state is not history
	}
	g.recording = true
	g.observe(now)
}

// confirmedValid is the count of valid leases as of the confirmed time.
func (g *ledger) confirmedValid() int { return g.count[valid] + g.count[overdue] }

func (g *ledger) counts(live int) Counts {
	return Counts{
		Valid: live, Expired: g.count[expired] + g.confirmedValid() - live, Released: g.count[released],
		Malformed: g.count[malformed], Effective: max(live, 1), HolderChanges: g.holderChanges,
	}
}

func (g *ledger) observe(at instant) {
	if !g.recording {
		return
	}
	n := g.confirmedValid()
	if g.observations == 0 {
		g.fewest, g.fewestPossible, g.most = n, n, n
	} else if n == g.lastObserved {
		g.observations++
		return
	}
	g.observations++
	g.lastObserved = n
	g.fewest, g.fewestPossible, g.most = min(g.fewest, n), min(g.fewestPossible, n), max(g.most, n)
	g.timeline.Set(at.time(), float64(n))
}

func (g *ledger) apply(e fold.Change[term]) {
	object := e.Object()
	key := types.NamespacedName{Namespace: object.Namespace, Name: object.Name}
	l := g.leases[key]
	known := l != nil
	if !known {
		l = &lease{key: key}
	}
	if e.Net {
		g.recording = false
	}
	when := g.date(l, e)
	g.sweep(instantOf(e.When.At))
	g.confirm(when.low)
	wasHeld := l.held()
	if when.high > when.low && e.New != nil && (!wasHeld || l.expiry <= when.high) {
		// Had the change come at the last moment, every overdue lease would have expired first.
		g.fewestPossible = min(g.fewestPossible, g.count[valid])
	}

	g.endTerm(l, e, when)
	g.beginTerm(l, e.New)
	switch gone := e.New == nil && !g.named; {
	case known && !wasHeld && (l.held() || gone):
		g.leaderless.raise(when.low-l.vacant.high, when.high-l.vacant.low)
	case wasHeld || !known:
		l.vacant = when
	}
	switch {
	case e.New == nil && !g.named:
		delete(g.leases, key)
	case !known:
		g.leases[key] = l
	}
	if e.Old == nil {
		g.seen++
	}
	g.observe(when.low)
}

// date says when a change happened.
func (g *ledger) date(l *lease, e fold.Change[term]) span {
	when := span{instantOf(e.When.NotBefore()), instantOf(e.When.At)}
	if e.New != nil && !e.Net && !e.Initial && e.New.Value.renewed != l.term.renewed {
		stamp := min(e.New.Value.renewed, when.high)
		switch {
		case when.low < when.high && stamp >= when.low:
			// The watch held it up, so the holder's clock dates it.
			when = span{stamp, stamp}
		case l.held() && e.New.Value.holder == l.term.holder && stamp > l.term.renewed:
			// A slow clock, a slow write and a slow watch look alike. Only the first two let the lease run out.
			when = span{min(stamp, when.low), when.low}
		}
	}
	when.raise(g.confirmed, g.confirmed)
	return when
}

// endTerm accounts for the version of the lease that the event replaces.
func (g *ledger) endTerm(l *lease, e fold.Change[term], when span) {
	var next term
	if e.New != nil {
		next = e.New.Value
	}
	renewal := next.stamped && next.renewed != l.term.renewed
	if renewal && e.Old != nil && e.When.Late == 0 && !e.Net {
		g.skewSeen++
		g.skew = max(g.skew, when.high-next.renewed, next.renewed-when.high)
	}
	if l.active && (l.held() || l.state == expired) {
		switch {
		case renewal && e.Net:
			g.renewalGap.raise(0, next.renewed-l.term.renewed)
		case renewal:
			g.renewals++
			g.renewalGap.raise(next.renewed-l.term.renewed, 0)
		default:
			g.renewalGap.raise(when.low-l.term.renewed, when.high-l.term.renewed)
		}
	}

	switch l.state {
	case absent:
		return
	case valid:
		g.valid.remove(l)
	case overdue:
		g.overdue.remove(l)
		if l.expiry <= when.high {
			g.possibleExpiries++
			g.linger.raise(0, when.high-l.expiry)
			g.leaderless.raise(0, when.high-l.expiry)
		}
	case expired:
		g.linger.raise(when.low-l.expiry, when.high-l.expiry)
		if len(g.lapses) < maxNamed && next != l.term {
			g.lapses = append(g.lapses, l.lapse(when.low, true))
		}
	default:
	}
	g.count[l.state]--
}

// beginTerm files the lease under its new version, as of the confirmed time.
func (g *ledger) beginTerm(l *lease, next *framework.Object[term]) {
	if next == nil {
		l.state, l.term, l.active = absent, term{}, false
		return
	}
	t := next.Value
	if t.holder != "" {
		if l.lastHolder != "" && l.lastHolder != t.holder {
			g.holderChanges++
		}
		l.lastHolder = t.holder
	}
	l.term, l.expiry = t, t.expiry()
	if g.maxAge > 0 {
		l.expiry = min(l.expiry, t.renewed+g.maxAge)
	}
	switch {
	case t.malformed():
		l.state = malformed
	case t.holder == "":
		l.state = released
	case l.expiry <= g.confirmed:
		l.state = expired
	case l.expiry <= g.now:
		l.state, l.active = overdue, true
		g.overdue.add(l)
	default:
		l.state, l.active = valid, true
		g.valid.add(l)
	}
	g.count[l.state]++
}

func (l *lease) lapse(until instant, healed bool) reports.Violation {
	return reports.Violation{
		Kind: "expired", Object: l.key.String(), Detail: "held by " + l.term.holder,
		Started: l.expiry.time(), Seconds: (until - l.expiry).seconds(), Healed: healed,
	}
}
