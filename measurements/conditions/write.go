package conditions

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/expr"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/internal/wording"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
	"github.com/plimsoll/plimsoll/measurements/internal/status"
	"github.com/plimsoll/plimsoll/reports"
)

func (m *latency) Write(sheet *fold.Sheet, config Config) {
	what := selection.Describe(config.Kind, config.query())
	switch {
	case m.hasEvidence(config):
	case config.From != "":
		m.errors.Write(sheet)
		sheet.Doubt(fmt.Sprintf("from turned true of no %s within %v", what, sheet.Waited(config.timeout())))
		return
	case config.Name != "" || config.Count != nil:
		sheet.Decide("", reports.Fail, fmt.Sprintf("no %s appeared within %v", what, sheet.Waited(config.timeout())))
		return
	default:
		sheet.Doubt("no " + what + " was seen")
		return
	}
	m.writeTimes(sheet)
	m.writeCounts(sheet, config)
	if m.mayHaveStarted != "" {
		sheet.Doubt("the watch lost changes of " + m.mayHaveStarted + ", in which from may have turned true")
	}
	for _, t := range m.objects {
		if t.outcome != status.Ready {
			sheet.Blame(fold.Ref{APIVersion: config.APIVersion, Kind: config.Kind, Namespace: t.namespace, Name: t.name})
		}
	}
	unfinished := m.describe(status.Unfinished, status.Unclear)
	if unfinished != "" {
		sheet.Notef("unfinished: %s", unfinished)
	}
	switch {
	case config.Count == nil:
		sheet.Require(fold.Exactly(unfinishedMetric.Name, 0), unfinished)
		noneLeft := m.counts == [len(m.counts)]int{}
		if noneLeft && !m.everReady {
			sheet.Doubt(fmt.Sprintf("every %s was deleted before it had %s", what, cmp.Or(config.Until, config.Condition, "Ready=True")))
		}
	case m.done(config):
		sheet.Decide(readyMetric.Name, reports.Pass, "")
	default:
		sheet.Require(fold.AtLeast(readyMetric.Name, *config.Count), unfinished)
	}
	failures := cmp.Or(m.describe(status.Failed), m.deletedFailure, m.describe(status.Unclear))
	sheet.Require(fold.Exactly(failedMetric.Name, 0), failures)
}

func (m *latency) writeCounts(sheet *fold.Sheet, config Config) {
	count := func(info framework.MetricInfo, outcome status.Outcome) reports.Metric {
		sure := float64(m.counts[outcome])
		return info.Of(sure, m.seen).Between(sure, sure+float64(m.counts[status.Unclear]))
	}
	sheet.Current(count(readyMetric, status.Ready))
	switch failed := count(failedMetric, status.Failed); {
	case !config.canFail():
		sheet.Current(failedMetric.Of(0, m.seen))
	case sheet.Coverage().Stale() != nil:
		sheet.Current(failed) // a failure can heal, so the last count is no lower bound
	default:
		sheet.Count(failed)
	}
	sheet.Current(count(unfinishedMetric, status.Unfinished))
	sheet.Count(abandonedMetric.Of(float64(m.abandoned), m.seen))
	sheet.Series(readyMetric, &m.ready.Timeline)
}

// withOpen returns a copy of the finished times, with those of the objects that are still being timed for them.
// It also says how many of those objects have failed, and how many are unfinished.
func (r *reading) withOpen(finished *times, isTimed func(*tracked) bool) (all *times, failed, unfinished int) {
	all = finished.clone()
	for _, t := range r.timed {
		if !isTimed(t) {
			continue
		}
		group := r.groups.of(t, &r.errors)
		switch t.outcome {
		case status.Failed:
			all.addAbandoned(group, t.failedAt.Since(t.since))
			failed++
		case status.Unclear:
			all.addRunning(group, fold.Moment{At: r.now}) // it may have finished at once, or not yet
			unfinished++
		default:
			all.addRunning(group, t.since)
			unfinished++
		}
	}
	return all, failed, unfinished
}

// reading has copies of what a gather adds to, as a gather must not change the fold.
type reading struct {
	now    time.Time
	groups groups
	errors expr.Errors
	// timed are the objects whose clocks run, in an order that a replay repeats.
	timed []*tracked
}

func (m *latency) read(now time.Time) *reading {
	r := &reading{now: now, groups: m.groups.clone(), errors: m.errors}
	for _, t := range m.objects {
		if t.isTimed() {
			r.timed = append(r.timed, t)
		}
	}
	slices.SortFunc(r.timed, byName)
	return r
}

func byName(a, b *tracked) int {
	return cmp.Or(cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.name, b.name))
}

func (m *latency) writeTimes(sheet *fold.Sheet) {
	r := m.read(sheet.Now())
	all, failed, unfinished := r.withOpen(&m.durations, (*tracked).isTimed)
	all.write(sheet, latencyMetric, meanMetric)
	finished := m.durations.all.Len()
	timed := finished + m.starts.deleted + failed + unfinished
	for i, name := range m.cel.names {
		all, _, _ := r.withOpen(&m.milestones[i], func(t *tracked) bool { return t.pendingMilestones.has(i) })
		all.write(sheet.With("name", name), milestoneMetric, milestoneMeanMetric)
		if reached := m.milestones[i].all.Len(); reached < timed {
			sheet.Notef("%d of %d timed objects were seen to reach the milestone %s", reached, timed, name)
		}
	}
	r.errors.Write(sheet)
	if r.groups.overflowed {
		sheet.Notef("there are over %d groups: the later ones are given together, as the group %s", maxGroups, otherGroups)
	}
	sheet.Slowest(&m.slowest)
	starts, nextStart := "creations and new generations", "from a new generation"
	if m.cel.from != nil {
		starts, nextStart = "times that from turned true", "when from turns true again"
	}
	selection.NoteUnsampled(sheet, m.starts.all, starts, finished, latencyMetric.Name,
		selection.Unsampled{Count: m.starts.merged, Why: "came while an earlier one of the same object was being timed"},
		selection.Unsampled{Count: m.starts.atOnce, Why: "were as wanted at once"},
		selection.Unsampled{
			Count: m.starts.undated,
			Why:   "were not timed, as the object was still as wanted and no observedGeneration said otherwise",
		},
		selection.Unsampled{Count: m.starts.deleted, Why: "ended in deletion"},
		selection.Unsampled{Count: failed, Why: "failed"},
		selection.Unsampled{Count: unfinished, Why: "are unfinished"})
	if m.earlier > 0 {
		sheet.Notef("objects that existed already, and are timed only %s: %d", nextStart, m.earlier)
	}
}

// describe names the first few objects with one of the outcomes, and says where each stands.
func (m *latency) describe(outcomes ...status.Outcome) string {
	var all []*tracked
	for _, t := range m.objects {
		if slices.Contains(outcomes, t.outcome) {
			all = append(all, t)
		}
	}
	slices.SortFunc(all, func(a, b *tracked) int {
		return cmp.Or(cmp.Compare(b.outcome, a.outcome), byName(a, b))
	})
	// An explanation evaluates expressions, so only the lines that are shown get one.
	const maxNamed = 3
	lines := make([]string, len(all))
	for i, t := range all[:min(len(all), maxNamed)] {
		lines[i] = t.String()
	}
	return wording.Some(lines, maxNamed, "; ")
}
