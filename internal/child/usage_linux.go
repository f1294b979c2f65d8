package child

import (
	"errors"
	"os/exec"
	"runtime"
	"syscall"
	"time"
	"unsafe"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// clockTick is the unit of the times in /proc.
const clockTick = 10 * time.Millisecond

func listProcesses() (all []listing) {
	processes, _ := procfs.AllProcs() // with no /proc, no memory is ever read, and the caller sees that
	for _, process := range processes {
		if stat, err := process.Stat(); err == nil {
			all = append(all, listing{identity{stat.PID, stat.Starttime}, stat.PPID, stat.PGRP})
		}
	}
	return all
}

func readProcess(pid int) (now sample, exists bool) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return now, false
	}
	status, _ := process.NewStatus() // if the process has gone, Stat fails too
	stat, err := process.Stat()
	for err == nil && stat.State == "X" { // its parent is in the middle of taking over its figures
		runtime.Gosched()
		stat, err = process.Stat()
	}
	return sample{
		identity:    identity{pid, stat.Starttime},
		cpu:         time.Duration(int(stat.UTime+stat.STime)+stat.CUTime+stat.CSTime) * clockTick,
		memory:      status.VmRSS,
		peak:        status.VmHWM,
		faults:      uint64(stat.MinFlt + stat.MajFlt),
		childFaults: uint64(stat.CMinFlt + stat.CMajFlt),
		zombie:      stat.State == "Z",
	}, err == nil
}

// adoptOrphans makes this process, and not init, the parent of any descendant whose own parent has ended.
// Only a parent learns what a process used. The setting is the whole process's, and another run may rely on it, so it stays.
func adoptOrphans() {
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) // without it, an orphan counts up to its last reading
}

// exposePeak stops the command and lets it go on. Linux tells the peak of a process's ended children only
// with an event of that process. Nobody takes this event away, so [account.peakWithChildren] can look at it again and again.
func (a *account) exposePeak() {
	_ = unix.Kill(a.command, unix.SIGSTOP) // a child that has not been waited for takes any signal
	_, usage, _ := peekEvent(unix.P_PID, a.command, unix.WSTOPPED|unix.WEXITED)
	_ = unix.Kill(a.command, unix.SIGCONT)
	a.inheritedPeak = uint64(usage.Maxrss) << 10
}

// peakWithChildren returns the peak of the largest among a member and the children that it has waited for.
func (a *account) peakWithChildren(pid int) (peak uint64, told bool) {
	if pid != a.command {
		return 0, false
	}
	found, usage, _ := peekEvent(unix.P_PID, pid, unix.WCONTINUED|unix.WSTOPPED|unix.WEXITED|unix.WNOHANG)
	return uint64(usage.Maxrss) << 10, found == pid
}

// peekEvent waits for an event of a child, and leaves the event for others to see.
func peekEvent(idType, id, options int) (pid int, usage unix.Rusage, err error) {
	var info unix.Siginfo
	for {
		err = unix.Waitid(idType, id, &info, options|unix.WNOWAIT, &usage)
		if !errors.Is(err, unix.EINTR) {
			break
		}
	}
	// childInfo is how a siginfo_t about a child begins. Package unix has no field for the pid.
	type childInfo struct {
		_   [3]int32
		_   [0]uintptr
		pid int32
	}
	return int((*childInfo)(unsafe.Pointer(&info)).pid), usage, err
}

// waitFor is command.Wait, with the command's use added to the account.
func (a *account) waitFor(command *exec.Cmd) error {
	_, _, _ = peekEvent(unix.P_PID, a.command, unix.WEXITED) // Wait reports any error
	a.mu.Lock()
	defer a.mu.Unlock()
	err := command.Wait()
	if command.ProcessState != nil {
		a.addEnded(command.ProcessState.SysUsage().(*syscall.Rusage))
	}
	return err
}

// reapOrphans waits for each orphan of the group as it ends, until the group is empty.
// The command and the watchdog are for package exec to wait for, which it has done once released is closed.
func (a *account) reapOrphans(released <-chan struct{}) {
	for {
		pid, _, err := peekEvent(unix.P_PGID, a.group, unix.WEXITED)
		switch {
		case err != nil:
			return
		case pid == a.command || pid == a.watchdog:
			<-released
		default:
			a.mu.Lock()
			a.reapOrphan(pid)
			a.mu.Unlock()
		}
	}
}

// reapOrphan reports whether the process was an orphan that had ended, and is now in the account. It needs the lock.
func (a *account) reapOrphan(pid int) bool {
	if pid == a.command {
		return false
	}
	var usage syscall.Rusage
	reaped, _ := syscall.Wait4(pid, nil, syscall.WNOHANG, &usage) // it fails for a process that has another parent
	if reaped == pid {
		a.addEnded(&usage)
	}
	return reaped == pid
}

func (a *account) addEnded(usage *syscall.Rusage) {
	a.ended.cpu += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	a.ended.faults += uint64(usage.Minflt + usage.Majflt)
	a.ended.peak = max(a.ended.peak, uint64(usage.Maxrss)<<10)
}
