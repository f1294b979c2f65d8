//go:build !linux

package child

import (
	"os/exec"
	"time"

	"github.com/shirou/gopsutil/v4/process"
)

// Other systems tell nothing of a running process's ended children, so a child counts up to its last reading.

func identify(p *process.Process) (identity, error) {
	started, err := p.CreateTime()
	return identity{int(p.Pid), uint64(started)}, err
}

func listProcesses() (all []listing) {
	processes, _ := process.Processes() // the command itself is still read
	for _, p := range processes {
		id, idErr := identify(p)
		parent, parentErr := p.Ppid()
		if idErr == nil && parentErr == nil {
			all = append(all, listing{identity: id, parent: int(parent)})
		}
	}
	return all
}

func readProcess(pid int) (now sample, exists bool) {
	p := &process.Process{Pid: int32(pid)}
	id, idErr := identify(p)
	times, timesErr := p.Times()
	memory, memoryErr := p.MemoryInfo()
	if idErr != nil || timesErr != nil || memoryErr != nil {
		return now, false
	}
	return sample{identity: id, cpu: time.Duration((times.User + times.System) * float64(time.Second)), memory: memory.RSS}, true
}

// waitFor is command.Wait, with the command's use added to the account.
func (a *account) waitFor(command *exec.Cmd) error {
	err := command.Wait()
	a.mu.Lock()
	defer a.mu.Unlock()
	if state := command.ProcessState; state != nil {
		a.ended.cpu = state.UserTime() + state.SystemTime()
		a.lost = 0 // that time may have the ended children in it
		clear(a.members)
	}
	return err
}

func adoptOrphans() {}

func (*account) exposePeak() {}

func (*account) peakWithChildren(int) (peak uint64, told bool) { return 0, false }

func (*account) reapOrphans(<-chan struct{}) {}

func (*account) reapOrphan(int) bool { return false }
