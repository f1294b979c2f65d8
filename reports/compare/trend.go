package compare

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/internal/layout"
)

// shortestLevel is how many runs must agree before they count as a level, and not as outliers.
const shortestLevel = 3

// TrendOptions choose the metrics of a history. The zero value takes every gated metric.
type TrendOptions struct {
	// Metric and Measurement are patterns, as in a [Rule].
	Metric, Measurement string
	// Policy gives the tolerances that a shift must exceed.
	Policy Policy
}

// History is a set of metrics over many runs.
type History struct {
	Scenario string `json:"scenario"`
	// Runs are in the order in which they started.
	Runs   []HistoryRun `json:"runs"`
	Trends []Trend      `json:"trends"`
	Notes  []string     `json:"notes,omitempty"`
}

// HistoryRun is one run of a history.
type HistoryRun struct {
	ID      string          `json:"id"`
	Started time.Time       `json:"started"`
	Verdict reports.Verdict `json:"verdict"`
}

// Trend is one metric's history.
type Trend struct {
	Subject
	Unit   reports.Unit      `json:"unit"`
	Better reports.Direction `json:"better"`
	// Values has an entry for each run, which is nil where the run lacks the metric.
	Values []*float64 `json:"values"`
	Shifts []Shift    `json:"shifts,omitempty"`
}

// Shift is a lasting change of level.
type Shift struct {
	// Run is the index of the first run at the new level.
	Run int `json:"run"`
	// Before and After are the medians of the two levels.
	Before float64 `json:"before"`
	After  float64 `json:"after"`
	// Status is Regressed, Improved or, for a metric with no direction, Informational.
	Status Status `json:"status"`
}

// Trends follows metrics through runs, and finds where they shifted both significantly
// and beyond tolerance. Metrics that shifted come first.
func Trends(runs []*reports.Report, options TrendOptions) (*History, error) {
	policy, err := options.Policy.compile()
	if err != nil {
		return nil, err
	}
	chosen, err := newSelector(options.Metric, options.Measurement)
	if err != nil {
		return nil, err
	}
	whole := complete(runs)
	if len(whole) == 0 {
		return nil, errors.New("there are no finished runs")
	}
	slices.SortStableFunc(whole, func(a, b *reports.Report) int { return a.Run.Started.Compare(b.Run.Started) })
	h := newHistory(whole, len(runs)-len(whole))

	// A kind of request is new if the first level lacks it.
	all := metricsOf(whole, min(shortestLevel, len(whole)), policy)
	if err := policy.unused(); err != nil {
		return nil, err
	}
	followed := slices.DeleteFunc(slices.Clone(all), func(m *metric) bool {
		return !chosen.matches(m.Track) || !m.gated() && options.Metric == ""
	})
	if len(followed) == 0 {
		return nil, noSuchMetric(all)
	}
	for _, m := range followed {
		h.Trends = append(h.Trends, trendOf(m, len(whole), len(followed)))
	}
	slices.SortStableFunc(h.Trends, func(a, b Trend) int { return cmp.Compare(min(len(b.Shifts), 1), min(len(a.Shifts), 1)) })
	return h, nil
}

func newHistory(runs []*reports.Report, leftOut int) *History {
	h := &History{Scenario: runs[len(runs)-1].Run.Scenario}
	for _, r := range runs {
		h.Runs = append(h.Runs, HistoryRun{r.Run.ID, r.Run.Started, r.Verdict})
	}
	if leftOut > 0 {
		h.Notes = append(h.Notes, "Left out, as interrupted or unfinished: "+layout.Count(leftOut, "run")+".")
	}
	if len(runs) < 2*shortestLevel {
		h.Notes = append(h.Notes, fmt.Sprintf("Finding a shift takes at least %d runs.", 2*shortestLevel))
	}
	// A change of set-up is the first thing to suspect at a shift.
	var changes []string
	for _, t := range traits(runs) {
		for i := 1; i < len(runs); i++ {
			if was, is := t.of(runs[i-1].Run), t.of(runs[i].Run); was != is && was != "" && is != "" {
				changes = append(changes, fmt.Sprintf("At run %d the %s went from %s to %s.", i+1, t.name, was, is))
			}
		}
	}
	h.Notes = append(h.Notes, layout.First(changes, 10)...)
	return h
}

func noSuchMetric(followed []*metric) error {
	var names []string
	for _, t := range followed {
		names = append(names, t.Name)
	}
	if len(names) == 0 {
		return errors.New("the runs have no metrics")
	}
	slices.Sort(names)
	return fmt.Errorf("no metric matches: the runs have %s", strings.Join(layout.First(slices.Compact(names), 40), ", "))
}

