package resources

import (
	"context"
	"sync"

	"github.com/prometheus/procfs"
	"github.com/shirou/gopsutil/v4/process"

	"github.com/plimsoll/plimsoll/framework/processes"
)

// runUsage is the last that is known of one life of one replica, with its children.
type runUsage struct {
	Replica    int
	CPUSeconds float64
	// Memory is resident, and Peak the most that it has been, where the system keeps that.
	// Both are zero for a run that was never read.
	Memory, Peak   uint64
	Ended, Crashed bool
}

// meter reads a process at each poll, and also when a replica turns ready and just before a fault strikes it.
type meter struct {
	set  *processes.Set
	name string
	// stop is nil until the first reading.
	stop func()

	mu   sync.Mutex
	runs map[int]runUsage
}

// read returns every run so far, by its ID.
func (m *meter) read(context.Context) ([]runUsage, error) {
	if m.stop == nil {
		m.runs = map[int]runUsage{}
		m.stop = m.set.Watch(m.name, func(run processes.Run) {
			if run.State == processes.Ready || run.State == processes.Stopping {
				m.measure(run)
			}
		})
	}
	var all []runUsage
	for _, run := range m.set.Runs(m.name) {
		all = append(all, m.measure(run))
	}
	return all, nil
}

func (m *meter) close() {
	if m.stop != nil {
		m.stop()
	}
}

func (m *meter) measure(run processes.Run) runUsage {
	now := runUsage{CPUSeconds: run.CPU.Seconds()}
	if run.State != processes.Ended {
		now.add(&process.Process{Pid: int32(run.PID)})
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	u := m.runs[run.ID]
	u.Replica = run.Replica
	u.Ended = run.State == processes.Ended
	u.Crashed = run.Crashed
	u.CPUSeconds = max(u.CPUSeconds, now.CPUSeconds)
	u.Peak = max(u.Peak, now.Peak)
	if now.Memory > 0 {
		u.Memory = now.Memory
	}
	m.runs[run.ID] = u
	return u
}

// add counts a process and its descendants, as a program behind a wrapper is one of those. Any may have just exited.
func (u *runUsage) add(p *process.Process) {
	if times, err := p.Times(); err == nil {
		u.CPUSeconds += times.User + times.System
	}
	if memory, err := p.MemoryInfo(); err == nil {
		u.Memory += memory.RSS
		u.Peak += max(memory.RSS, linuxPeak(int(p.Pid)))
	}
	children, _ := p.Children()
	for _, child := range children {
		u.add(child)
	}
}

// linuxPeak is zero on other systems.
func linuxPeak(pid int) uint64 {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return 0
	}
	status, _ := proc.NewStatus()
	return status.VmHWM
}
