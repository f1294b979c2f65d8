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
	// and between two scrapes of which the second lacks counts that the first had.
	Unseen            time.Duration
	Restarts, Scrapes int
	// Processes is how many answered, not counting successors.
	Processes int

	increases map[string]Series
	// last has the latest page of each life of each replica. Behind a load balancer, one target is several.
	last []Page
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

// add takes one page. answered is when the page's target last answered before this round.
func (t *Totals) add(page Page, answered time.Time) {
	t.Scrapes++
	t.MemoryPeak = max(t.MemoryPeak, page.MemoryBytes)
	t.GivesCPU = t.GivesCPU || page.CPUSeconds > 0
	t.Memory.Set(page.At, page.MemoryBytes)

	before := t.baselineOf(page, answered)
	t.addIncreases(before, page)
	used := page.CPUSeconds - before.CPUSeconds
	window := page.At.Sub(before.At)
	t.CPUSeconds += used
	t.Watched += window
	if window >= minRateWindow {
		t.CPUPeak = max(t.CPUPeak, used/window.Seconds())
	}
}

// baselineOf stores a page as its process's latest, and returns the page that its counts are to be compared with.
func (t *Totals) baselineOf(page Page, answered time.Time) Page {
	var previous Page
	at := slices.IndexFunc(t.last, page.sameProcess)
	known := at >= 0
	if known {
		previous = t.last[at]
		t.last[at] = page
	} else {
		t.last = append(t.last, page)
	}
	started := time.UnixMilli(int64(page.Started * 1000))
	startedSinceLastAnswer := !answered.IsZero() && started.After(answered.Add(-time.Second))
	switch {
	case page.Fresh:
		return Page{At: page.At}
	case known && !restarted(previous, page):
		if shrank(previous, page, true) {
			t.Unseen += page.At.Sub(previous.At)
		}
		return previous
	case known || startedSinceLastAnswer:
		// The process has restarted, so all that it has counted is new.
		if !started.After(answered) || started.After(page.At) {
			started = page.At // its clock is of no use
		}
		t.Restarts++
		t.Unseen += started.Sub(answered)
		return Page{At: started}
	default:
		t.Processes++
		return page
	}
}

func (t *Totals) addIncreases(before, page Page) {
	if t.increases == nil {
		t.increases = map[string]Series{}
	}
	for key, s := range page.Series {
		if s.Kind == KindGauge {
			continue
		}
		earlier := before.Series[key].Buckets
		if s.Buckets.Count() < earlier.Count() {
			earlier = nil // the series began again
		}
		s.Buckets = t.increases[key].Buckets.Plus(s.Buckets.Plus(earlier, -1), 1)
		t.increases[key] = s
	}
}

// restarted reports whether two pages with the same start time are of different processes after all.
// A count that fell shows that only if the pages give no start time, because a process may also reset one series.
func restarted(before, after Page) bool {
	return after.CPUSeconds < before.CPUSeconds || after.Started == 0 && shrank(before, after, false)
}

func shrank(before, after Page, orVanished bool) bool {
	for key, s := range before.Series {
		if now, present := after.Series[key]; now.Buckets.Count() < s.Buckets.Count() && (present || orVanished) {
			return true
		}
	}
	return false
}

// Forget drops what is kept of targets that have ended.
func (t *Totals) Forget(targets []string) {
	t.last = slices.DeleteFunc(t.last, func(p Page) bool { return slices.Contains(targets, p.Target) })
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
