package process

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/plimsoll/plimsoll/internal/filelock"
)

const ownerLock = "owner.lock"

// Scratch makes a new folder under parent, and a group there that ends with this process.
// It first sweeps away the folders, and any programs, whose owners have gone, as after a power cut.
func Scratch(parent string) (*Group, error) {
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return nil, err
	}
	// Without this lock a sweep could take a folder that its maker has yet to claim.
	sweeping := flock.New(filepath.Join(parent, "sweep.lock"))
	if err := sweeping.Lock(); err != nil {
		return nil, err
	}
	defer sweeping.Close()
	entries, err := os.ReadDir(parent)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if dir := filepath.Join(parent, entry.Name()); entry.IsDir() && !filelock.MayBeHeld(filepath.Join(dir, ownerLock)) {
			_ = Detached(dir).Destroy() // another run's remains must not stop this one
		}
	}

	dir, err := os.MkdirTemp(parent, "")
	if err != nil {
		return nil, err
	}
	owner, err := lockForChild(filepath.Join(dir, ownerLock))
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	defer owner.Close()
	watchdog, err := newWatchdog(dir, owner)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	g := Detached(dir)
	g.watchdog = watchdog
	return g, nil
}
