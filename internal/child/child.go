// Package child runs users' commands so that nothing they start outlives this process, even if it is killed.
package child

import (
	"context"
	"os/exec"
	"time"
)

// grace is how long a command has to end in good order before it is killed.
const grace = 3 * time.Second

// Process is a started command, with all that it starts.
type Process struct {
	command *exec.Cmd
	group   *group
}

// Start starts a command that was made by [exec.Command]. Wait must follow.
func Start(command *exec.Cmd) (*Process, error) {
	command.WaitDelay = time.Second // a process left in the background may hold the output's pipe
	g, err := startInGroup(command)
	if err != nil {
		return nil, err
	}
	return &Process{command, g}, nil
}

// Wait waits for the command, and then kills whatever it left running. If ctx ends
// first, it asks the command to end, kills it after a grace, and returns ctx's cause.
func (p *Process) Wait(ctx context.Context) error {
	defer p.group.release()
	ended := make(chan error, 1)
	go func() { ended <- p.command.Wait() }()
	select {
	case err := <-ended:
		if p.command.ProcessState != nil && p.command.ProcessState.Success() {
			return nil
		}
		return err
	case <-ctx.Done():
	}
	p.group.terminate()
	kill := time.AfterFunc(grace, func() { _ = p.command.Process.Kill() })
	defer kill.Stop()
	<-ended
	return context.Cause(ctx)
}

// Kill ends the command and all that it started, with no warning.
func (p *Process) Kill() { p.group.kill() }

// Pause stops the command and all that it started, or lets them go on.
func (p *Process) Pause(paused bool) error { return p.group.pause(paused) }
