//go:build !unix

package process

import (
	"errors"
	"os"
	"os/exec"
	"runtime"
)

// Supported says why programs cannot be run on this system, or returns nil.
func Supported() error {
	return errors.New("local clusters and simulated nodes do not run on " + runtime.GOOS + "; use WSL, or an existing cluster")
}

type watchdog struct{}

func newWatchdog(string, ...*os.File) (*watchdog, error) { return nil, Supported() }
func (*watchdog) Adopt(*exec.Cmd)                        {}
func (*watchdog) Release()                               {}
func lockForChild(string) (*os.File, error)              { return nil, Supported() }
