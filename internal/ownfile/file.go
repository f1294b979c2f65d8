package ownfile

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Write makes a new file in one step, so that neither a reader nor a crash finds half of it.
func Write(path string, data []byte, access Access) error { return New(path, access).Save(data) }

// WriteNumbered is [Write] under the first free name of a.xml, a-2.xml, a-3.xml and so on.
func WriteNumbered(path string, data []byte, access Access) (*File, error) {
	for n := 1; ; n++ {
		file := New(Numbered(path, n), access)
		err := file.Save(data)
		if !errors.Is(err, fs.ErrExist) {
			return file, err
		}
	}
}

// File is a file that is saved whole, maybe many times. It is not safe for concurrent use.
type File struct {
	path   string
	access Access
	// saved describes the one file that Save may replace. It is nil if there is none.
	saved fs.FileInfo
}

// New returns a file that is still to be made, by its first Save.
func New(path string, access Access) *File { return &File{path: path, access: access} }

// Adopt is [New] for a path that may hold an earlier version of the same file.
// If a plain file is there, isOurs decides whether Save may replace it. It must know that by the file's content.
func Adopt(path string, access Access, isOurs func(fs.FileInfo) bool) (*File, error) {
	file := New(path, access)
	info, err := os.Lstat(path)
	if err != nil {
		return file, nil // any cause but a missing file shows again in Save
	}
	if !info.Mode().IsRegular() || !isOurs(info) {
		return nil, takenError(path)
	}
	file.saved = info
	return file, nil
}

// Path returns where the file is.
func (f *File) Path() string { return f.path }

// Save writes the file in one step. It replaces only what the last Save wrote, and only if nobody has changed that.
// On an error, such as a full disk, the earlier content stays whole.
func (f *File) Save(data []byte) error {
	if !f.isUnchanged() {
		if err := CheckFree(f.path); err != nil {
			return err
		}
	}
	if err := makeParent(f.path); err != nil {
		return err
	}
	return describe(f.path, f.save(data))
}

// Remove deletes the file, unless somebody has changed it since the last Save.
func (f *File) Remove() error {
	if !f.isUnchanged() {
		return nil
	}
	return os.Remove(f.path)
}

func (f *File) isUnchanged() bool {
	now, err := os.Lstat(f.path)
	if err != nil || f.saved == nil {
		return false
	}
	return os.SameFile(now, f.saved) && now.Size() == f.saved.Size() && now.ModTime().Equal(f.saved.ModTime())
}

func (f *File) save(data []byte) error {
	draft := filepath.Join(filepath.Dir(f.path), ".tmp-"+rand.Text())
	file, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fs.FileMode(f.access))
	if err != nil {
		return err
	}
	defer os.Remove(draft)
	_, err = file.Write(data)
	if err := cmp.Or(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if f.isUnchanged() {
		err = os.Rename(draft, f.path)
	} else {
		err = linkNew(draft, f.path)
	}
	if err != nil {
		return err
	}
	f.saved, err = os.Lstat(f.path)
	return err
}

// linkNew gives the draft the name path, unless that name is taken.
func linkNew(draft, path string) error {
	err := os.Link(draft, path)
	if err == nil || errors.Is(err, fs.ErrExist) {
		return err
	}
	// This file system has no hard links, so an empty file reserves the name.
	placeholder, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fs.FileMode(Private))
	if err != nil {
		return err
	}
	return cmp.Or(placeholder.Close(), os.Rename(draft, path))
}
