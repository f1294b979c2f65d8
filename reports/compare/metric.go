package compare

import (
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
	// isNewLabel marks a labelled count of which no base run has seen any.
	isNewLabel bool
	// isConfirmed marks the figure of a search, which has repeated its trials already.
	isConfirmed bool
}

// metricsOf lines up the metrics of the runs, of which the first baseRuns are the base, and applies the policy to them.
func metricsOf(runs []*reports.Report, baseRuns int, policy *compiledPolicy) []*metric {
	matched := tracks.Match(runs)
	counted := runsByCounter(matched)
	areSearches := !slices.ContainsFunc(runs, func(r *reports.Report) bool { return r.Search == nil })
	metrics := make([]*metric, len(matched))
	for i, t := range matched {
		m := &metric{Track: t, hasNoDirection: t.Better == reports.Neutral, isKind: isKind(t), isConfirmed: areSearches}
		m.addZeros(counted[counterOf(t)], baseRuns)
		m.isNewKind = m.isKind && m.isMostlyZero(baseRuns)
		if m.isNewKind && m.hasNoDirection {
			m.Better = reports.Lower
		}
		policy.apply(m)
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

// runsByCounter says which runs have each counter, under any labels.
func runsByCounter(matched []*tracks.Track) map[tracks.Key]map[int]bool {
	counted := map[tracks.Key]map[int]bool{}
	for _, t := range matched {
		key := counterOf(t)
		if counted[key] == nil {
			counted[key] = map[int]bool{}
		}
		for _, r := range t.Readings {
			counted[key][r.Run] = true
		}
	}
	return counted
}

// addZeros gives a labelled count its value in the runs that had the counter, and saw nothing with these labels.
// A correctness count gets none in a new run, where its absence may mean that nothing was checked.
func (m *metric) addZeros(counted map[int]bool, baseRuns int) {
	countsFaults := m.Exact && m.Better == reports.Lower && len(m.Labels) > 0
	if !m.isKind && !countsFaults {
		return
	}
	m.isNewLabel = m.Readings[0].Run >= baseRuns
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

// isLowWaterMark reports whether a count is the least since the start, which depends on what had begun by then.
func (m *metric) isLowWaterMark() bool { return strings.HasSuffix(m.Name, ".min") }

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

// scale puts losses on a logarithmic scale, since noise mostly grows with a figure. Near zero the scale is linear.
type scale struct{ linearUpTo float64 }

// scaleFor depends on the base runs alone, so that a new run cannot change how the others count.
func (m *metric) scaleFor(base sample) scale {
	size := math.Abs(base.median())
	switch {
	case m.floor > 0:
		return scale{m.floor}
	case m.Unit == reports.Count || size == 0:
		return scale{1}
	default:
		return scale{size / 100}
	}
}

func (s scale) of(loss float64) float64 {
	return math.Copysign(math.Log(math.Abs(loss)+s.linearUpTo)-math.Log(s.linearUpTo), loss)
}

func (s scale) loss(scaled float64) float64 {
	return math.Copysign(math.Expm1(math.Abs(scaled))*s.linearUpTo, scaled)
}

// center is the mean on this scale, as a loss.
func (s scale) center(losses sample) float64 {
	if losses.isConstant() {
		return losses[0]
	}
	return min(max(s.loss(losses.mapped(s.of).mean()), slices.Min(losses)), slices.Max(losses))
}

// capStalls brings the worst tenth of the losses down to at most a quarter above the next worst.
// Even a quiet machine stalls a run now and then, and one such run would widen every interval for hundreds of runs.
// No loss falls when another grows. A loss with no end stays so.
func (s scale) capStalls(losses sample) sample {
	const share, margin = 10, 1.25
	stalls := len(losses) / share
	if stalls == 0 {
		return losses
	}
	worstUsual := slices.Sorted(slices.Values(losses))[len(losses)-stalls-1]
	ceiling := s.loss(s.of(worstUsual) + math.Log(margin))
	return losses.mapped(func(loss float64) float64 {
		if math.IsInf(loss, 1) {
			return loss
		}
		return min(loss, ceiling)
	})
}

// leastNoise is how much runs are taken to vary even if a few agree: by 1%, and a count by half of one.
func (m *metric) leastNoise(s scale, center float64) float64 {
	const share = 0.01
	if m.Unit != reports.Count || m.Exact {
		return share
	}
	return max(share, 0.5/(math.Abs(center)+s.linearUpTo))
}

// side is a metric's losses on one side: those seen, and the best and the worst that they may truly be.
type side struct {
	seen, best, worst sample
	// measured is seen before [pair.withStallsCapped].
	measured sample
	// runs also counts the runs that lack the metric.
	runs int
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
	}
	s.measured = s.seen
	return s
}

// shareOpen is the share of the values that have no worst end.
func (s side) shareOpen() float64 {
	open := 0
	for _, v := range s.worst {
		if math.IsInf(v, 1) {
			open++
		}
	}
	return float64(open) / float64(len(s.worst))
}
