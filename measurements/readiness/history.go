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

// probeHistory is one cluster's probes so far. It outlives the cluster's membership.
type probeHistory struct {
	name string
	// state is empty until the first probe of a membership.
	state          State
	last           probe
	transitionTime time.Time
	// streak counts the consecutive probes that oppose the state. streakFrom is the first of them.
	streak     int
	streakFrom probe
	// lastAgreeing is the last probe that agreed with the state.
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
// The real outage began some time after lastGood, and lasted at least until the last failed probe.
type outage struct {
	lastGood time.Time
	first    probe
}

func newProbeHistory(name string) probeHistory {
	return probeHistory{name: name, probes: map[State]int{}}
}

func (r *probeHistory) add(p probe, config Config) {
	r.probes[p.State]++
	if took := p.Ended.Sub(p.Began); p.State != Offline && took > 0 {
		r.latency.Add(fold.Span{Seen: took, Least: took, Most: took})
	}
	if r.state != "" {
		r.accountFor(p, config)
	}
	if r.state == Ready && r.streak > 0 && p.ok() {
		r.longest = r.longestWithStreak(p.Ended)
	}
	r.last = p

	switch {
	case r.state == "":
		r.enter(p, outage{lastGood: p.Began, first: p})
	case p.ok() == (r.state == Ready):
		r.agree(p)
	default:
		r.oppose(p, config)
	}
}

// agree takes a probe's state as the cluster's.
func (r *probeHistory) agree(p probe) {
	r.state = p.State
	r.streak = 0
	r.lastAgreeing = p
}

// oppose counts a probe that contradicts the state, and changes the state at the threshold.
func (r *probeHistory) oppose(p probe, config Config) {
	r.streak++
	if r.streak == 1 {
		r.streakFrom = p
	}
	threshold := config.FailureThreshold
	if p.ok() {
		threshold = config.SuccessThreshold
	}
	if r.streak < threshold {
		return
	}
	r.transitions++
	if p.ok() {
		r.endOutage(r.streakFrom.Ended, true)
	}
	r.enter(p, outage{lastGood: r.lastAgreeing.Began, first: r.streakFrom})
}

// accountFor counts the time since the last probe as up, down or unwatched. A failed probe is down from its start.
func (r *probeHistory) accountFor(p probe, config Config) {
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
		r.up += idle
		r.down += busy
	default:
		r.down += idle + busy
	}
}

// enter changes the state to a probe's. If the probe failed, the given outage begins.
func (r *probeHistory) enter(p probe, ifFailed outage) {
	r.agree(p)
	r.transitionTime = p.Ended
	if p.ok() {
		r.timeline.Set(p.Ended, 1)
		return
	}
	r.outages++
	r.outage = ifFailed
	r.timeline.Set(p.Ended, 0)
}

// longestWithStreak counts in the failed probes of a cluster that is still ready. They are too few to change the state,
// but the cluster did not answer them, so they count for the longest outage.
func (r *probeHistory) longestWithStreak(end time.Time) fold.Span {
	began := r.streakFrom.Began
	return fold.Span{
		Seen:  max(r.longest.Seen, end.Sub(began)),
		Least: max(r.longest.Least, r.last.Ended.Sub(began)),
		Most:  max(r.longest.Most, end.Sub(r.lastAgreeing.Began)),
	}
}

func (r *probeHistory) inOutage() bool { return r.state != "" && r.state != Ready }

// outageUntil describes the outage under way, and returns the longest with that one counted in.
func (r *probeHistory) outageUntil(end time.Time, healed bool) (longest fold.Span, _ reports.Violation) {
	began := r.outage.first.Began
	longest = fold.Span{
		Seen:  max(r.longest.Seen, end.Sub(began)),
		Least: max(r.longest.Least, r.lastAgreeing.Ended.Sub(began)),
		Most:  max(r.longest.Most, end.Sub(r.outage.lastGood)),
	}
	return longest, reports.Violation{
		Kind: "outage", Object: r.name, Detail: r.outage.first.describe(),
		Started: began, Seconds: end.Sub(began).Seconds(), Healed: healed,
	}
}

func (r *probeHistory) endOutage(end time.Time, healed bool) {
	longest, violation := r.outageUntil(end, healed)
	r.longest = longest
	if len(r.named) < maxOutagesNamed {
		r.named = append(r.named, violation)
	}
}

// leave ends a membership. If the cluster joins again, its first probe sets the state anew.
func (r *probeHistory) leave() {
	if r.inOutage() {
		r.endOutage(r.last.Ended, false)
	} else if r.streak > 0 {
		r.longest = r.longestWithStreak(r.last.Ended)
	}
	r.state, r.streak = "", 0
}
