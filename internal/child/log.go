package child

import (
	"cmp"
	"errors"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/plimsoll/plimsoll/internal/ownfile"
	"github.com/plimsoll/plimsoll/internal/redact"
)

// The most of a failed command's output that is shown.
const tailBytes, tailLines = 2048, 10

// Log is a file with the output of commands, without the run's secrets. Only the user can read it.
type Log struct {
	file     *os.File
	redactor *redact.Redactor
	// Echo, if set, gets a copy of what the file gets. Set it before a command starts.
	Echo io.Writer

	mu sync.Mutex
	// err is the first error in writing the file.
	err error
}

// CreateLog makes a new file at path. If that name is taken, the file gets a number: see [Log.Path].
func CreateLog(path string, redactor *redact.Redactor) (*Log, error) {
	file, err := ownfile.CreateNumbered(path, ownfile.Private)
	if err != nil {
		return nil, err
	}
	return &Log{file: file, redactor: redactor}, nil
}

// Path is where the file is.
func (l *Log) Path() string { return l.file.Name() }

// Close returns an error if some output could not be written.
func (l *Log) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return errors.Join(l.err, l.file.Close())
}

// Tail returns the last lines of the log, or as much of them as can be read.
func (l *Log) Tail() []string {
	log, err := os.Open(l.Path())
	if err != nil {
		return nil
	}
	defer log.Close()
	_, _ = log.Seek(-tailBytes, io.SeekEnd) // a shorter log is read from its start
	var end tail
	_, _ = io.CopyN(&end, log, tailBytes)
	return end.lines()
}

// tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p[max(len(p)-tailBytes, 0):]...)
	t.text = t.text[max(len(t.text)-tailBytes, 0):]
	return len(p), nil
}

func (t *tail) lines() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	lines := strings.FieldsFunc(string(t.text), func(c rune) bool { return c == '\n' || c == '\r' })
	return lines[max(len(lines)-tailLines, 0):]
}

// sink takes the redacted output. It never fails, so that a full disk does not block or kill the command.
type sink struct{ log *Log }

func (s sink) Write(p []byte) (int, error) {
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	_, err := s.log.file.Write(p)
	s.log.err = cmp.Or(s.log.err, err)
	if s.log.Echo != nil {
		_, _ = s.log.Echo.Write(p) // the file has the output
	}
	return len(p), nil
}

// copyFrom logs what a command writes to a pipe. The function that it returns waits for the last output, and closes the pipe.
func (l *Log) copyFrom(pipe *os.File, end *tail) (finish func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		writer := l.redactor.Writer(io.MultiWriter(sink{l}, end))
		_, _ = io.Copy(writer, pipe) // it ends when either end of the pipe is closed
		_ = writer.Flush()           // a sink does not fail
	}()
	return func() {
		// A daemon that has left the command's process group may hold the pipe open for good.
		giveUp := time.AfterFunc(outputDelay, func() { _ = pipe.Close() })
		defer giveUp.Stop()
		<-done
		_ = pipe.Close() // only read from
	}
}
