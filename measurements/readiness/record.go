package readiness

import (
	"time"

	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/reports"
)

const (
	maxOutagesNamed = 20
	// lateness is how far a probe may slip before the time that it left unwatched is counted.
	lateness = time.Second
)

// record is one cluster's history of probes. It outlives the cluster's membership.
type record struct {
	name string
	// state is empty until the first probe of a membership.
	state          State
	last           probe
	transitionTime time.Time
	// streak counts the consecutive probes that oppose the state. streakFrom is the first of them.
	streak     int
	streakFrom probe
	// lastAgreeing is the last probe that bore the state out.
	lastAgreeing probe
	// outage is the one under way, while the state is not Ready.
	outage outage

	probes               map[State]int
	transitions, outages int
	up, down             time.Duration
	// unwatched is time without a probe in which an outage could have come and gone.
	unwatched time.Duration
	longest   fold.Span
	named     []reports.Violation
	latency   fold.Durations
	timeline  reports.Timeline
}

// outage runs from the first failed probe to the first good one, whatever the thresholds.
// It truly began after lastGood, and went on at least until the last failed probe.
type outage struct {
	lastGood time.Time
	first    probe
}

func newRecord(name string) record { return record{name: name, probes: map[State]int{}} }

func (r *record) add(p probe, config Config) {
	r.probes[p.State]++
	if took := p.Ended.Sub(p.Began); p.State != Offline && took > 0 {
		r.latency.Add(fold.Span{Seen: took, Least: took, Most: took})
	}
	if r.state != "" {
		r.accountFor(p, config)
	}
	r.last = p

	threshold := config.SuccessThreshold
	if r.state == Ready {
		threshold = config.FailureThreshold
	}
	switch {
	case r.state == "":
		r.enter(p, outage{lastGood: p.Began, first: p})
	case p.ok() == (r.state == Ready):
		r.state, r.streak, r.lastAgreeing = p.State, 0, p
	default:
		if r.streak++; r.streak == 1 {
			r.streakFrom = p
		}
		if r.streak >= threshold {
			r.transitions++
			if p.ok() {
				r.endOutage(r.streakFrom.Ended, true)
			}
			r.enter(p, outage{lastGood: r.lastAgreeing.Began, first: r.streakFrom})
		}
	}
}

// accountFor books the time since the last probe. A probe that fails was failing from its start.
func (r *record) accountFor(p probe, config Config) {
	idle, busy := max(p.Began.Sub(r.last.Ended), 0), p.Ended.Sub(p.Began)
	if idle > time.Duration(config.FailureThreshold)*config.Period+lateness {
		r.unwatched += idle
		r.longest.Most = max(r.longest.Most, idle)
		idle = 0
	}
	switch {
	case r.last.ok() && p.ok():
		r.up += idle + busy
	case r.last.ok():
		r.up, r.down = r.up+idle, r.down+busy
	default:
		r.down += idle + busy
	}
}

func (r *record) enter(p probe, ifFailed outage) {
	r.state, r.streak, r.lastAgreeing, r.transitionTime = p.State, 0, p, p.Ended
	if p.ok() {
		r.timeline.Set(p.Ended, 1)
		return
	}
	r.outages++
	r.outage = ifFailed
	r.timeline.Set(p.Ended, 0)
}

func (r *record) inOutage() bool { return r.state != "" && r.state != Ready }

// outageUntil describes the outage under way, and returns the longest with that one counted in.
func (r *record) outageUntil(end time.Time, healed bool) (longest fold.Span, _ reports.Violation) {
	began := r.outage.first.Began
	longest = fold.Span{
		Seen: max(r.longest.Seen, end.Sub(began)), Least: max(r.longest.Least, r.lastAgreeing.Ended.Sub(began)), Most: max(r.longest.Most, end.Sub(r.outage.lastGood)),
	}
	return longest, reports.Violation{
		Kind: "outage", Object: r.name, Detail: r.outage.first.describe(),
		Started: began, Seconds: end.Sub(began).Seconds(), Healed: healed,
	}
}

func (r *record) endOutage(end time.Time, healed bool) {
	var violation reports.Violation
	if r.longest, violation = r.outageUntil(end, healed); len(r.named) < maxOutagesNamed {
		r.named = append(r.named, violation)
	}
}

// leave ends a membership. If the cluster joins again, its first probe sets the state anew.
func (r *record) leave() {
	if r.inOutage() {
		r.endOutage(r.last.Ended, false)
	}
	r.state, r.streak = "", 0
}
