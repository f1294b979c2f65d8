package scrape

import (
	"maps"
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/reports"
)

// minRateWindow keeps the coarse CPU clock from making up peaks.
const minRateWindow = time.Second

// Totals adds up the differences between scrapes. Its first pages are its baseline.
type Totals struct {
	// CPUSeconds were used in Watched. CPUPeak is the highest rate between two scrapes.
	CPUSeconds, CPUPeak, MemoryPeak float64
	Memory                          reports.Timeline
	Watched                         time.Duration
	// GivesCPU tells an idle process from one that does not say.
	GivesCPU bool
	// Unseen is the time between each ended process's last scrape and its successor's start,
	// between two scrapes of which the second lacks a series or counts that the first had,
	// and for which a gauge that came back was away.
	Unseen            time.Duration
	Restarts, Scrapes int
	// Processes is how many answered, not counting successors.
	Processes int

	increases map[string]Series
	// last has each life of each replica. Behind a load balancer, one target is several.
	last []*life
}

// life is the latest page of one process.
type life struct {
	Page
	// dropped has the series that an earlier page had and this one lacks.
	dropped map[string]droppedSeries
}

type droppedSeries struct {
	Series
	// at is the time of the first page without the series.
	at time.Time
}

// Reset makes the latest pages the baseline.
func (t *Totals) Reset() { *t = Totals{Scrapes: 1, last: t.last} }

// Add takes the pages of one round.
func (t *Totals) Add(pages ...Page) {
	answered := map[string]time.Time{}
	for _, p := range t.last {
		if p.At.After(answered[p.Target]) {
			answered[p.Target] = p.At
		}
	}
	for _, page := range pages {
		t.add(page, answered[page.Target])
	}
}

// AddRound takes all the pages of a round, those from just before a fault first.
func (t *Totals) AddRound(round Round) {
	beforeFaults := slices.Concat(round.LastPages, slices.Concat(round.Interim...))
	slices.SortStableFunc(beforeFaults, func(a, b Page) int { return a.At.Compare(b.At) })
	t.Add(beforeFaults...)
	t.Add(round.Pages...)
	t.Forget(round.Ended)
}

// add takes one page. answered is when the page's target last answered before this round.
func (t *Totals) add(page Page, answered time.Time) {
	t.Scrapes++
	t.MemoryPeak = max(t.MemoryPeak, page.MemoryBytes)
	t.GivesCPU = t.GivesCPU || page.CPUSeconds > 0
	t.Memory.Set(page.At, page.MemoryBytes)

	process := t.lifeOf(page, answered)
	before := process.Page
	t.advance(process, page)
	used := page.CPUSeconds - before.CPUSeconds
	window := page.At.Sub(before.At)
	t.CPUSeconds += used
	t.Watched += window
	if window >= minRateWindow {
		t.CPUPeak = max(t.CPUPeak, used/window.Seconds())
	}
}

// lifeOf returns the process that a page is from, in the state that the page's counts are to be compared with.
func (t *Totals) lifeOf(page Page, answered time.Time) *life {
	at := slices.IndexFunc(t.last, func(l *life) bool { return page.sameProcess(l.Page) })
	known := at >= 0
	if known && !page.Fresh && page.CPUSeconds >= t.last[at].CPUSeconds {
		return t.last[at]
	}
	process := &life{dropped: map[string]droppedSeries{}}
	if known {
		t.last[at] = process
	} else {
		t.last = append(t.last, process)
	}
	started := time.UnixMilli(int64(page.Started * 1000))
	startedSinceLastAnswer := !answered.IsZero() && started.After(answered.Add(-time.Second))
	switch {
	case page.Fresh:
		process.At = page.At
	case known || startedSinceLastAnswer:
		// The process has restarted, so all that it has counted is new.
		if !started.After(answered) || started.After(page.At) {
			started = page.At // its clock is of no use
		}
		t.Restarts++
		t.Unseen += started.Sub(answered)
		process.At = started
	default:
		t.Processes++
		process.Page = page
	}
	return process
}

// advance adds what a process has counted up to its next page.
func (t *Totals) advance(process *life, page Page) {
	if t.increases == nil {
		t.increases = map[string]Series{}
	}
	grown := map[string]Series{}
	anyReset := false
	for key, s := range page.Series {
		earlier, present := process.Series[key]
		away, cameBack := process.dropped[key]
		if !present {
			earlier = away.Series
			delete(process.dropped, key)
		}
		if s.Kind == KindGauge {
			if cameBack {
				t.Unseen += page.At.Sub(away.at)
			}
			continue
		}
		increase, wasReset := s.Buckets.since(earlier.Buckets)
		anyReset = anyReset || wasReset
		s.Unsure = s.Buckets.Count() - increase.Count()
		s.Buckets = increase
		grown[key] = s
	}
	// A process may reset one series. But if it gives no start time, it may as well have restarted, and reset them all.
	mayHaveRestarted := anyReset && page.Started == 0
	if mayHaveRestarted {
		t.Restarts++
	}
	for key, s := range grown {
		if !mayHaveRestarted {
			s.Unsure = 0
		}
		t.increases[key] = s.Plus(t.increases[key])
	}
	anyDropped := process.noteDropped(page)
	if anyReset || anyDropped {
		t.Unseen += page.At.Sub(process.At)
	}
	process.Page = page
}

// noteDropped keeps the series that the next page lacks, and reports whether there are any.
func (l *life) noteDropped(next Page) bool {
	before := len(l.dropped)
	for key, s := range l.Series {
		if _, present := next.Series[key]; !present {
			l.dropped[key] = droppedSeries{s, next.At}
		}
	}
	return len(l.dropped) > before
}

// Forget drops what is kept of targets that have ended.
func (t *Totals) Forget(targets []string) {
	t.last = slices.DeleteFunc(t.last, func(p *life) bool { return slices.Contains(targets, p.Target) })
}

// Len is the number of series.
func (t *Totals) Len() int { return len(t.increases) }

// Increases returns what each series of a family has grown by, if at all, in the order of their labels.
func (t *Totals) Increases(family string) (all []Series) {
	for _, key := range slices.Sorted(maps.Keys(t.increases)) {
		if s := t.increases[key]; s.Family == family {
			all = append(all, s)
		}
	}
	return all
}
