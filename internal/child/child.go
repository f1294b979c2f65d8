// Package child runs users' commands so that nothing they start outlives this process, even if it is killed.
package child

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"
)

const (
	// grace is how long a command has to end in good order before it is killed.
	grace = 3 * time.Second
	// outputDelay is how long output is still read after a command has ended.
	outputDelay = time.Second
)

// Process is a started command, with all that it starts.
type Process struct {
	command *exec.Cmd
	group   *group
	account *account
	// finishLog waits for the last output to reach the log.
	finishLog func()
	// tail has the end of what the command has written to its log.
	tail tail
}

// Start starts a command that was made by [exec.Command]. Wait must follow.
func Start(command *exec.Cmd) (*Process, error) {
	command.WaitDelay = outputDelay // a process left in the background may hold the output's pipe
	g, err := startInGroup(command)
	if err != nil {
		return nil, err
	}
	a := &account{command: command.Process.Pid, members: map[identity]uint64{}}
	a.group, a.watchdog = g.pids()
	return &Process{command: command, group: g, account: a, finishLog: func() {}}, nil
}

// StartLogged is Start with the command's output and errors going to a log. When Wait returns, the log has them all.
func StartLogged(command *exec.Cmd, log *Log) (*Process, error) {
	// With a pipe of its own, Wait returns when the command ends, and not when all that it started has.
	readEnd, writeEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer writeEnd.Close()
	command.Stdout, command.Stderr = writeEnd, writeEnd
	process, err := Start(command)
	if err != nil {
		return nil, errors.Join(err, readEnd.Close())
	}
	process.finishLog = log.copyFrom(readEnd, &process.tail)
	return process, nil
}

// StartMeasured is StartLogged for a command whose [Process.Usage] will be read.
func StartMeasured(command *exec.Cmd, log *Log) (*Process, error) {
	adoptOrphans()
	process, err := StartLogged(command, log)
	if err != nil {
		return nil, err
	}
	process.account.exposePeak()
	if first, exists := readProcess(command.Process.Pid); exists {
		process.account.members[first.identity] = 0
	}
	return process, nil
}

// Usage reads the command, and what the table or an earlier one shows it to have started. After Wait, the result is final.
func (p *Process) Usage(table Table) Usage { return p.account.read(table) }

// WaitAtMost is Wait with a timeout. With 0 there is none.
func (p *Process) WaitAtMost(ctx context.Context, timeout time.Duration) error {
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, timeout, fmt.Errorf("still running after %s", timeout))
		defer cancel()
	}
	return p.Wait(ctx)
}

// Wait waits for the command, and then kills whatever it left running. If ctx ends
// first, it asks the command to end, kills it after a grace, and returns ctx's cause.
func (p *Process) Wait(ctx context.Context) error {
	defer p.finishLog()
	released, emptied := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(emptied)
		p.account.reapOrphans(released)
	}()
	defer func() {
		p.group.release()
		close(released)
		select {
		case <-emptied:
		case <-time.After(grace): // a process of another user cannot be killed
		}
		p.account.close()
	}()
	ended := make(chan error, 1)
	go func() { ended <- p.account.waitFor(p.command) }()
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

// Tail returns the last lines that the command has written to its log, which other commands may share.
func (p *Process) Tail() []string { return p.tail.lines() }

// Terminate asks the command and all that it started to end.
func (p *Process) Terminate() { p.group.terminate() }

// Kill ends the command and all that it started, with no warning.
func (p *Process) Kill() { p.group.kill() }

// Pause stops the command and all that it started, or lets them go on.
func (p *Process) Pause(paused bool) error { return p.group.pause(paused) }
