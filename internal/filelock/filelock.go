// Package filelock tells whether the owner of a lock file is still alive.
package filelock

import (
	"errors"
	"io/fs"
	"os"

	"github.com/gofrs/flock"
)

// Held takes a shared lock and makes no file, so that one who only looks is never taken for the owner.
func Held(path string) (bool, error) {
	lock := flock.New(path, flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	free, err := lock.TryRLock()
	return err == nil && !free, err
}

// MayBeHeld is false only for a free or missing file: being out of file handles says nothing of the owner.
func MayBeHeld(path string) bool {
	held, err := Held(path)
	return held || err != nil && !errors.Is(err, fs.ErrNotExist)
}
