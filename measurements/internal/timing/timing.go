// Package timing turns pairs of watch events into latency samples that allow for late events.
package timing

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/reports"
)

// Moment is when something was seen to happen. It truly happened up to Late before that.
type Moment struct {
	At   time.Time
	Late time.Duration
}

// Of returns the moment of an event.
func Of[T any](e framework.Event[T]) Moment { return Moment{At: e.At, Late: e.At.Sub(e.Earliest)} }

// IsZero reports whether the moment has not come.
func (m Moment) IsZero() bool { return m.At.IsZero() }

// Record adds the time from one moment to another, as a range if either was late, and returns it as seen.
func Record(samples *reports.Samples, from, to Moment) time.Duration {
	seen := max(to.At.Sub(from.At), 0)
	samples.AddRange(seen.Seconds(), max(seen-to.Late, 0).Seconds(), (seen + from.Late).Seconds())
	return seen
}

// LongestLoss returns the length in seconds of the longest lossy spell, and whether there was one.
func LongestLoss(spells []reports.BlindSpell) (seconds float64, lossy bool) {
	for _, spell := range spells {
		if spell.Lossy {
			seconds, lossy = max(seconds, spell.Seconds), true
		}
	}
	return seconds, lossy
}

// AllowForUnseen widens the latencies of a result. An object can come and go unseen inside
// a lossy spell, and take as long as the spell did. On a stale view nothing bounds them.
func AllowForUnseen(result *reports.Result, spells []reports.BlindSpell, stale error) {
	unseen, _ := LongestLoss(spells)
	if stale != nil {
		unseen = math.Inf(1)
	}
	for i, m := range result.Metrics {
		if low, high := m.Bounds(); m.Unit == reports.Seconds && high < unseen {
			result.Metrics[i] = m.Between(low, unseen)
		}
	}
}

// Slowest keeps the names of the few objects that took longest. The zero value is ready.
type Slowest struct{ entries []entry }

type entry struct {
	namespace, name string
	took            time.Duration
}

const slowestKept = 5

// Offer considers an object.
func (s *Slowest) Offer(namespace, name string, took time.Duration) {
	if len(s.entries) == slowestKept {
		if took <= s.entries[slowestKept-1].took {
			return
		}
		s.entries = s.entries[:slowestKept-1]
	}
	at, _ := slices.BinarySearchFunc(s.entries, took, func(e entry, took time.Duration) int { return cmp.Compare(took, e.took) })
	s.entries = slices.Insert(s.entries, at, entry{namespace, name, took})
}

// Note adds a note that names them, if there are any.
func (s *Slowest) Note(result *reports.Result) {
	var names []string
	for _, e := range s.entries {
		names = append(names, Name(e.namespace, e.name)+" ("+reports.Seconds.Format(e.took.Seconds())+")")
	}
	if len(names) > 0 {
		result.Notes = append(result.Notes, "slowest: "+strings.Join(names, ", "))
	}
}

// Name is "namespace/name", or the bare name of a cluster-scoped object.
func Name(namespace, name string) string {
	if namespace == "" {
		return name
	}
	return namespace + "/" + name
}

// Gauge returns a count of the present, which on a stale view could truly be anything.
func Gauge(m reports.Metric, stale error) reports.Metric {
	if stale != nil {
		return m.Between(0, math.Inf(1))
	}
	return m
}

// Total returns a count of objects since the start, to which a lossy spell or a stale view may have added unseen.
func Total(m reports.Metric, spells []reports.BlindSpell, stale error) reports.Metric {
	if _, lossy := LongestLoss(spells); lossy || stale != nil {
		low, _ := m.Bounds()
		return m.Between(low, math.Inf(1))
	}
	return m
}
