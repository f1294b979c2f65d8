// Package logdir saves a folder of other programs' logs, which may quote an object with a secret in it.
package logdir

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/plimsoll/plimsoll/internal/ownfile"
	"github.com/plimsoll/plimsoll/internal/redact"
)

// Save has collect fill a new folder under scratch, and copies its files through the redactor into a private folder.
// That folder is wanted, with a number added if the name is taken. If collect fails, the files that it left are still saved.
func Save(redactor *redact.Redactor, scratch, wanted string, collect func(dir string) error) (dir string, err error) {
	raw, err := os.MkdirTemp(scratch, "logs-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(raw)
	collectErr := collect(raw)
	dir, err = ownfile.MkdirNumbered(wanted, ownfile.Private)
	if err != nil {
		return "", err
	}
	err = fs.WalkDir(os.DirFS(raw), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		return copyRedacted(redactor, filepath.Join(raw, name), filepath.Join(dir, name))
	})
	return dir, errors.Join(collectErr, err)
}

func copyRedacted(redactor *redact.Redactor, from, to string) error {
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := ownfile.Create(to, ownfile.Private)
	if err != nil {
		return err
	}
	redacted := redactor.Writer(out)
	_, err = io.Copy(redacted, in)
	return errors.Join(err, redacted.Flush(), out.Close())
}
