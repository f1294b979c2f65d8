//go:build !linux

package process

import "os/exec"

// startInBatchMode starts a program. Only Linux has a batch mode.
func startInBatchMode(cmd *exec.Cmd) error { return cmd.Start() }
