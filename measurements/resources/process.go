package resources

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/reports"
)

const defaultProcessPeriod = time.Second

// processUsage follows the replicas of a process.
type processUsage struct {
	// first and last are the runs at the start and now, by ID.
	first, last []runUsage
	readings    int
	peak        uint64
	peakOf      int
	// mostPossible is how high the peak can have been, with what came and went between two readings.
	mostPossible uint64
	memory       reports.Timeline
}

func (u *processUsage) Attach(sources *fold.Sources, config Config) error {
	m := &meter{set: sources.Env().Options().Processes, name: config.Process}
	probe := fold.Probe[[]runUsage]{Read: m.read, Close: m.close, Period: cmp.Or(config.Period, defaultProcessPeriod)}
	fold.Poll(sources, probe, u.onReading)
	return nil
}

// before is what a run had used at the start, which is nothing if it began later.
func (u *processUsage) before(id int) runUsage { return runIn(u.first, id) }

func runIn(reading []runUsage, id int) runUsage {
	if id < len(reading) {
		return reading[id]
	}
	return runUsage{}
}

func (u *processUsage) onReading(r fold.Reading[[]runUsage]) {
	if r.Err != nil {
		return
	}
	u.readings++
	if u.readings == 1 {
		u.first, u.last = r.Value, r.Value
	}
	previous := u.last
	u.last = r.Value
	var largest uint64
	for id, run := range u.last {
		if u.before(id).Ended {
			continue
		}
		most := run.Memory
		if run.Peak > u.before(id).Peak { // an unchanged peak is from before the start
			most = run.Peak
		}
		if most > u.peak {
			u.peak, u.peakOf = most, run.Replica
		}
		u.mostPossible = max(u.mostPossible, mostBetween(runIn(previous, id), run))
		if !run.Ended {
			largest = max(largest, run.Memory)
		}
	}
	u.memory.Set(r.At, float64(largest))
}

// mostBetween is the most memory that a run can have held between two readings, however far apart they are.
func mostBetween(before, after runUsage) uint64 {
	read := max(before.Memory, after.Memory)
	running := min(read+after.Returned-before.Returned, max(read, after.Peak))
	largestEndedChild := min(after.Unseen-before.Unseen, after.Ceiling)
	return max(running, read+largestEndedChild)
}

func (u *processUsage) Write(sheet *fold.Sheet, config Config) {
	var runs, unread, crashes int
	var cpu float64
	for id, run := range u.last {
		if u.before(id).Ended {
			continue
		}
		runs++
		cpu = cpu + run.CPUSeconds - u.before(id).CPUSeconds
		if run.Memory == 0 {
			unread++
		}
		if run.Crashed {
			crashes++
		}
	}
	if runs == 0 {
		sheet.Doubt(fmt.Sprintf("process %s was not seen to run", config.Process))
		return
	}
	memory := memoryMetric.Of(float64(u.peak), u.readings)
	switch {
	case unread > 0:
		memory = memory.Between(memory.Value, math.Inf(1))
		sheet.Notef("%d of %d runs ended before their memory was read", unread, runs)
	case u.mostPossible > u.peak:
		memory = memory.Between(memory.Value, float64(u.mostPossible))
		sheet.Notef("the largest replica was %d; with what came and went between two readings, one may have held up to %s",
			u.peakOf, reports.Bytes.Format(float64(u.mostPossible)))
	default:
		sheet.Notef("the largest replica was %d", u.peakOf)
	}
	sheet.Max(memory)
	sheet.Series(memoryMetric, &u.memory)
	sheet.Count(cpuMetric.Of(cpu, u.readings), restartsMetric.Of(float64(crashes), runs))
	sheet.Decide("", reports.Pass, "")
}
