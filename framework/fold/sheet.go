package fold

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/reports"
)

// Sheet takes a fold's figures and rules. The method that takes a figure says what kind it is, and from that the
// sheet knows what a gap or a stale view does to it, and how much has to be proved before a rule on it can pass.
// A figure with no evidence is left out: a rule on it is then inconclusive.
type Sheet struct {
	*page
	sources  *Sources
	coverage Coverage
	labels   map[string]string
	// ignored is the length up to which a gap can hide nothing that counts.
	ignored time.Duration
	// aside names a part whose verdicts are only noted.
	aside string
	// cutAfter is how long the wait had lasted when it was cut short, if it was.
	cutAfter time.Duration
}

// From returns the same sheet, for figures that rest on these sources alone. By default they rest on all.
func (s *Sheet) From(sources ...*Source) *Sheet {
	part := *s
	part.coverage = s.sources.Coverage(sources...)
	return &part
}

// With returns the same sheet, for figures and series that have one label more.
func (s *Sheet) With(key, value string) *Sheet {
	part := *s
	part.labels = merged(s.labels, map[string]string{key: value})
	return &part
}

// Beyond returns the same sheet, for figures of things that count only once they have outlasted a grace.
func (s *Sheet) Beyond(grace time.Duration) *Sheet {
	part := *s
	part.ignored = grace
	return &part
}

// Aside returns the same sheet, for a part that is a bonus: what it would [Sheet.Decide] is at most a note.
func (s *Sheet) Aside(name string) *Sheet {
	part := *s
	part.aside = name
	return &part
}

// Coverage is what the sheet's sources can vouch for.
func (s *Sheet) Coverage() Coverage { return s.coverage }

// Now is the time of the read.
func (s *Sheet) Now() time.Time { return s.sources.Now() }

// Waited is how long a wait with that timeout has lasted in vain: less, if it was cut short.
func (s *Sheet) Waited(timeout time.Duration) time.Duration {
	if s.cutAfter > 0 {
		return min(timeout, s.cutAfter.Round(100*time.Millisecond))
	}
	return timeout
}

// Given takes figures that no gap can touch, such as a param's value or a count of the run's own acts.
func (s *Sheet) Given(metrics ...reports.Metric) { s.add(given, metrics) }

// Current takes values of the present.
func (s *Sheet) Current(metrics ...reports.Metric) { s.add(current, metrics) }

// Min takes the least that values have been.
func (s *Sheet) Min(metrics ...reports.Metric) { s.add(least, metrics) }

// Max takes the most that values have been.
func (s *Sheet) Max(metrics ...reports.Metric) { s.add(most, metrics) }

// Count takes counts of changes, and other totals that only grow.
func (s *Sheet) Count(metrics ...reports.Metric) { s.add(most, metrics) }

// Mean takes figures of the history that unseen states could move either way.
func (s *Sheet) Mean(metrics ...reports.Metric) { s.add(mean, metrics) }

// Duration takes the times that things took. One that came and went in a gap may have taken as long as the gap.
func (s *Sheet) Duration(metrics ...reports.Metric) { s.add(duration, metrics) }

func (s *Sheet) add(k kind, metrics []reports.Metric) {
	longest, lost := s.coverage.longestGap()
	for _, m := range metrics {
		m.Labels = merged(s.labels, m.Labels)
		s.figures = append(s.figures, figure{
			metric: m, kind: k, sources: s.coverage.sources,
			stale: s.coverage.stale != nil, lost: lost && (s.ignored == 0 || longest > s.ignored), longestGap: longest,
		})
	}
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
	return slices.ContainsFunc(s.figures, func(f figure) bool {
		return f.metric.Name == name && maps.Equal(f.metric.Labels, merged(f.metric.Labels, s.labels))
	})
}

// Series adds a value over time, up to now.
func (s *Sheet) Series(info framework.MetricInfo, timeline *reports.Timeline) {
	like := info.Like()
	like.Labels = s.labels
	s.rest.AddTimeline(like, timeline, s.Now())
}

// Shapes adds distributions, for charts.
func (s *Sheet) Shapes(shapes ...reports.Distribution) {
	for _, shape := range shapes {
		shape.Labels = merged(s.labels, shape.Labels)
		s.rest.Distributions = append(s.rest.Distributions, shape)
	}
}

// Violations names objects that broke a rule. They decide nothing.
func (s *Sheet) Violations(violations ...reports.Violation) {
	s.rest.Violations = append(s.rest.Violations, violations...)
	for _, v := range violations {
		if namespace, name := path.Split(v.Object); !strings.Contains(v.Object, " ") {
			s.culprits = append(s.culprits, s.objectNamed(strings.TrimSuffix(namespace, "/"), name))
		}
	}
}

// Notef adds a note, which decides nothing.
func (s *Sheet) Notef(format string, args ...any) {
	s.rest.Notes = append(s.rest.Notes, fmt.Sprintf(format, args...))
}

// Summary names the result's PerfData file.
func (s *Sheet) Summary(name, version string) {
	s.rest.SummaryName, s.rest.SummaryVersion = name, version
}

// Unsampledf adds a note on what gave no sample. Summaries show it.
func (s *Sheet) Unsampledf(format string, args ...any) {
	s.rest.NoteUnsampled(fmt.Sprintf(format, args...))
}