func trendOf(m *metric, runs, metrics int) Trend {
	trend := Trend{Subject: Subject(m.Shown), Unit: m.Unit, Better: m.Better, Values: make([]*float64, runs)}
	for _, r := range m.Readings {
		trend.Values[r.Run] = &r.Value
	}
	losses := m.side(0, runs).seen
	edges := levels(m, withoutSpikes(losses), metrics*len(losses))
	for i := 1; i < len(edges)-1; i++ {
		before, after := losses[edges[i-1]:edges[i]].median(), losses[edges[i]:edges[i+1]].median()
		s := Shift{Run: m.Readings[edges[i]].Run, Before: m.loss(before), After: m.loss(after)}
		switch {
		case m.Better == reports.Neutral:
			s.Status = Informational
		case after > before:
			s.Status = Regressed
		default:
			s.Status = Improved
		}
		trend.Shifts = append(trend.Shifts, s)
	}
	return trend
}

// withoutSpikes levels runs that stand far from those around them and are too few to be a level, since they would hide a shift.
func withoutSpikes(values sample) sample {
	const (
		farInSteps = 6
		window     = 2*shortestLevel - 1
	)
	if len(values) < 2*shortestLevel {
		return values
	}
	steps := make(sample, len(values)-1)
	for i := range steps {
		steps[i] = math.Abs(values[i+1] - values[i])
	}
	far, calm := farInSteps*steps.median(), slices.Clone(values)
	for i, v := range values {
		from := min(max(i-window/2, 0), len(values)-window)
		if usual := values[from : from+window].median(); math.Abs(v-usual) > far {
			calm[i] = usual
		}
	}
	return calm
}

// chanceOfShift is how likely unchanged runs are to differ as two stretches do. It is above 1 for a step within the tolerance.
func (m *metric) chanceOfShift(before, after sample) float64 {
	if after.median() < before.median() {
		before, after = before.negated(), after.negated()
	}
	from := before.median()
	s := m.scaleFor(before)
	t, _ := clearestWorsening(before.mapped(s.of), after.mapped(s.of), before.mapped(s.of).mean(), m.leastNoise(s, from))
	runs := min(len(before), len(after))
	chance := tailOfT(max(t, 0), freedom(runs))
	switch {
	case m.leftSteadyCount(before, after):
		return min(chance, math.Pow(4, -float64(runs)))
	case beyond(after.median(), from+m.allowance(from)):
		return chance
	default:
		return 1 + chance
	}
}

// levels returns the indices at which levels start, and then len(values). It cuts the history into
// short stretches at the likeliest places, then joins neighbours until all that remain truly differ.
// Testing only at the end finds a regression that was later mended, which no single cut shows.
func levels(m *metric, values sample, tests int) []int {
	// falseShifts is the chance of a shift in each direction in a history that has none.
	const falseShifts = 0.025
	edges := append(append([]int{0}, cuts(values.mapped(m.scaleFor(values).of), 0)...), len(values))
	doubt := func(i int) float64 { return m.chanceOfShift(values[edges[i-1]:edges[i]], values[edges[i]:edges[i+1]]) }
	doubts := make([]float64, len(edges))
	for i := 1; i < len(edges)-1; i++ {
		doubts[i] = doubt(i)
	}
	for len(edges) > 2 {
		weakest := slices.Index(doubts, slices.Max(doubts))
		if doubts[weakest]*float64(tests) < falseShifts {
			break
		}
		edges, doubts = slices.Delete(edges, weakest, weakest+1), slices.Delete(doubts, weakest, weakest+1)
		for i := max(weakest-1, 1); i <= min(weakest, len(edges)-2); i++ {
			doubts[i] = doubt(i)
		}
	}
	return edges
}

// cuts splits values again and again where that explains most of their variance.
func cuts(values []float64, offset int) []int {
	n := len(values)
	total := 0.0
	for _, v := range values {
		total += v - values[0]
	}
	best, bestGain, sum := 0, 0.0, 0.0
	for i := 1; i <= n-shortestLevel; i++ {
		sum += values[i-1] - values[0]
		step := sum/float64(i) - (total-sum)/float64(n-i)
		if gain := step * step * float64(i*(n-i)); i >= shortestLevel && gain > bestGain {
			best, bestGain = i, gain
		}
	}
	if best == 0 {
		return nil
	}
	return slices.Concat(cuts(values[:best], offset), []int{offset + best}, cuts(values[best:], offset+best))
}
