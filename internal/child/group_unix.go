//go:build unix

package child

import (
	"io"
	"os/exec"
	"syscall"
)

// guardScript kills its own process group once its input closes, which it does however this process ends.
// The line that it prints says that it can no longer be ended by a signal meant for the command.
const guardScript = `trap '' HUP INT TERM; echo; read _; kill -s KILL 0`

// group is a process group, led by a guard where there is a shell to run one.
type group struct {
	id    int
	guard *exec.Cmd
}

func startInGroup(command *exec.Cmd) (*group, error) {
	g := &group{guard: startGuard()}
	if g.guard != nil {
		g.id = g.guard.Process.Pid
	}
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: g.id}
	if err := command.Start(); err != nil {
		g.release()
		return nil, err
	}
	if g.guard == nil {
		g.id = command.Process.Pid
	}
	return g, nil
}

// startGuard returns nil if there is no shell, as in a minimal container, whose end takes all its processes anyway.
func startGuard() *exec.Cmd {
	guard := exec.Command("/bin/sh", "-c", guardScript)
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if _, err := guard.StdinPipe(); err != nil { // held open by guard until its Wait
		return nil
	}
	ready, err := guard.StdoutPipe()
	if err != nil || guard.Start() != nil {
		return nil
	}
	_, _ = io.ReadFull(ready, make([]byte, 1)) // a guard that has died still holds the group's id
	return guard
}

func (g *group) terminate() { g.signal(syscall.SIGTERM) }

func (g *group) kill() { g.signal(syscall.SIGKILL) }

func (g *group) pause(paused bool) error {
	if !paused {
		g.signal(syscall.SIGCONT)
		return nil
	}
	g.signal(syscall.SIGSTOP)
	if g.guard == nil {
		return nil
	}
	return g.guard.Process.Signal(syscall.SIGCONT) // a stopped guard would let the rest outlive this process
}

func (g *group) release() {
	g.kill()
	if g.guard != nil {
		_ = g.guard.Wait() // it was just killed
	}
}

func (g *group) signal(signal syscall.Signal) {
	if g.id > 0 {
		_ = syscall.Kill(-g.id, signal) // fails only if the group is gone
	}
}
