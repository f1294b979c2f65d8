package compare

import (
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/internal/tracks"
)

// metric is a track with all that decides how it is judged.
type metric struct {
	*tracks.Track
	limits
	// hasNoDirection says that the runs call the metric neutral, although a rule or its being a new kind may gate it.
	hasNoDirection bool
	// isKind marks a count of one kind of request or error. isNewKind marks one that most base runs did not make.
	isKind, isNewKind bool
	// isNewLabel marks a metric that no base run has with these labels, and isNewName one that none has with any.
	isNewLabel, isNewName bool
	// isConfirmed marks the figure of a search, which has repeated its trials already.
	isConfirmed bool
}

// metricsOf lines up the metrics of the runs, of which the first baseRuns are the base, and applies the policy to them.
func metricsOf(runs []*reports.Report, baseRuns int, policy *compiledPolicy) []*metric {
	matched := tracks.Match(runs)
	counted, gathered := runsBy(counterOf, matched), runsBy(gatherOf, matched)
	areSearches := !slices.ContainsFunc(runs, func(r *reports.Report) bool { return r.Search == nil })
	metrics := make([]*metric, len(matched))
	for i, t := range matched {
		m := &metric{Track: t, hasNoDirection: t.Better == reports.Neutral, isKind: isKind(t), isConfirmed: areSearches}
		counter := counted[counterOf(t)]
		m.isNewLabel = m.Readings[0].Run >= baseRuns
		if m.isKind {
			m.addZeros(counter, baseRuns)
		}
		m.isNewKind = m.isKind && m.isMostlyZero(baseRuns)
		if m.isNewKind && m.hasNoDirection {
			m.Better = reports.Lower
		}
		policy.apply(m)
		switch {
		case m.Better != reports.Lower:
		case m.isScrapedCounter() && m.isNewLabel:
			// A program shows no counter until it has counted something.
			m.addZeros(gathered[gatherOf(t)], baseRuns)
		case m.Unit == reports.Count && len(m.Labels) > 0 && (m.Exact || m.isNewLabel):
			m.addZeros(counter, baseRuns)
		}
		m.isNewName = !slices.ContainsFunc(slices.Collect(maps.Keys(counter)), func(run int) bool { return run < baseRuns })
		metrics[i] = m
	}
	return metrics
}

func isKind(t *tracks.Track) bool {
	return t.Unit == reports.Count && t.Better != reports.Higher && (t.Labels["verb"] != "" || t.Labels["code"] != "")
}

// counterOf names what a metric shares with its other labels, and with their total.
func counterOf(t *tracks.Track) tracks.Key {
	key := t.Key
	key.Metric = strings.TrimSuffix(t.Name, ".total")
	return key
}

// gatherOf names what a metric shares with the other metrics of its result.
func gatherOf(t *tracks.Track) tracks.Key {
	key := t.Key
	key.Metric = ""
	return key
}

// runsBy says, for each key, which runs have some metric with that key.
func runsBy(keyOf func(*tracks.Track) tracks.Key, matched []*tracks.Track) map[tracks.Key]map[int]bool {
	runs := map[tracks.Key]map[int]bool{}
	for _, t := range matched {
		key := keyOf(t)
		if runs[key] == nil {
			runs[key] = map[int]bool{}
		}
		for _, r := range t.Readings {
			runs[key][r.Run] = true
		}
	}
	return runs
}

// addZeros gives a count its value in the runs that would have counted it, and saw none.
// A correctness count gets none in a new run, where its absence may mean that nothing was checked.
func (m *metric) addZeros(counted map[int]bool, baseRuns int) {
	read := map[int]bool{}
	for _, r := range m.Readings {
		read[r.Run] = true
	}
	for run := range counted {
		if !read[run] && (!m.Exact || run < baseRuns) {
			m.Readings = append(m.Readings, tracks.Reading{Run: run})
		}
	}
	slices.SortFunc(m.Readings, func(a, b tracks.Reading) int { return a.Run - b.Run })
}

func (m *metric) isMostlyZero(baseRuns int) bool {
	zeros := 0
	for _, r := range m.Readings {
		if r.Run < baseRuns && r.Value == 0 {
			zeros++
		}
	}
	return zeros > 0 && 2*zeros >= baseRuns
}

func (m *metric) gated() bool { return m.Better != reports.Neutral && !m.ignore }

// isTail reports whether the metric is the far end of a distribution, which one stall of the machine can set.
func (m *metric) isTail() bool {
	isExtreme := strings.HasSuffix(m.Name, ".p99") || strings.HasSuffix(m.Name, ".max")
	return isExtreme && m.Unit != reports.Bytes && m.Unit != reports.Count
}

func (m *metric) isScrapedCounter() bool {
	return strings.HasSuffix(m.Name, ".increase") || strings.HasSuffix(m.Name, ".rate")
}

// isLowWaterMark reports whether a count is the least since the start, which depends on what had begun by then.
func (m *metric) isLowWaterMark() bool { return strings.HasSuffix(m.Name, ".min") }

// dependsOnItsStart reports whether chance can put a count anywhere above zero. While workloads are being made,
// ready.min begins at the first moment when all so far are ready, which may be after the first of them or the last.
func (m *metric) dependsOnItsStart() bool {
	return m.isLowWaterMark() && m.Better == reports.Higher && !m.Exact
}

func (m *metric) isAvailability() bool {
	return m.Name == "availability" && m.Unit == reports.Ratio && m.Better == reports.Higher
}

// loss turns a value into one of which less is better. It is its own inverse.
func (m *metric) loss(value float64) float64 {
	switch {
	case m.isAvailability():
		return 1 - value
	case m.Better == reports.Higher:
		return 0 - value // never the negative zero
	default:
		return value
	}
}

// side is a metric's losses on one side: those seen, and the best and the worst that they may truly be.
type side struct {
	seen, best, worst sample
	// measured is seen before [pair.withStallsCapped].
	measured sample
	// runs also counts the runs that lack the metric. open counts those in which it has no worst end.
	runs, open int
}

func (m *metric) side(from, to int) side {
	s := side{runs: to - from}
	for _, r := range m.Readings {
		if r.Run < from || r.Run >= to {
			continue
		}
		low, high := m.loss(r.Low), m.loss(r.High)
		s.seen = append(s.seen, m.loss(r.Value))
		s.best = append(s.best, min(low, high))
		s.worst = append(s.worst, max(low, high))
		if math.IsInf(max(low, high), 1) {
			s.open++
		}
	}
	s.measured = s.seen
	return s
}

// shareOpen is the share of the values that have no worst end.
func (s side) shareOpen() float64 { return float64(s.open) / float64(len(s.worst)) }

// isBounded reports whether every value has a worst end. The cap on stalls gives one to a few that had none.
func (s side) isBounded() bool { return !math.IsInf(slices.Max(s.worst), 1) }
