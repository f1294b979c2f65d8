// Package atomicfile replaces files so that a reader, or a crash, never finds half of one.
package atomicfile

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/plimsoll/plimsoll/internal/errs"
)

// Write replaces the file at path, making its folder if need be. On an error the old file stays as it was.
func Write(path string, data []byte) error {
	if err := replace(path, data); err != nil {
		// The temporary file's name would only confuse.
		if pathErr, ok := errs.As[*fs.PathError](err); ok {
			err = pathErr.Err
		} else if linkErr, ok := errs.As[*os.LinkError](err); ok {
			err = linkErr.Err
		}
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return nil
}

func replace(path string, data []byte) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	// Unlike os.CreateTemp, this leaves the mode to the umask.
	temp, err := os.OpenFile(filepath.Join(dir, ".tmp-"+rand.Text()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = temp.Write(data)
	if err == nil {
		err = temp.Sync()
	}
	if closeErr := temp.Close(); err == nil {
		err = closeErr
	}
	if err == nil {
		err = os.Rename(temp.Name(), path)
	}
	if err != nil {
		_ = os.Remove(temp.Name())
	}
	return err
}
