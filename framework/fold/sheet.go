package fold

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/internal/gather"
	"github.com/plimsoll/plimsoll/framework/internal/judge"
	"github.com/plimsoll/plimsoll/framework/internal/source"
	"github.com/plimsoll/plimsoll/reports"
)

// Sheet takes a fold's figures and rules. The method that takes a figure says what kind it is, and from that the
// sheet knows what a gap or a stale view does to it, and how much has to be proved before a rule on it can pass.
// A figure with no evidence is left out: a rule on it is then inconclusive.
type Sheet struct {
	draft    *gather.Draft
	coverage source.Coverage
	labels   map[string]string
	// harmlessGap is the length up to which a gap can hide nothing that counts.
	harmlessGap time.Duration
	// optionalPart names a part whose verdicts are only noted.
	optionalPart string
	// caveat is the fold's own, for each figure.
	caveat              *reports.Caveat
	signed, ofHistogram bool
}

func newSheet(draft *gather.Draft) *Sheet { return &Sheet{draft: draft, coverage: draft.Coverage} }

// From returns the same sheet, for figures that rest on these sources alone. By default they rest on all.
func (s *Sheet) From(sources ...*Source) *Sheet {
	part := *s
	part.coverage = coverageOf(s.draft.Sources, sources)
	return &part
}

// With returns the same sheet, for figures and series that have one label more.
func (s *Sheet) With(key, value string) *Sheet {
	part := *s
	part.labels = merged(s.labels, map[string]string{key: value})
	return &part
}

// IgnoringGapsUpTo returns the same sheet, for figures that no gap of up to that length makes uncertain.
// If a violation counts only once it has lasted 10 s, for example, a gap of 10 s or less cannot hide one.
func (s *Sheet) IgnoringGapsUpTo(length time.Duration) *Sheet {
	part := *s
	part.harmlessGap = length
	return &part
}

// Signed returns the same sheet, for figures that can be below zero. Missing evidence leaves those no lower bound.
func (s *Sheet) Signed() *Sheet {
	part := *s
	part.signed = true
	return &part
}

// OfHistogram returns the same sheet, for percentiles of what a polled histogram has counted since the start.
// A limit on them needs a window, as two readings in a row have only stray samples between them.
func (s *Sheet) OfHistogram() *Sheet {
	part := *s
	part.ofHistogram = true
	return &part
}

// NotesOnly returns the same sheet, for an optional part of a measurement. The part's figures are kept.
// If it calls [Sheet.Decide] or [Sheet.Doubt] with anything but a pass, the result only gets the note "NAME is skipped: REASON".
func (s *Sheet) NotesOnly(name string) *Sheet {
	part := *s
	part.optionalPart = name
	return &part
}

// NeverMatched returns the same sheet, for the figures of a selection that never held an object. They can meet only
// a limit that asks for none, and a Count meets no limit at all.
// reason completes "expected RULE, but ...". The framework sees to a watch whose namespace,
// name or label selector never matched, so a fold needs this only if it filters the objects further.
func (s *Sheet) NeverMatched(reason string) *Sheet {
	part := *s
	part.caveat = &reports.Caveat{Meets: reports.MeetsNone, Reason: reason}
	return &part
}

// Coverage is what the sheet's sources have seen.
func (s *Sheet) Coverage() Coverage { return Coverage{s.coverage} }

// Now is the time of the read.
func (s *Sheet) Now() time.Time { return s.draft.Sources.Now() }

// Waited is how long a wait that was not met has lasted: its timeout, or less if the wait was cut short.
func (s *Sheet) Waited(timeout time.Duration) time.Duration {
	if s.draft.CutAfter > 0 {
		return min(timeout, s.draft.CutAfter.Round(100*time.Millisecond))
	}
	return timeout
}

// Given takes figures that no gap can touch, such as a param's value or a count of the run's own acts.
func (s *Sheet) Given(metrics ...reports.Metric) { s.add(judge.Given, metrics) }

// Current takes values of the present.
func (s *Sheet) Current(metrics ...reports.Metric) { s.add(judge.Current, metrics) }

// Min takes the least that values have been.
func (s *Sheet) Min(metrics ...reports.Metric) { s.add(judge.Min, metrics) }

// Max takes the most that values have been.
func (s *Sheet) Max(metrics ...reports.Metric) { s.add(judge.Max, metrics) }

