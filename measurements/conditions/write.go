package conditions

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/plimsoll/plimsoll/framework"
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
	case config.Name != "" || config.Count != nil:
		sheet.Decide("", reports.Fail, fmt.Sprintf("no %s appeared within %v", what, sheet.Waited(config.timeout())))
		return
	default:
		sheet.Doubt("no " + what + " was seen")
		return
	}
	m.writeTimes(sheet)
	m.writeCounts(sheet, config)
	m.errors.Write(sheet)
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

// writeDistribution writes one distribution: its finished times, and those of the objects that are still being timed for it.
// It returns how many of those objects have failed, and how many are unfinished.
func (m *latency) writeDistribution(
	sheet *fold.Sheet, info framework.MetricInfo, finished *fold.Durations, timed func(*tracked) bool,
) (failed, unfinished int) {
	durations := finished.Clone()
	var running []fold.Moment
	for _, t := range m.objects {
		switch {
		case !timed(t):
		case t.outcome == status.Failed:
			durations.AddAbandoned(t.failedAt.Since(t.since))
			failed++
		case t.outcome == status.Unclear:
			running = append(running, fold.Moment{At: sheet.Now()}) // it may have finished at once, or not yet
		default:
			running = append(running, t.since)
		}
	}
	sheet.Durations(info, durations, running...)
	return failed, len(running)
}

func (m *latency) writeTimes(sheet *fold.Sheet) {
	failed, unfinished := m.writeDistribution(sheet, latencyMetric, &m.durations, (*tracked).isTimed)
	timed := m.durations.Len() + m.starts.deleted + failed + unfinished
	for i, name := range m.cel.names {
		isPending := func(t *tracked) bool { return t.pendingMilestones.has(i) }
		m.writeDistribution(sheet.With("name", name), milestoneMetric, &m.milestones[i], isPending)
		if m.milestones[i].Len() < timed {
			sheet.Notef("%d of %d timed objects were seen to reach the milestone %s", m.milestones[i].Len(), timed, name)
		}
	}
	sheet.Slowest(&m.slowest)
	selection.NoteUnsampled(sheet, m.starts.all, "creations and new generations", m.durations.Len(), latencyMetric.Name,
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
		sheet.Notef("objects that existed already, and are timed only from a new generation: %d", m.earlier)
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
		return cmp.Or(cmp.Compare(b.outcome, a.outcome), cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.name, b.name))
	})
	// An explanation evaluates expressions, so only the lines that are shown get one.
	const maxNamed = 3
	lines := make([]string, len(all))
	for i, t := range all[:min(len(all), maxNamed)] {
		lines[i] = t.String()
	}
	return wording.Some(lines, maxNamed, "; ")
}
