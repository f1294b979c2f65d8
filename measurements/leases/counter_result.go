package leases

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/reports"
)

const countName = "LeaseCount"

var (
	metricValid = count("valid", reports.Higher,
		"Leases with a holder and an expiry in the future, at the gather.")
	metricValidMin = count("valid.min", reports.Higher,
		"The fewest valid leases at any moment since the start.")
	metricValidMax = count("valid.max", reports.Neutral,
		"The most valid leases at any moment since the start.")
	metricExpired = count("expired", reports.Lower,
		"Leases with a holder that have run out, at the gather.")
	metricReleased = count("released", reports.Neutral,
		"Leases with no holder, at the gather.")
	metricMalformed = count("malformed", reports.Lower,
		"Leases with a holder but no timestamp, or a timestamp but no duration, at the gather.")
	metricEffective = count("effective", reports.Neutral,
		"What a konnectivity agent would act on: valid, but at least 1, and the last good count while the API cannot be read.")
	metricExpected = count("expected", reports.Neutral,
		"The ready replicas of the workload that the param count names.")
	metricExpirations = count("expirations", reports.Lower,
		"How often a valid lease ran out.")
	metricHolderChanges = count("holder_changes", reports.Lower,
		"How often a lease passed to another holder, with or without a pause between the two. A lease's first holder does not count.")
	metricLeaderless = duration("leaderless.max", reports.Lower,
		"The longest that a lease had no valid holder.")
	metricRenewalGap = duration("renewal_gap.max", reports.Lower,
		"The longest that a held lease went without a renewal.")
	metricExpiredAge = duration("expired_age.max", reports.Lower,
		"The longest that a lease stayed expired before it was renewed, released or deleted.")
	metricSkew = duration("skew.max", reports.Neutral,
		"The greatest distance between a renewal's timestamp and its arrival: clock skew plus the time of the write.")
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

func (c *counter) Write(sheet *fold.Sheet, config Config) {
	sheet = sheet.From(c.leases)
	stale := sheet.Coverage().Stale() != nil
	unseen := c.tracker.seen == 0
	n := c.tracker.counts(c.tracker.count[valid])
	if stale {
		n = c.published
	}
	sheet.Current(
		metricValid.Of(float64(n.Valid), 1), metricExpired.Of(float64(n.Expired), 1),
		metricReleased.Of(float64(n.Released), 1), metricMalformed.Of(float64(n.Malformed), 1),
	)
	sheet.Given(metricEffective.Of(float64(n.Effective), 1))
	c.tracker.write(sheet)
	c.requestStats.write(sheet)

	switch {
	case stale:
		sheet.Doubt("the view of " + config.describe() + " is not known to be current")
	case unseen && config.Name != "":
		sheet.Doubt(config.describe() + " was never seen")
	case config.Count != nil: // the gather's wait adds the rule
	case unseen:
		sheet.Decide(metricValid.Name, reports.Inconclusive, "there were no "+config.describe()+"; give count: 0 if that is right")
	default:
		sheet.Decide(metricValid.Name, reports.Pass, "")
	}
}

// require adds the rule of a gather that waited for a count.
func (c *counter) require(sheet *fold.Sheet, want *target, config Config) {
	if want.unsettled != "" {
		sheet.Decide("", reports.Fail, want.workload+" "+want.unsettled)
		return
	}
	detail := config.describe()
	if c.tracker.seen == 0 && config.Name == "" && want.leases > 0 {
		sheet.Doubt("there were no " + detail) // this holds even if an expectation replaces the rule below
	}
	if want.workload != "" {
		sheet.Current(metricExpected.Of(float64(want.leases), 1))
		detail += ", one for each ready replica of " + want.workload
	}
	if n := c.published; n.Expired+n.Released+n.Malformed > 0 {
		detail += fmt.Sprintf("; also %d expired, %d released, %d malformed", n.Expired, n.Released, n.Malformed)
	}
	sheet.Require(fold.Exactly(metricValid.Name, want.leases), detail)
}

// write writes the history.
func (tr *tracker) write(sheet *fold.Sheet) {
	longest := func(info framework.MetricInfo, length span, goesOn bool) reports.Metric {
		low, high := length.low.seconds(), length.high.seconds()
		if goesOn {
			high = math.Inf(1)
		}
		return info.Of(low, tr.observations).Between(low, high)
	}
	sheet.Min(metricValidMin.Of(float64(tr.fewest), tr.observations).Between(float64(tr.fewestPossible), float64(tr.fewest)))
	sheet.Max(metricValidMax.Of(float64(tr.most), tr.observations))
	sheet.Series(metricValid, &tr.timeline)
	if tr.seen == 0 {
		return
	}

	sofar := tr.longest()
	expirations := float64(tr.expirations)
	sheet.Count(metricExpirations.Of(expirations, tr.observations).Between(expirations, expirations+float64(tr.possibleExpiries)))
	sheet.Count(metricHolderChanges.Of(float64(tr.holderChanges), tr.observations))
	sheet.Max(longest(metricLeaderless, sofar.leaderless, sofar.vacant), longest(metricExpiredAge, sofar.expiredAge, len(sofar.expired) > 0))
	// With no renewal seen, the gaps are only known to be as long as the silence so far.
	if tr.renewals > 0 || sofar.renewalGap.high > 0 {
		sheet.Max(longest(metricRenewalGap, sofar.renewalGap, tr.renewals == 0))
	}
	if tr.skewSamples > 0 {
		sheet.Max(metricSkew.Of(tr.skew.seconds(), tr.skewSamples))
	}

	sheet.Violations(tr.lapses...)
	for _, l := range firstByName(sofar.expired) {
		sheet.Violations(l.lapse(tr.confirmed, false))
	}
	for _, l := range firstByName(sofar.malformed) {
		lack := "leaseDurationSeconds"
		if !l.term.stamped {
			lack = "renewTime or acquireTime"
		}
		sheet.Notef("%s is malformed: it has no %s", l.key, lack)
	}
}

// longestSoFar is the history as if each vacancy, expiry and renewal gap that goes on ended now.
type longestSoFar struct {
	leaderless, expiredAge, renewalGap span
	vacant                             bool
	expired, malformed                 []*lease
}

func (tr *tracker) longest() longestSoFar {
	sofar := longestSoFar{leaderless: tr.leaderless, expiredAge: tr.expiredAge, renewalGap: tr.renewalGap}
	for _, l := range tr.leases {
		if !l.held() {
			sofar.vacant = true
			sofar.leaderless.raise(tr.confirmed-l.vacant.high, tr.confirmed-l.vacant.low)
		}
		if l.awaitsRenewal() {
			sofar.renewalGap.raise(tr.confirmed-l.term.renewed, 0)
		}
		if l.state == expired {
			sofar.expiredAge.raise(tr.confirmed-l.expiry, 0)
			sofar.expired = append(sofar.expired, l)
		}
		if l.state == malformed {
			sofar.malformed = append(sofar.malformed, l)
		}
	}
	return sofar
}

func firstByName(leases []*lease) []*lease {
	slices.SortFunc(leases, func(a, b *lease) int {
		return cmp.Or(strings.Compare(a.key.Namespace, b.key.Namespace), strings.Compare(a.key.Name, b.key.Name))
	})
	return leases[:min(len(leases), maxNamed)]
}
