package readiness

import (
	"time"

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
	longest   estimate
	named     []reports.Violation
	latency   reports.Samples
	timeline  reports.Timeline
}

// outage runs from the first failed probe to the first good one, whatever the thresholds.
// It truly began after lastGood, and went on at least until the last failed probe.
type outage struct {
	lastGood time.Time
	first    probe
}

// estimate is a length as it was seen, with the least and the most that it can have been.
type estimate struct{ seen, low, high time.Duration }

func (e estimate) max(other estimate) estimate {
	return estimate{max(e.seen, other.seen), max(e.low, other.low), max(e.high, other.high)}
}

func newRecord(name string) *record { return &record{name: name, probes: map[State]int{}} }

func (r *record) add(p probe, config Config) {
	r.probes[p.state]++
	if p.state != Offline && p.ended.After(p.began) {
		r.latency.Add(p.ended.Sub(p.began).Seconds())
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
		r.enter(p, outage{lastGood: p.began, first: p})
	case p.ok() == (r.state == Ready):
		r.state, r.streak, r.lastAgreeing = p.state, 0, p
	default:
		if r.streak++; r.streak == 1 {
			r.streakFrom = p
		}
		if r.streak >= threshold {
			r.transitions++
			if p.ok() {
				r.endOutage(r.streakFrom.ended, true)
			}
			r.enter(p, outage{lastGood: r.lastAgreeing.began, first: r.streakFrom})
		}
	}
}

// accountFor books the time since the last probe. A probe that fails was failing from its start.
func (r *record) accountFor(p probe, config Config) {
	idle, busy := max(p.began.Sub(r.last.ended), 0), p.ended.Sub(p.began)
	if idle > time.Duration(config.FailureThreshold)*config.Period+lateness {
		r.unwatched += idle
		r.longest.high = max(r.longest.high, idle)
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
	r.state, r.streak, r.lastAgreeing, r.transitionTime = p.state, 0, p, p.ended
	if p.ok() {
		r.timeline.Set(p.ended, 1)
		return
	}
	r.outages++
	r.outage = ifFailed
	r.timeline.Set(p.ended, 0)
}

func (r *record) inOutage() bool { return r.state != "" && r.state != Ready }

func (r *record) outageUntil(end time.Time, healed bool) (estimate, reports.Violation) {
	began := r.outage.first.began
	length := estimate{seen: end.Sub(began), low: r.lastAgreeing.ended.Sub(began), high: end.Sub(r.outage.lastGood)}
	return length, reports.Violation{
		Kind: "outage", Object: r.name, Detail: r.outage.first.describe(),
		Started: began, Seconds: length.seen.Seconds(), Healed: healed,
	}
}

func (r *record) endOutage(end time.Time, healed bool) {
	length, violation := r.outageUntil(end, healed)
	r.longest = r.longest.max(length)
	if len(r.named) < maxOutagesNamed {
		r.named = append(r.named, violation)
	}
}

// leave ends a membership. If the cluster joins again, its first probe sets the state anew.
func (r *record) leave() {
	if r.inOutage() {
		r.endOutage(r.last.ended, false)
	}
	r.state, r.streak = "", 0
}
