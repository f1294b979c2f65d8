//go:build unix

package ownfile_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/plimsoll/plimsoll/internal/ownfile"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func holds(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("%s holds %q (%v), want %q", path, got, err, want)
	}
}

func TestATakenNameIsRefused(t *testing.T) {
	dir := t.TempDir()
	in := func(name string) string { return filepath.Join(dir, name) }
	must(t, os.WriteFile(in("file"), []byte("mine"), 0o600))
	must(t, os.Mkdir(in("folder"), 0o700))
	must(t, os.Symlink("file", in("link")))
	must(t, os.Symlink("absent", in("broken")))
	for _, name := range []string{"file", "folder", "link", "broken"} {
		path := in(name)
		_, created := ownfile.Create(path, ownfile.Shared)
		_, adopted := ownfile.Adopt(path, ownfile.Shared, func(fs.FileInfo) bool { return name != "file" })
		written := ownfile.Write(path, []byte("new"), ownfile.Shared)
		for i, err := range []error{created, adopted, written, ownfile.CheckFree(in("free"), path), ownfile.Mkdir(path, ownfile.Shared)} {
			if !errors.Is(err, fs.ErrExist) {
				t.Errorf("%s, call %d: got %v", name, i, err)
			}
		}
	}
	holds(t, in("file"), "mine")
	if entries, _ := os.ReadDir(dir); len(entries) != 4 {
		t.Errorf("the folder holds %v", entries)
	}
	if _, err := ownfile.CreateNumbered(in("broken/a.log"), ownfile.Shared); err == nil {
		t.Error("a file was made under a broken link")
	}
}

func TestNumberedNamesArePrivateAndDistinct(t *testing.T) {
	dir := t.TempDir()
	for _, suffix := range []string{"", "-2", "-3"} {
		log, err := ownfile.CreateNumbered(filepath.Join(dir, "a.log"), ownfile.Private)
		must(t, err)
		must(t, log.Close())
		_, err = ownfile.WriteNumbered(filepath.Join(dir, "a.xml"), []byte(suffix), ownfile.Private)
		must(t, err)
		_, err = ownfile.MkdirNumbered(filepath.Join(dir, "logs"), ownfile.Private)
		must(t, err)
		for _, name := range []string{"a" + suffix + ".log", "a" + suffix + ".xml", "logs" + suffix} {
			info, err := os.Stat(filepath.Join(dir, name))
			must(t, err)
			if info.Mode().Perm()&0o077 != 0 {
				t.Errorf("%s has the mode %v", name, info.Mode())
			}
		}
	}
	holds(t, filepath.Join(dir, "a.xml"), "")
}

func TestSaveReplacesOnlyItsOwnContent(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "report")
	file := ownfile.New(path, ownfile.Shared)
	must(t, file.Save([]byte("first")))
	must(t, file.Save([]byte("second")))
	holds(t, path, "second")

	must(t, os.WriteFile(path, []byte("somebody else's"), 0o600))
	if err := file.Save([]byte("third")); !errors.Is(err, fs.ErrExist) {
		t.Errorf("got %v", err)
	}
	must(t, file.Remove())
	holds(t, path, "somebody else's")
}

func TestOneOfManyWritersWins(t *testing.T) {
	path := filepath.Join(t.TempDir(), "report")
	var won atomic.Int32
	var writers sync.WaitGroup
	for range 16 {
		writers.Go(func() {
			if ownfile.Write(path, []byte("whole"), ownfile.Shared) == nil {
				won.Add(1)
			}
		})
	}
	writers.Wait()
	if won.Load() != 1 {
		t.Errorf("%d writers won", won.Load())
	}
}
