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

// Episodes follows the times in which things, each under its key, break a rule. One is a violation once it has outlasted the grace.
type Episodes[K comparable] struct {
	sources *Sources
	grace   time.Duration
	open    map[K]*episode
	begun   int
	ended   tally
}

type episode struct {
	reports.Violation
	since Moment
	order int
}

// tally counts the violations that are sure, and those that late or unseen changes leave possible.
type tally struct {
	sure, possible int
	longest        Span
	named          []reports.Violation
}

// NewEpisodes returns a record with no episode. With no grace, a single write is a violation.
func NewEpisodes[K comparable](sources *Sources, grace time.Duration) *Episodes[K] {
	return &Episodes[K]{sources: sources, grace: grace, open: map[K]*episode{}}
}

// Begin opens an episode unless one is open. It returns the violation for the fold to describe, and whether it is new.
func (e *Episodes[K]) Begin(key K, when Moment) (violation *reports.Violation, fresh bool) {
	if fresh = e.open[key] == nil; fresh {
		e.begun++
		e.open[key] = &episode{Violation: reports.Violation{Started: when.At}, since: when, order: e.begun}
	}
	return &e.open[key].Violation, fresh
}

// End closes the key's episode, if one is open.
func (e *Episodes[K]) End(key K, when Moment) {
	ep := e.open[key]
	if ep == nil {
		return
	}
	delete(e.open, key)
	if ep.Healed = true; e.grace == 0 || when.Since(ep.since).Most > e.grace {
		e.ended.add(ep, when, e.grace, e.sources.Coverage())
	}
}

// Open is how many episodes go on.
func (e *Episodes[K]) Open() int { return len(e.open) }

func (t *tally) add(ep *episode, until Moment, grace time.Duration, seen Coverage) {
	span := until.Since(ep.since)
	t.longest.Most = max(t.longest.Most, span.Most)
	if span.Least = seen.Unbroken(ep.since.At, until.NotBefore()); grace > 0 && span.Least <= grace {
		t.possible++
		return
	}
	t.sure++
	t.longest.Seen, t.longest.Least = max(t.longest.Seen, span.Seen), max(t.longest.Least, span.Least)
	if len(t.named) < namedEpisodes {
		v := ep.Violation
		v.Seconds = span.Seen.Seconds()
		t.named = append(t.named, v)
	}
}

func (e *Episodes[K]) soFar(sheet *Sheet) (t tally, unhealed bool) {
	t = e.ended
	t.named = slices.Clone(t.named)
	// What is open has surely lasted only up to the last catch-up.
	until := Moment{At: sheet.Now(), Late: sheet.Now().Sub(sheet.coverage.proven)}
	for _, ep := range slices.SortedFunc(maps.Values(e.open), func(a, b *episode) int { return cmp.Compare(a.order, b.order) }) {
		if e.grace == 0 || until.Since(ep.since).Most > e.grace {
			t.add(ep, until, e.grace, sheet.coverage)
			unhealed = true
		}
	}
	slices.SortStableFunc(t.named, func(a, b reports.Violation) int { return a.Started.Compare(b.Started) })
	return t, unhealed
}

// Name adds the first violations to the sheet, and returns them.
func (e *Episodes[K]) Name(sheet *Sheet) []reports.Violation {
	t, _ := e.soFar(sheet)
	sheet.Violations(t.named...)
	return t.named
}

// Write writes the count of violations and the length of the longest, as resting on that many samples.
func (e *Episodes[K]) Write(sheet *Sheet, count, longest framework.MetricInfo, samples int) {
	t, unhealed := e.soFar(sheet)
	sheet = sheet.Beyond(e.grace)
	sheet.Count(count.Of(float64(t.sure), samples).Between(float64(t.sure), float64(t.sure+t.possible)))
	most := t.longest.Most.Seconds()
	if unhealed {
		most = math.Inf(1)
	}
	sheet.Duration(longest.Of(t.longest.Seen.Seconds(), samples).Between(t.longest.Least.Seconds(), most))
}
