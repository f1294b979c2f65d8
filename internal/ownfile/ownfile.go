// Package ownfile creates files without replacing one that is there already.
//
// A name is taken if anything has it: a file, a folder or a symbolic link, even a broken one.
// The error for a taken name matches [fs.ErrExist]. Missing parent folders are made.
package ownfile

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/plimsoll/plimsoll/internal/errs"
)

// Access says who may read a new file or folder.
type Access fs.FileMode

const (
	// Shared leaves the permissions to the umask.
	Shared Access = 0o666
	// Private is for the user alone.
	Private Access = 0o600
)

func (a Access) folderMode() fs.FileMode {
	if a == Private {
		return 0o700
	}
	return 0o777
}

// takenError holds the path that is taken.
type takenError string

func (e takenError) Error() string      { return string(e) + " exists already, and is left as it is" }
func (takenError) Is(target error) bool { return target == fs.ErrExist }

// CheckFree returns an error for the first path that is taken. Call it before the work whose results go there.
func CheckFree(paths ...string) error {
	for _, path := range paths {
		if _, err := os.Lstat(path); err == nil {
			return takenError(path)
		}
	}
	return nil
}

// Holds reports whether path is a plain file with exactly this content, so that writing it again would change nothing.
func Holds(path string, content []byte) bool {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() != int64(len(content)) {
		return false
	}
	found, err := os.ReadFile(path)
	return err == nil && bytes.Equal(found, content)
}

// Create makes a new file, for output that is written bit by bit.
func Create(path string, access Access) (*os.File, error) {
	if err := makeParent(path); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL|os.O_APPEND, fs.FileMode(access))
	return file, describe(path, err)
}

// CreateNumbered is [Create] under the first free name of a.log, a-2.log, a-3.log and so on.
func CreateNumbered(path string, access Access) (*os.File, error) {
	for n := 1; ; n++ {
		file, err := Create(Numbered(path, n), access)
		if !errors.Is(err, fs.ErrExist) {
			return file, err
		}
	}
}

// Numbered returns the nth name for path: a.log, a-2.log, a-3.log and so on.
func Numbered(path string, n int) string {
	if n == 1 {
		return path
	}
	extension := filepath.Ext(path)
	return fmt.Sprintf("%s-%d%s", strings.TrimSuffix(path, extension), n, extension)
}

// Mkdir makes a new folder. Of two processes that ask for one name, only one gets it.
func Mkdir(path string, access Access) error {
	if err := makeParent(path); err != nil {
		return err
	}
	return describe(path, os.Mkdir(path, access.folderMode()))
}

// MkdirNumbered is [Mkdir] under the first free name of logs, logs-2, logs-3 and so on. It returns that name.
func MkdirNumbered(path string, access Access) (string, error) {
	for n := 1; ; n++ {
		name := Numbered(path, n)
		err := Mkdir(name, access)
		if !errors.Is(err, fs.ErrExist) {
			return name, err
		}
	}
}

func makeParent(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), Shared.folderMode()); err != nil {
		// Not wrapped: a broken link in place of a parent gives fs.ErrExist, and another number would not help.
		return fmt.Errorf("writing %s: %s", path, cause(err).Error())
	}
	return nil
}

func describe(path string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrExist):
		return takenError(path)
	}
	return fmt.Errorf("writing %s: %w", path, cause(err))
}

// cause strips the path from an error of package os, as it may be that of a temporary file.
func cause(err error) error {
	if pathErr, ok := errs.As[*fs.PathError](err); ok {
		return pathErr.Err
	}
	if linkErr, ok := errs.As[*os.LinkError](err); ok {
		return linkErr.Err
	}
	return err
}
