package fold

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/reports"
)

// Durations collects the times that things took, in bounded memory. The zero value is ready.
type Durations struct{ samples reports.Samples }

// Add records a time.
func (d *Durations) Add(took Span) {
	d.samples.AddRange(took.Seen.Seconds(), took.Least.Seconds(), took.Most.Seconds())
}

// AddAbandoned records something that was given up. The time that it waited is a lower bound on its sample.
func (d *Durations) AddAbandoned(waited Span) { d.samples.AddAbandoned(waited.Least.Seconds()) }

// Len is how many times were added.
func (d *Durations) Len() int { return d.samples.Len() }

// Clone returns an independent copy.
func (d *Durations) Clone() *Durations { return &Durations{*d.samples.Clone()} }

// Durations writes NAME.p50, .p90, .p99 and .max. running has the start of each thing that has not finished.
// Such a thing counts with its age as a lower bound. With no sample at all, Durations writes nothing.
func (s *Sheet) Durations(info framework.MetricInfo, d *Durations, running ...Moment) {
	var r reports.Result
	r.AddSamples(info.Like(), s.withRunning(d, running))
	s.Duration(r.Metrics...)
	s.Shapes(r.Distributions...)
}

// MeanDuration is [Sheet.Durations] for the mean, which it writes under the name that info has.
func (s *Sheet) MeanDuration(info framework.MetricInfo, d *Durations, running ...Moment) {
	mean, hasSamples := s.withRunning(d, running).Mean(info.Like())
	if !hasSamples {
		return
	}
	if s.coverage.HasGap() || s.coverage.Stale != nil {
		_, high := mean.Bounds()
		mean = mean.Between(0, high) // any number of quick things may have gone unseen
	}
	s.Duration(mean)
}

func (s *Sheet) withRunning(d *Durations, running []Moment) *reports.Samples {
	samples := &d.samples
	// On a stale view, what seems to be running may have ended long ago.
	if len(running) > 0 && s.coverage.Stale == nil {
		samples = samples.Clone()
		slices.SortFunc(running, func(a, b Moment) int { return a.At.Compare(b.At) })
		for _, since := range running {
			samples.AddUnfinished(s.Now().Sub(since.At).Seconds())
		}
	}
	return samples
}

// Slowest keeps the names of the few objects that took longest. The zero value is ready.
type Slowest struct{ entries []timedObject }

type timedObject struct {
	namespace, name string
	took            time.Duration
}

const slowestKept = 5

// Offer considers an object.
func (s *Slowest) Offer(namespace, name string, took Span) {
	// The entries are sorted from the slowest down. Among equal times, the earlier offer stays ahead.
	at := len(s.entries)
	for at > 0 && s.entries[at-1].took < took.Seen {
		at--
	}
	if at < slowestKept {
		s.entries = slices.Insert(s.entries[:min(len(s.entries), slowestKept-1)], at, timedObject{namespace, name, took.Seen})
	}
}

// Slowest adds a note that names them, if there are any.
func (s *Sheet) Slowest(slowest *Slowest) {
	var names []string
	for i, e := range slowest.entries {
		if i == 0 {
			s.draft.Slowest = append(s.draft.Slowest, s.watchedObject(e.namespace, e.name))
		}
		names = append(names, Name(e.namespace, e.name)+" ("+reports.Seconds.Format(e.took.Seconds())+")")
	}
	if len(names) > 0 {
		s.Notef("slowest: %s", strings.Join(names, ", "))
	}
}

// Name is "namespace/name", or the bare name of an object that has no namespace.
func Name(namespace, name string) string {
	if namespace == "" {
		return name
	}
	return namespace + "/" + name
}

// Stopwatch times objects, each under its key. The zero value is ready.
type Stopwatch[K comparable] struct {
	running   map[K]Moment
	durations Durations
	slowest   Slowest
	abandoned int
}

// Start begins to time an object, unless it is being timed already.
func (w *Stopwatch[K]) Start(key K, when Moment) {
	if w.running == nil {
		w.running = map[K]Moment{}
	}
	if !w.Running(key) {
		w.running[key] = when
	}
}

// Running reports whether an object is being timed.
func (w *Stopwatch[K]) Running(key K) bool { return !w.running[key].IsZero() }

// Stop takes an object's time, if it was being timed.
func (w *Stopwatch[K]) Stop(key K, namespace, name string, when Moment) {
	if since, ok := w.running[key]; ok {
		w.durations.Add(when.Since(since))
		w.slowest.Offer(namespace, name, when.Since(since))
		delete(w.running, key)
	}
}

// Abandon is for an object that will never finish. The time that it has waited is a lower bound on its sample.
func (w *Stopwatch[K]) Abandon(key K, when Moment) {
	if since, ok := w.running[key]; ok {
		w.durations.AddAbandoned(when.Since(since))
		w.abandoned++
		delete(w.running, key)
	}
}

// Drop forgets an object, and takes no sample.
func (w *Stopwatch[K]) Drop(key K) { delete(w.running, key) }

// Counts says how many objects gave a sample, are being timed, and were abandoned.
func (w *Stopwatch[K]) Counts() (finished, running, abandoned int) {
	return w.durations.Len(), len(w.running), w.abandoned
}

// Percentiles is [Sheet.Durations] for the objects that were and are being timed.
func (w *Stopwatch[K]) Percentiles(sheet *Sheet, info framework.MetricInfo) {
	sheet.Durations(info, &w.durations, slices.Collect(maps.Values(w.running))...)
}

// Write writes the percentiles, and names the slowest objects.
func (w *Stopwatch[K]) Write(sheet *Sheet, info framework.MetricInfo) {
	w.Percentiles(sheet, info)
	sheet.Slowest(&w.slowest)
}
