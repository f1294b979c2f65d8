package resources

import (
	"context"
	"time"

	"github.com/plimsoll/plimsoll/framework/processes"
)

// eventListAge is how old a list of processes may be for a reading between polls. Replicas that start or die together share one.
const eventListAge = 100 * time.Millisecond

// runUsage is the last that is known of one life of one replica, with its children. Most fields are those of [processes.Usage].
type runUsage struct {
	Replica    int
	CPUSeconds float64
	// Memory is zero for a run that was never read.
	Memory, Peak              uint64
	Unseen, Ceiling, Returned uint64 `json:",omitempty"`
	Ended, Crashed            bool
}

// meter reads a process at each poll, and also when a replica turns ready and just before a fault strikes it.
type meter struct {
	set  *processes.Set
	name string
	// stop is nil until the first reading.
	stop func()
}

// read returns every run so far, by its ID.
func (m *meter) read(context.Context) ([]runUsage, error) {
	if m.stop == nil {
		m.stop = m.set.Watch(m.name, m.onRun)
	}
	began := time.Now()
	var all []runUsage
	for _, run := range m.set.Runs(m.name) {
		usage := m.set.Usage(m.name, run, began)
		all = append(all, runUsage{
			Replica: run.Replica, Ended: run.State == processes.Ended, Crashed: run.Crashed,
			CPUSeconds: usage.CPU.Seconds(), Memory: usage.Memory, Peak: usage.Peak,
			Unseen: usage.Unseen, Ceiling: usage.Ceiling, Returned: usage.Returned,
		})
	}
	return all, nil
}

// onRun takes a reading, which the run keeps for the next poll.
func (m *meter) onRun(run processes.Run) {
	if run.State == processes.Ready || run.State == processes.Stopping {
		m.set.Usage(m.name, run, time.Now().Add(-eventListAge))
	}
}

func (m *meter) close() {
	if m.stop != nil {
		m.stop()
	}
}
