package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/plimsoll/plimsoll/internal/child"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/format"
)

// The most of a failed command's output that is shown as progress.
const tailBytes, tailLines = 2048, 10

// commands runs the exec steps.
type commands struct {
	*run
	// private holds the kubeconfig files, and the output of a run that has no report folder.
	private string
	started int

	background context.Context
	end        context.CancelFunc
	waiting    sync.WaitGroup
}

// commandError is the fault of a user's command, as against the run's own.
type commandError struct{ error }

func (e commandError) Unwrap() error { return e.error }

func newCommands(r *run) *commands {
	c := &commands{run: r}
	c.background, c.end = context.WithCancel(context.Background())
	return c
}

// runStep returns the name of the file beside the report that holds the output.
// Neither arguments nor output go into an error, and so into the report: they may hold credentials.
func (c *commands) runStep(ctx context.Context, s *site, step *format.Step) (name string, err error) {
	kubeconfig, err := c.kubeconfig(s)
	if err != nil {
		return "", err
	}
	c.started++
	program := filepath.Base(step.Exec.Command[0])
	file := fmt.Sprintf("exec-%d-%s.log", c.started, fileNameOf(program))
	path := filepath.Join(c.private, file)
	if c.options.ReportDir != "" {
		name, path = file, filepath.Join(c.options.ReportDir, file)
	}
	output, err := os.Create(path)
	if err != nil {
		return "", err
	}

	command := exec.Command(step.Exec.Command[0], step.Exec.Command[1:]...)
	command.Dir, command.Stdout = c.plan.Dir, output
	if c.options.CommandOutput != nil {
		command.Stdout = io.MultiWriter(output, c.options.CommandOutput)
	}
	command.Stderr = command.Stdout
	command.Env = command.Environ()
	for key, value := range step.Exec.Env {
		command.Env = append(command.Env, key+"="+value)
	}
	command.Env = append(command.Env, "KUBECONFIG="+kubeconfig, "PLIMSOLL_RUN_ID="+c.id)
	process, err := child.Start(command)
	if err != nil {
		return name, errors.Join(commandError{err}, output.Close())
	}

	wait := func(ctx context.Context) error {
		defer output.Close()
		limited := ctx
		if limit := step.Exec.Timeout; limit > 0 {
			var cancel context.CancelFunc
			limited, cancel = context.WithTimeoutCause(ctx, limit, fmt.Errorf("still running after %s", limit))
			defer cancel()
		}
		err := process.Wait(limited)
		if err == nil || ctx.Err() != nil && errors.Is(err, context.Cause(ctx)) {
			return ctx.Err()
		}
		c.showTail(output)
		return commandError{fmt.Errorf("%s: %w", program, err)}
	}
	if !step.Exec.Background {
		return name, wait(ctx)
	}
	c.waiting.Go(func() {
		if failure, failed := errors.AsType[commandError](wait(c.background)); failed {
			reason := fmt.Sprintf("step %q, in the background: %v", step.Name, step.At.Wrap(failure))
			c.record.problem(reports.Fail, reason)
			c.logf("%s  %s", reports.Fail, reason)
		}
	})
	return name, nil
}

func (c *commands) showTail(output *os.File) {
	info, err := output.Stat()
	if err != nil || c.options.CommandOutput != nil {
		return
	}
	tail := make([]byte, min(info.Size(), tailBytes))
	n, _ := output.ReadAt(tail, info.Size()-int64(len(tail))) // what could be read will do
	lines := strings.FieldsFunc(string(tail[:n]), func(c rune) bool { return c == '\n' || c == '\r' })
	for _, line := range lines[max(len(lines)-tailLines, 0):] {
		c.logf("  | %s", line)
	}
}

// kubeconfig writes a file for one command, which may change it. It lives in
// the ledger's folder, so that the clean-up of a killed run removes it.
func (c *commands) kubeconfig(s *site) (path string, err error) {
	if c.private == "" {
		if c.private, err = os.MkdirTemp(c.ledger.Dir(), "plimsoll-commands-"); err != nil {
			return "", err
		}
	}
	content, err := s.cluster.Kubeconfig()
	if err != nil {
		return "", err
	}
	path = filepath.Join(c.private, fmt.Sprintf("kubeconfig-%d", c.started))
	return path, os.WriteFile(path, content, 0o600)
}

// endAll ends the background commands, which is no failure of theirs.
func (c *commands) endAll() {
	c.end()
	c.waiting.Wait()
}

func (c *commands) removeKubeconfigs() {
	c.end()
	if err := os.RemoveAll(c.private); err != nil {
		c.warnf("%v", err)
	}
}
