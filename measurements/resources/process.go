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

// processLedger follows the replicas of a process.
type processLedger struct {
	// first and last are the runs at the start and now, by ID.
	first, last []runUsage
	readings    int
	peak        uint64
	peakOf      int
	memory      reports.Timeline
}

func (l *processLedger) Attach(sources *fold.Sources, config Config) error {
	m := &meter{set: sources.Env().Options().Processes, name: config.Process}
	fold.Poll(sources, fold.Probe[[]runUsage]{Read: m.read, Close: m.close, Period: cmp.Or(config.Period, defaultProcessPeriod)}, l.take)
	return nil
}

// before is what a run had used at the start, which is nothing if it began later.
func (l *processLedger) before(id int) runUsage {
	if id < len(l.first) {
		return l.first[id]
	}
	return runUsage{}
}

func (l *processLedger) take(r fold.Reading[[]runUsage]) {
	if r.Err != nil {
		return
	}
	if l.readings++; l.readings == 1 {
		l.first = r.Value
	}
	l.last = r.Value
	var largest uint64
	for id, run := range l.last {
		if l.before(id).Ended {
			continue
		}
		most := run.Memory
		if run.Peak > l.before(id).Peak { // an unchanged peak is from before the start
			most = run.Peak
		}
		if most > l.peak {
			l.peak, l.peakOf = most, run.Replica
		}
		if !run.Ended {
			largest = max(largest, run.Memory)
		}
	}
	l.memory.Set(r.At, float64(largest))
}

func (l *processLedger) Write(sheet *fold.Sheet, config Config) {
	var runs, unread, crashes int
	var cpu float64
	for id, run := range l.last {
		if l.before(id).Ended {
			continue
		}
		runs, cpu = runs+1, cpu+run.CPUSeconds-l.before(id).CPUSeconds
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
	memory := memoryMetric.Of(float64(l.peak), l.readings)
	if unread > 0 {
		memory = memory.Between(memory.Value, math.Inf(1))
		sheet.Notef("%d of %d runs ended before their memory was read", unread, runs)
	} else {
		sheet.Notef("the largest replica was %d", l.peakOf)
	}
	sheet.Max(memory)
	sheet.Series(memoryMetric, &l.memory)
	sheet.Count(cpuMetric.Of(cpu, l.readings), restartsMetric.Of(float64(crashes), runs))
	sheet.Decide("", reports.Pass, "")
}
