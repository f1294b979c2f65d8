package process

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
)

// Run runs a command to its end. It and its children are killed when ctx or this process ends.
// An error quotes the end of its output.
func Run(ctx context.Context, cmd *exec.Cmd) error {
	watchdog, err := newWatchdog("")
	if err != nil {
		return err
	}
	defer watchdog.Release()
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	watchdog.Adopt(cmd)
	if err := cmd.Start(); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, watchdog.Release)()
	switch err := cmd.Wait(); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	default:
		return fmt.Errorf("%s: %w:%s", filepath.Base(cmd.Path), err, lastLines(output.Bytes()))
	}
}
