package ledger

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/plimsoll/plimsoll/internal/filelock"
)

// errRunning marks the ledger of a run whose process is alive.
var errRunning = errors.New("it is still running")

// Open takes over the ledger of a run that has ended. Its error is fs.ErrNotExist if there is none.
func Open(root, id string) (*Ledger, error) {
	l := newLedger(filepath.Join(root, id))
	if err := checkEnded(l.dir); err != nil {
		return nil, err
	}
	l.lock = flock.New(filepath.Join(l.dir, lockName))
	if err := l.lock.Lock(); err != nil {
		return nil, err
	}
	if err := l.reopen(); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

func checkEnded(dir string) error {
	held, err := filelock.Held(filepath.Join(dir, lockName))
	if held {
		return errRunning
	}
	return err
}

func (l *Ledger) reopen() (err error) {
	path := filepath.Join(l.dir, fileName)
	// A run may be killed between making its folder and its file.
	l.file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	whole, err := l.replay(path)
	if err != nil {
		return err
	}
	return os.Truncate(path, int64(whole))
}

// replay applies the file's entries, and returns the length of its whole lines.
// It ignores a last line that is half written: the run never acted on that entry.
func (l *Ledger) replay(path string) (whole int, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	whole = bytes.LastIndexByte(data, '\n') + 1
	number := 0
	for line := range bytes.Lines(data[:whole]) {
		number++
		var e entry
		if err := json.Unmarshal(line, &e); err != nil {
			return 0, fmt.Errorf("%s:%d: %w", path, number, err)
		}
		l.apply(e)
	}
	return whole, nil
}

// Ended lists the runs under root whose process is gone, oldest first.
func Ended(root string) ([]Run, error) {
	folders, err := os.ReadDir(root)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	var runs []Run
	for _, folder := range folders {
		l := newLedger(filepath.Join(root, folder.Name()))
		if checkEnded(l.dir) != nil {
			continue
		}
		if _, err := l.replay(filepath.Join(l.dir, fileName)); err == nil {
			l.run.ID = folder.Name()
			runs = append(runs, l.run)
		}
	}
	return runs, err
}
