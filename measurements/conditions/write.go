package conditions

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
	"github.com/plimsoll/plimsoll/measurements/internal/status"
	"github.com/plimsoll/plimsoll/reports"
)

func (m *latency) Write(sheet *fold.Sheet, config Config) {
	what := selection.Describe(config.Kind, config.query())
	switch {
	case m.evidence(config):
	case config.Name != "" || config.Count != nil:
		sheet.Decide("", reports.Fail, fmt.Sprintf("no %s appeared within %v", what, sheet.Waited(cmp.Or(config.Timeout, defaultTimeout))))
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
		if !m.everReady && m.counts == [len(m.counts)]int{} {
			sheet.Doubt(fmt.Sprintf("every %s was deleted before it had %s", what, cmp.Or(config.Until, config.Condition, "Ready=True")))
		}
	case m.done(config):
		sheet.Decide(readyMetric.Name, reports.Pass, "")
	default:
		sheet.Require(fold.AtLeast(readyMetric.Name, *config.Count), unfinished)
	}
	sheet.Require(fold.Exactly(failedMetric.Name, 0), cmp.Or(m.describe(status.Failed), m.deletedFailure, m.describe(status.Unclear)))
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

// writeClock writes the finished times, and those of the objects that are being timed for it. It counts the latter.
func (m *latency) writeClock(sheet *fold.Sheet, info framework.MetricInfo, finished *fold.Durations, timed func(*tracked) bool) (failed, unfinished int) {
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
	failed, unfinished := m.writeClock(sheet, latencyMetric, &m.durations, func(t *tracked) bool { return !t.since.IsZero() })
	for i, name := range m.cel.names {
		m.writeClock(sheet.With("name", name), milestoneMetric, &m.milestones[i], func(t *tracked) bool { return t.ahead>>i&1 == 1 })
		if timed := m.durations.Len() + m.starts.deleted + failed + unfinished; m.milestones[i].Len() < timed {
			sheet.Notef("%d of %d timed objects were seen to reach the milestone %s", m.milestones[i].Len(), timed, name)
		}
	}
	sheet.Slowest(&m.slowest)
	selection.NoteUnsampled(sheet, m.starts.all, "creations and new generations", m.durations.Len(), latencyMetric.Name,
		selection.Unsampled{Count: m.starts.merged, Why: "came while an earlier one of the same object was being timed"},
		selection.Unsampled{Count: m.starts.atOnce, Why: "were as wanted at once"},
		selection.Unsampled{Count: m.starts.undated, Why: "were not timed, as the object was still as wanted and no observedGeneration said otherwise"},
		selection.Unsampled{Count: m.starts.deleted, Why: "ended in deletion"},
		selection.Unsampled{Count: failed, Why: "failed"},
		selection.Unsampled{Count: unfinished, Why: "are unfinished"})
	if m.earlier > 0 {
		sheet.Notef("objects that existed already, and are timed only from a new generation: %d", m.earlier)
	}
}

// describe names the first few objects with one of the outcomes, and says where each stands.
func (m *latency) describe(outcomes ...status.Outcome) string {
	const named = 3
	var all []*tracked
	for _, t := range m.objects {
		if slices.Contains(outcomes, t.outcome) {
			all = append(all, t)
		}
	}
	slices.SortFunc(all, func(a, b *tracked) int {
		return cmp.Or(cmp.Compare(b.outcome, a.outcome), cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.name, b.name))
	})
	var lines []string
	for _, t := range all[:min(len(all), named)] {
		lines = append(lines, t.String())
	}
	if len(all) > named {
		lines = append(lines, fmt.Sprintf("and %d more", len(all)-named))
	}
	return strings.Join(lines, "; ")
}
