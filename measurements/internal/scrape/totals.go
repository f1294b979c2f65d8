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

func (t *Totals) add(page Page, answered time.Time) {
	t.Scrapes++
	t.MemoryPeak, t.GivesCPU = max(t.MemoryPeak, page.MemoryBytes), t.GivesCPU || page.CPUSeconds > 0
	t.Memory.Set(page.At, page.MemoryBytes)

	at := slices.IndexFunc(t.last, page.sameProcess)
	known := at >= 0
	if !known {
		at, t.last = len(t.last), append(t.last, page)
	}
	before, started := t.last[at], time.UnixMilli(int64(page.Started*1000))
	switch t.last[at] = page; {
	case page.Fresh:
		before = Page{At: page.At}
	case known && !restarted(before, page):
		if shrank(before, page, true) {
			t.Unseen += page.At.Sub(before.At)
		}
	case known || !answered.IsZero() && started.After(answered.Add(-time.Second)):
		// It began after the last scrape, so all that it has counted is new.
		if !started.After(answered) || started.After(page.At) {
			started = page.At // its clock is of no use
		}
		t.Restarts++
		t.Unseen += started.Sub(answered)
		before = Page{At: started}
	default:
		t.Processes++
		before = page
	}

	if t.increases == nil {
		t.increases = map[string]Series{}
	}
	for key, s := range page.Series {
		earlier := before.Series[key].Buckets
		if s.Buckets.Count() < earlier.Count() {
			earlier = nil
		}
		if s.Kind != KindGauge {
			s.Buckets = t.increases[key].Buckets.Plus(s.Buckets.Plus(earlier, -1), 1)
			t.increases[key] = s
		}
	}
	used, window := page.CPUSeconds-before.CPUSeconds, page.At.Sub(before.At)
	t.CPUSeconds, t.Watched = t.CPUSeconds+used, t.Watched+window
	if window >= minRateWindow {
		t.CPUPeak = max(t.CPUPeak, used/window.Seconds())
	}
}

// restarted trusts a start time that has not changed: one series may be deleted and begun again.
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