// Count takes counts of changes, and other totals that only grow.
// A limit on a count with labels applies to the sum of those that it matches.
func (s *Sheet) Count(metrics ...reports.Metric) { s.add(judge.Max, addingUp(metrics)) }

// Total is Count for the increases of cumulative counters, which a gap between two readings cannot touch.
func (s *Sheet) Total(metrics ...reports.Metric) { s.add(judge.Total, addingUp(metrics)) }

func addingUp(metrics []reports.Metric) []reports.Metric {
	metrics = slices.Clone(metrics)
	for i := range metrics {
		metrics[i].Adds = true
	}
	return metrics
}

// Mean takes figures of the history that unseen states could move either way.
func (s *Sheet) Mean(metrics ...reports.Metric) { s.add(judge.Mean, metrics) }

// Duration takes the times that things took. One that came and went in a gap may have taken as long as the gap.
func (s *Sheet) Duration(metrics ...reports.Metric) { s.add(judge.Duration, metrics) }

func (s *Sheet) add(kind judge.Kind, metrics []reports.Metric) {
	for _, m := range metrics {
		m.Labels = merged(s.labels, m.Labels)
		if kind != judge.Given {
			m.Caveat = s.caveatFor(m).And(m.Caveat)
		}
		m.Adds = m.Adds && len(m.Labels) > 0
		s.draft.AddFigure(judge.Figure{Metric: m, Kind: kind, Signed: s.signed, OfHistogram: s.ofHistogram}, s.coverage, s.harmlessGap)
	}
}

// caveatFor returns what the sheet's selection keeps a figure from proving, or nil.
func (s *Sheet) caveatFor(m reports.Metric) *reports.Caveat {
	caveat := s.coverage.Caveat().And(s.caveat)
	// "count == 0" asks that there be no such object. "updates == 0" takes it that there is one.
	countsChanges := m.Adds
	if caveat != nil && countsChanges {
		return &reports.Caveat{Meets: reports.MeetsNothing, Reason: caveat.Reason}
	}
	return caveat
}

func merged(a, b map[string]string) map[string]string {
	if len(a) == 0 {
		return b
	}
	all := maps.Clone(a)
	maps.Copy(all, b)
	return all
}

// Has reports whether a figure of that name, with the sheet's labels, has been written.
func (s *Sheet) Has(name string) bool {
	return slices.ContainsFunc(s.draft.Figures, func(f judge.Figure) bool {
		return f.Metric.Name == name && maps.Equal(f.Metric.Labels, merged(f.Metric.Labels, s.labels))
	})
}

// Series adds a value over time, up to now.
func (s *Sheet) Series(info framework.MetricInfo, timeline *reports.Timeline) {
	like := info.Like()
	like.Labels = s.labels
	s.draft.Attachments.AddTimeline(like, timeline, s.Now())
}

// Shapes adds distributions, for charts.
func (s *Sheet) Shapes(shapes ...reports.Distribution) {
	for _, shape := range shapes {
		shape.Labels = merged(s.labels, shape.Labels)
		s.draft.Attachments.Distributions = append(s.draft.Attachments.Distributions, shape)
	}
}

// Violations names objects that broke a rule. They decide nothing.
func (s *Sheet) Violations(violations ...reports.Violation) {
	s.draft.Attachments.Violations = append(s.draft.Attachments.Violations, violations...)
	for _, v := range violations {
		if strings.Contains(v.Object, " ") {
			continue // a description, such as of a group, and no object's name
		}
		namespace, name := path.Split(v.Object)
		s.draft.Culprits = append(s.draft.Culprits, s.watchedObject(strings.TrimSuffix(namespace, "/"), name))
	}
}

// watchedObject names an object of the kind that the fold is about.
func (s *Sheet) watchedObject(namespace, name string) reports.Object {
	return reports.Object{Kind: s.coverage.Kind(), Namespace: namespace, Name: name}
}

// Notef adds a note, which decides nothing.
func (s *Sheet) Notef(format string, args ...any) {
	s.draft.Attachments.Notes = append(s.draft.Attachments.Notes, fmt.Sprintf(format, args...))
}

// Summary names the result's PerfData file.
func (s *Sheet) Summary(name, version string) {
	s.draft.Attachments.SummaryName, s.draft.Attachments.SummaryVersion = name, version
}

// Unsampledf adds a note on what gave no sample. Summaries show it.
func (s *Sheet) Unsampledf(format string, args ...any) {
	s.draft.Attachments.NoteUnsampled(fmt.Sprintf(format, args...))
}
