// Package tracks lines up the metrics of several runs, although run ids, namespace prefixes and pod names differ.
package tracks

import (
	"cmp"
	"math"
	"slices"

	"github.com/plimsoll/plimsoll/reports"
)

// Key names a metric of one gather of one measurement.
type Key struct {
	Method, Identifier string
	// Cluster is empty when the run has only one.
	Cluster string
	// Gather counts from 1 for an earlier gather, and is 0 for the last.
	Gather int
	Metric string
}

// Track is one metric through a list of runs.
type Track struct {
	// Key and GeneralLabels have a * for each generated part of a name. Shown and
	// Labels keep the spelling of the runs, as long as they all agree on it.
	Key, Shown            Key
	GeneralLabels, Labels map[string]string

	Name   string
	Unit   reports.Unit
	Better reports.Direction
	Exact  bool
	// Split is that of the metric, if it is the total of a labelled count.
	Split map[string][]string
	// MixedUnits is set when the runs disagree on the unit.
	MixedUnits bool
	// Readings has one entry for each run that has the metric.
	Readings []Reading
}

// Reading is a metric's value in one run, and the ends of the range in which it truly lies.
type Reading struct {
	Run              int
	Value, Low, High float64
}

// correctnessCounts compare exactly even in a report that does not mark them.
var correctnessCounts = []string{"missing", "extra", "mismatched", "unfinished", "violations"}

// Match returns the metrics of all runs, in the order in which they first appear.
// The last gather of a measurement matches the last, and earlier ones match by their number.
func Match(runs []*reports.Report) []*Track {
	var tracks []*Track
	byKey := map[Key]*Track{}
	identifiers := lastIdentifiers(runs)
	for run, r := range runs {
		names := newNamer(r.Run)
		keys := gathers(r, names, identifiers)
		for i, result := range r.Measurements {
			for _, m := range result.Metrics {
				if math.IsNaN(m.Value) || math.IsInf(m.Value, 0) {
					continue
				}
				general := m
				general.Labels = names.labels(m.Labels)
				key, shown := keys[i], keys[i]
				key.Metric = general.ID()
				shown.Metric = m.ID()
				shown.Identifier = cmp.Or(result.Identifier, key.Identifier)
				t := byKey[key]
				if t == nil {
					t = &Track{Key: key, Shown: shown, GeneralLabels: general.Labels, Labels: m.Labels, Name: m.Name, Unit: m.Unit}
					byKey[key] = t
					tracks = append(tracks, t)
				}
				if t.Shown != shown {
					t.Shown, t.Labels = key, general.Labels
				}
				t.add(run, m)
			}
		}
	}
	return tracks
}

// lastIdentifiers names, for each summary, the measurement that a result with no identifier stands for.
// Some of ClusterLoader2's files give none, and hold the last gather that had their name.
func lastIdentifiers(runs []*reports.Report) map[[2]string]string {
	identifiers := map[[2]string]string{}
	for _, r := range runs {
		for _, result := range r.Measurements {
			if result.Identifier != "" {
				identifiers[summaryOf(result)] = result.Identifier
			}
		}
	}
	return identifiers
}

func summaryOf(result reports.Result) [2]string {
	return [2]string{result.Method, cmp.Or(result.SummaryName, result.Method)}
}

// gathers returns the key, without a metric, of each of a run's results.
func gathers(r *reports.Report, names namer, identifiers map[[2]string]string) []Key {
	keys := make([]Key, len(r.Measurements))
	count, last := map[Key]int{}, map[Key]int{}
	for i, result := range r.Measurements {
		identifier := cmp.Or(result.Identifier, identifiers[summaryOf(result)], result.SummaryName)
		key := Key{Method: result.Method, Identifier: names.general(identifier)}
		if len(r.Run.Clusters) > 1 {
			key.Cluster = result.Cluster
		}
		count[key]++
		last[key] = i
		key.Gather = count[key]
		keys[i] = key
	}
	for _, i := range last {
		keys[i].Gather = 0
	}
	return keys
}

func (t *Track) add(run int, m reports.Metric) {
	// A metric that gates in any run gates, so that new runs cannot slip past by calling it neutral.
	if m.Better == reports.Lower || m.Better == reports.Higher {
		t.Better = m.Better
	} else if t.Better == "" {
		t.Better = reports.Neutral
	}
	t.Exact = t.Exact || m.Exact || m.Unit == reports.Count && slices.Contains(correctnessCounts, m.Name)
	if m.Split != nil {
		t.Split = m.Split
	}
	t.MixedUnits = t.MixedUnits || m.Unit != t.Unit
	low, high := m.Bounds()
	next := Reading{run, m.Value, min(low, m.Value), max(high, m.Value)}
	n := len(t.Readings)
	if n == 0 || t.Readings[n-1].Run != run {
		t.Readings = append(t.Readings, next)
		return
	}
	// Objects that differ only in their generated names count as the worst of them.
	was := t.Readings[n-1]
	t.Readings[n-1] = Reading{run, t.worseOf(was.Value, next.Value), t.worseOf(was.Low, next.Low), t.worseOf(was.High, next.High)}
}

func (t *Track) worseOf(a, b float64) float64 {
	if t.Better == reports.Higher {
		return min(a, b)
	}
	return max(a, b)
}
