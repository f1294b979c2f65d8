package fold

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/reports"
)

// namedEpisodes bounds the violations that a result names.
const namedEpisodes = 100

// Episodes follows the times in which things, each under its key, break a rule.
// An episode is a violation once it has outlasted the grace.
type Episodes[K comparable] struct {
	sources *Sources
	grace   time.Duration
	open    map[K]*episode
	begun   int
	ended   violations
}

type episode struct {
	reports.Violation
	since Moment
	order int
}

// violations counts the episodes that surely outlasted the grace, and those that late or unseen changes leave open.
type violations struct {
	sure, possible int
	longest        Span
	named          []reports.Violation
}

// NewEpisodes returns a record with no episode. With no grace, a single write is a violation.
func NewEpisodes[K comparable](sources *Sources, grace time.Duration) *Episodes[K] {
	return &Episodes[K]{sources: sources, grace: grace, open: map[K]*episode{}}
}

// Begin opens an episode unless one is open. It returns the violation for the fold to describe, and whether it is new.
func (e *Episodes[K]) Begin(key K, when Moment) (violation *reports.Violation, isNew bool) {
	if open := e.open[key]; open != nil {
		return &open.Violation, false
	}
	e.begun++
	e.open[key] = &episode{Violation: reports.Violation{Started: when.At}, since: when, order: e.begun}
	return &e.open[key].Violation, true
}

// End closes the key's episode, if one is open.
func (e *Episodes[K]) End(key K, when Moment) {
	ep := e.open[key]
	if ep == nil {
		return
	}
	delete(e.open, key)
	ep.Healed = true
	if e.mayOutlastGrace(ep, when) {
		e.ended.add(ep, when, e.grace, e.sources.Coverage())
	}
}

// Open is how many episodes go on.
func (e *Episodes[K]) Open() int { return len(e.open) }

func (e *Episodes[K]) mayOutlastGrace(ep *episode, until Moment) bool {
	return e.grace == 0 || until.Since(ep.since).Most > e.grace
}

func (v *violations) add(ep *episode, until Moment, grace time.Duration, coverage Coverage) {
	span := until.Since(ep.since)
	v.longest.Most = max(v.longest.Most, span.Most)
	// In a gap, the episode may have ended and begun again.
	span.Least = coverage.Unbroken(ep.since.At, until.NotBefore())
	if grace > 0 && span.Least <= grace {
		v.possible++
		return
	}
	v.sure++
	v.longest.Seen = max(v.longest.Seen, span.Seen)
	v.longest.Least = max(v.longest.Least, span.Least)
	if len(v.named) < namedEpisodes {
		violation := ep.Violation
		violation.Seconds = span.Seen.Seconds()
		v.named = append(v.named, violation)
	}
}

// soFar returns the violations up to the read, and whether one of them may still go on.
func (e *Episodes[K]) soFar(sheet *Sheet) (all violations, unhealed bool) {
	all = e.ended
	all.named = slices.Clone(all.named)
	// An open episode has surely lasted only up to the last catch-up.
	until := Moment{At: sheet.Now(), Late: sheet.Now().Sub(sheet.Coverage().Proven())}
	oldestFirst := func(a, b *episode) int { return cmp.Compare(a.order, b.order) }
	for _, ep := range slices.SortedFunc(maps.Values(e.open), oldestFirst) {
		if e.mayOutlastGrace(ep, until) {
			all.add(ep, until, e.grace, sheet.Coverage())
			unhealed = true
		}
	}
	slices.SortStableFunc(all.named, func(a, b reports.Violation) int { return a.Started.Compare(b.Started) })
	return all, unhealed
}

// Name adds the first violations to the sheet, and returns them.
func (e *Episodes[K]) Name(sheet *Sheet) []reports.Violation {
	all, _ := e.soFar(sheet)
	sheet.Violations(all.named...)
	return all.named
}

// Write writes the count of violations and the length of the longest, as resting on that many samples.
func (e *Episodes[K]) Write(sheet *Sheet, count, longest framework.MetricInfo, samples int) {
	all, unhealed := e.soFar(sheet)
	sheet = sheet.IgnoringGapsUpTo(e.grace)
	sheet.Count(count.Of(float64(all.sure), samples).Between(float64(all.sure), float64(all.sure+all.possible)))
	most := all.longest.Most.Seconds()
	if unhealed {
		most = math.Inf(1)
	}
	sheet.Duration(longest.Of(all.longest.Seen.Seconds(), samples).Between(all.longest.Least.Seconds(), most))
}
