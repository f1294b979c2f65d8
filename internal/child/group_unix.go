//go:build unix

package child

import (
	"os/exec"
	"syscall"
)

// group is a process group, with a watchdog where there is a shell to run one.
type group struct {
	id       int
	watchdog *Watchdog
}

func startInGroup(command *exec.Cmd) (*group, error) {
	g := &group{}
	// A minimal container has no shell, but its end takes all its processes anyway.
	if watchdog, err := NewWatchdog(""); err == nil {
		g.id, g.watchdog = watchdog.shell.Process.Pid, watchdog
	}
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: g.id}
	if err := command.Start(); err != nil {
		g.release()
		return nil, err
	}
	if g.watchdog == nil {
		g.id = command.Process.Pid
	}
	return g, nil
}

// pids returns the group's id, and the pid of its watchdog or 0.
func (g *group) pids() (id, watchdog int) {
	if g.watchdog == nil {
		return g.id, 0
	}
	return g.id, g.id
}

func (g *group) terminate() { g.signal(syscall.SIGTERM) }

func (g *group) kill() { g.signal(syscall.SIGKILL) }

func (g *group) pause(paused bool) error {
	if !paused {
		g.signal(syscall.SIGCONT)
		return nil
	}
	g.signal(syscall.SIGSTOP)
	if g.watchdog == nil {
		return nil
	}
	return g.watchdog.shell.Process.Signal(syscall.SIGCONT) // a stopped shell would let the rest outlive this process
}

func (g *group) release() {
	g.kill()
	g.watchdog.Release()
}

func (g *group) signal(signal syscall.Signal) {
	if g.id > 0 {
		_ = syscall.Kill(-g.id, signal) // fails only if the group is gone
	}
}
