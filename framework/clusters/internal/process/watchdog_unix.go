//go:build unix

package process

import (
	"fmt"
	"os"
	"syscall"

	"github.com/plimsoll/plimsoll/internal/child"
)

// Supported says why programs cannot be run on this system, or returns nil.
func Supported() error { return nil }

type watchdog = child.Watchdog

func newWatchdog(dir string, held ...*os.File) (*watchdog, error) {
	return child.NewWatchdog(dir, held...)
}

// lockForChild returns an empty, locked file. The lock lasts while any process has that handle open.
func lockForChild(path string) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX); err != nil {
		_ = f.Close()
		return nil, fmt.Errorf("locking %s: %w", path, err)
	}
	return f, nil
}
