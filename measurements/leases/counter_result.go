package leases

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/reports"
)

const countName = "LeaseCount"

var (
	metricValid         = count("valid", reports.Higher, "Leases with a holder and an expiry in the future, at gather.")
	metricValidMin      = count("valid.min", reports.Higher, "The fewest valid leases at any moment since start.")
	metricValidMax      = count("valid.max", reports.Neutral, "The most valid leases at any moment since start.")
	metricExpired       = count("expired", reports.Lower, "Leases with a holder that have run out, at gather.")
	metricReleased      = count("released", reports.Neutral, "Leases with no holder, at gather.")
	metricMalformed     = count("malformed", reports.Lower, "Leases with a holder but no timestamp, or a timestamp but no duration, at gather.")
	metricEffective     = count("effective", reports.Neutral, "What a konnectivity agent would act on: valid, but at least 1, and the last good count while the API cannot be read.")
	metricExpected      = count("expected", reports.Neutral, "The ready replicas of the workload that count names.")
	metricExpirations   = count("expirations", reports.Lower, "How often a valid lease ran out.")
	metricHolderChanges = count("holder_changes", reports.Lower, "How often a lease passed to another holder. A, nobody, B is one; a first acquisition is none.")
	metricLeaderless    = duration("leaderless.max", reports.Lower, "The longest that a lease had no valid holder.")
	metricRenewalGap    = duration("renewal_gap.max", reports.Lower, "The longest that a held lease went without a renewal.")
	metricExpiredAge    = duration("expired_age.max", reports.Lower, "The longest that a lease stayed expired before it was renewed, released or deleted.")
	metricSkew          = duration("skew.max", reports.Neutral, "The greatest distance between a renewal's timestamp and its arrival: clock skew plus the time of the write.")
)

func count(name string, better reports.Direction, doc string) framework.MetricInfo {
	return framework.MetricInfo{Name: name, Unit: reports.Count, Better: better, Doc: doc, Exact: better != reports.Neutral}
}

func duration(name string, better reports.Direction, doc string) framework.MetricInfo {
	return framework.MetricInfo{Name: name, Unit: reports.Seconds, Better: better, Doc: doc}
}

func countMethod() framework.Method {
	return framework.Method{
		Name:     countName,
		Summary:  "Counts valid, expired and malformed leases over time, with holder changes and renewal gaps.",
		PassRule: "With count, the valid leases equal it within timeout. Without, at least one lease was seen.",
		Metrics: []framework.MetricInfo{
			metricValid, metricValidMin, metricValidMax, metricExpired, metricReleased, metricMalformed, metricEffective,
			metricExpected, metricExpirations, metricHolderChanges, metricLeaderless, metricRenewalGap, metricExpiredAge,
			metricSkew, metricLists, metricWatches, metricListLatency,
		},
	}
}

// measure adds every metric. Whatever a stale view or a lossy spell could have changed gets an open range.
func (c *Counter) measure(stale bool) reports.Result {
	r := reports.Result{Method: countName}
	g, live, unbounded := &c.ledger, c.published, math.Inf(1)
	if g.observations == 0 {
		return r
	}
	for _, m := range []reports.Metric{
		metricValid.Of(float64(live.Valid), 1), metricExpired.Of(float64(live.Expired), 1),
		metricReleased.Of(float64(live.Released), 1), metricMalformed.Of(float64(live.Malformed), 1),
	} {
		if stale {
			m = m.Between(0, unbounded)
		}
		r.Add(m)
	}
	r.Add(metricEffective.Of(float64(live.Effective), 1))

	incomplete := stale || c.lostSight()
	fewestPossible := g.fewestPossible
	if incomplete {
		fewestPossible = 0
	}
	r.Add(metricValidMin.Of(float64(g.fewest), g.observations).Between(float64(fewestPossible), float64(g.fewest)))
	atLeast := func(info framework.MetricInfo, low, high float64, open bool) {
		if open || incomplete {
			high = unbounded
		}
		r.Add(info.Of(low, g.observations).Between(low, high))
	}
	atLeast(metricValidMax, float64(g.most), float64(g.most), false)
	r.AddTimeline(metricValid.Like(), &g.timeline, g.confirmed.time())
	if g.seen == 0 {
		return r
	}

	so := g.soFar()
	atLeast(metricExpirations, float64(g.expirations), float64(g.expirations+g.possibleExpiries), false)
	atLeast(metricHolderChanges, float64(g.holderChanges), float64(g.holderChanges), false)
	atLeast(metricLeaderless, so.leaderless.low.seconds(), so.leaderless.high.seconds(), so.vacant)
	atLeast(metricExpiredAge, so.linger.low.seconds(), so.linger.high.seconds(), len(so.expired) > 0)
	// With no renewal seen, the gaps are only known to be as long as the silence so far.
	if g.renewals > 0 || so.renewalGap.high > 0 {
		atLeast(metricRenewalGap, so.renewalGap.low.seconds(), so.renewalGap.high.seconds(), g.renewals == 0)
	}
	if g.skewSeen > 0 {
		r.Add(metricSkew.Of(g.skew.seconds(), g.skewSeen))
	}

	r.Violations = slices.Clone(g.lapses)
	for _, l := range firstByName(so.expired) {
		r.Violations = append(r.Violations, l.lapse(g.confirmed, false))
	}
	for _, l := range firstByName(so.malformed) {
		lack := "leaseDurationSeconds"
		if !l.term.stamped {
			lack = "renewTime or acquireTime"
		}
		r.Notes = append(r.Notes, fmt.Sprintf("%s is malformed: it has no %s", l.key, lack))
	}
	return r
}

// standing is the history with the spells that are still open counted in.
type standing struct {
	leaderless, linger, renewalGap span
	vacant                         bool
	expired, malformed             []*lease
}

func (g *ledger) soFar() standing {
	so := standing{leaderless: g.leaderless, linger: g.linger, renewalGap: g.renewalGap}
	for _, l := range g.leases {
		if !l.held() {
			so.vacant = true
			so.leaderless.raise(g.confirmed-l.vacant.high, g.confirmed-l.vacant.low)
		}
		if l.active && (l.held() || l.state == expired) {
			so.renewalGap.raise(g.confirmed-l.term.renewed, 0)
		}
		if l.state == expired {
			so.linger.raise(g.confirmed-l.expiry, 0)
			so.expired = append(so.expired, l)
		}
		if l.state == malformed {
			so.malformed = append(so.malformed, l)
		}
	}
	return so
}

func firstByName(leases []*lease) []*lease {
	slices.SortFunc(leases, func(a, b *lease) int {
		return cmp.Or(strings.Compare(a.key.Namespace, b.key.Namespace), strings.Compare(a.key.Name, b.key.Name))
	})
	return leases[:min(len(leases), maxNamed)]
}
