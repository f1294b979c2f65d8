package machine

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/internal/times"
	"github.com/plimsoll/plimsoll/reports"
)

const (
	// fullShare is how busy the cores have to be between two readings to count as full.
	fullShare = 0.9
	// throttledShare is the share of a quota's periods that have to run out of CPU for the quota to count as full.
	throttledShare = 0.5
	// leastFullTime keeps the short bursts that every run has from passing for the cause of a short delay.
	leastFullTime = 2 * time.Second
	// A program is named if it is among the busiest, and has at least the least share.
	programsNamed, leastShare = 6, 0.02
)

// capacity is the CPU that this process may use.
type capacity struct {
	cores int
	// quota is in cores. It is 0 unless it is less than cores.
	quota float64
}

// reading is the kernel's counters at one time, in seconds.
type reading struct {
	at time.Time
	// busy and idle are sums over the cores that this process may use.
	busy, idle float64
	// throttled is the length of the quota's periods in which the quota ran out.
	throttled float64
}

// scan is a reading, with the CPU time of each process.
type scan struct {
	reading
	processes map[processID]processTime
}

// processID tells a process from a later one that has its pid.
type processID struct {
	pid     int
	started uint64
}

type processTime struct {
	name    string
	seconds float64
	// competes is false for a process that runs on other cores, or outside the quota.
	competes bool
}

type span struct{ from, to time.Time }

func (s span) length() time.Duration { return s.to.Sub(s.from) }

func (s span) overlap(other span) time.Duration {
	return max(times.Min(s.to, other.to).Sub(times.Max(s.from, other.from)), 0)
}

// usage is the CPU seconds that were used between two scans.
type usage struct {
	span
	byProgram map[string]float64
	// total includes processes that ended in between, and the kernel's own work.
	total float64
}

// timeline keeps the times at which the cores were full.
type timeline struct {
	capacity
	latest   reading
	lastScan scan
	full     []span
	usages   []usage
}

func (t *timeline) addReading(next reading) {
	previous, wasFull := t.latest, t.isFull()
	t.latest = next
	if previous.at.IsZero() {
		return
	}
	busy, idle := next.busy-previous.busy, next.idle-previous.idle
	coresFull := busy > fullShare*(busy+idle)
	quotaFull := next.throttled-previous.throttled >= throttledShare*next.at.Sub(previous.at).Seconds()
	switch {
	case !coresFull && !quotaFull:
	case wasFull:
		t.full[len(t.full)-1].to = next.at
	default:
		t.full = append(t.full, span{previous.at, next.at})
	}
}

// isFull reports whether the cores were full up to the latest reading.
func (t *timeline) isFull() bool {
	return len(t.full) > 0 && t.full[len(t.full)-1].to.Equal(t.latest.at)
}

func (t *timeline) fullTime(within span) (full time.Duration) {
	for _, spell := range slices.Backward(t.full) {
		if spell.to.Before(within.from) {
			break
		}
		full += spell.overlap(within)
	}
	return full
}

// addScan keeps what the programs used since the last scan, if the cores were full for most of that time.
func (t *timeline) addScan(next scan) {
	previous := t.lastScan
	t.lastScan = next
	between := span{previous.at, next.at}
	if previous.at.IsZero() || t.fullTime(between) < between.length()/2 {
		return
	}
	used := usage{span: between, byProgram: map[string]float64{}}
	for id, process := range next.processes {
		seconds := process.seconds - previous.processes[id].seconds
		if process.competes && seconds > 0 {
			used.byProgram[process.name] += seconds
			used.total += seconds
		}
	}
	if t.quota == 0 {
		used.total = max(used.total, next.busy-previous.busy)
	}
	t.usages = append(t.usages, used)
}

// saturation is nil unless the cores were full for half of the window, or for as long as the duration that was found.
func (t *timeline) saturation(window span, found time.Duration) *reports.Saturation {
	full := t.fullTime(window)
	mostlyFull := full > 0 && full >= window.length()/2
	longEnough := found > 0 && full >= max(found, leastFullTime)
	if !mostlyFull && !longEnough {
		return nil
	}
	return &reports.Saturation{
		Cores:         cmp.Or(t.quota, float64(t.cores)),
		Quota:         t.quota > 0,
		FullSeconds:   full.Seconds(),
		WindowSeconds: window.length().Seconds(),
		Programs:      t.shares(window),
	}
}

// shares returns the busiest programs of the window, and then the rest as "others".
func (t *timeline) shares(window span) []reports.ProgramShare {
	seconds := map[string]float64{}
	var total float64
	for _, used := range t.usages {
		inWindow := float64(used.overlap(window)) / float64(used.length())
		total += inWindow * used.total
		for name, own := range used.byProgram {
			seconds[name] += inWindow * own
		}
	}
	if total == 0 {
		return nil
	}
	names := slices.SortedFunc(maps.Keys(seconds), func(a, b string) int {
		return cmp.Or(cmp.Compare(seconds[b], seconds[a]), cmp.Compare(a, b))
	})
	var shares []reports.ProgramShare
	rest := 1.0
	for rank, name := range names {
		share := seconds[name] / total
		isBusy := rank < programsNamed && share >= leastShare
		if isBusy || name == ownName && share > 0 {
			shares = append(shares, reports.ProgramShare{Name: name, Share: share})
			rest -= share
		}
	}
	if rest >= leastShare {
		shares = append(shares, reports.ProgramShare{Name: "others", Share: rest})
	}
	return shares
}
