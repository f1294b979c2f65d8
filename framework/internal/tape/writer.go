package tape

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/plimsoll/plimsoll/reports"
)

const (
	// flushEvery bounds what a kill loses.
	flushEvery = 500 * time.Millisecond
	// maxBacklog bounds the memory that a slow disk costs. It has room for the first list of a large cluster.
	maxBacklog = 256 << 20
	// farewell is the room that is kept for the last entry.
	farewell = 512
)

// Writer compresses and writes in the background, so that Add never waits for a disk.
type Writer struct {
	file    io.Writer
	limit   int64
	encoder *zstd.Encoder
	full    chan struct{}
	closing chan struct{}
	done    chan struct{}

	mu      sync.Mutex
	pending []byte
	last    int64
	// cut is why the recording ended early.
	cut error
}

// NewWriter starts a recording of at most limit bytes.
func NewWriter(file io.Writer, limit int64) (*Writer, error) {
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(window), zstd.WithLowerEncoderMem(true), zstd.WithSingleSegment(false))
	if err != nil {
		return nil, err
	}
	w := &Writer{
		file: file, limit: limit, encoder: encoder, pending: binary.AppendUvarint([]byte(magic), Version),
		full: make(chan struct{}, 1), closing: make(chan struct{}), done: make(chan struct{}),
	}
	go w.run()
	return w, nil
}

// Add appends an entry, which must not be older than the one before. It keeps no reference to the data.
func (w *Writer) Add(e Entry) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.cut != nil:
		return
	case len(e.Data) > maxEntry:
		w.cut = fmt.Errorf("an entry had more than %s", reports.Bytes.Format(maxEntry))
	case len(w.pending) > maxBacklog:
		w.cut = errors.New("the disk could not keep up")
	default:
		w.pending, w.last = appendEntry(w.pending, e, w.last), e.At.UnixNano()
	}
	if len(w.pending) >= window {
		select {
		case w.full <- struct{}{}:
		default:
		}
	}
}

func (w *Writer) run() {
	defer close(w.done)
	ticks := time.NewTicker(flushEvery)
	defer ticks.Stop()
	var batch, frame []byte
	var written int64
	var cut error
	for last := false; !last; {
		select {
		case <-ticks.C:
		case <-w.full:
		case <-w.closing:
			last = true
		}
		if cap(batch) > 2*window {
			batch = nil // a burst must not pin its memory
		}
		w.mu.Lock()
		batch, w.pending, cut = w.pending, batch[:0], w.cut
		w.mu.Unlock()
		if len(batch) > 0 {
			frame = w.encoder.EncodeAll(batch, frame[:0])
			if written+int64(len(frame)) > w.limit-farewell {
				cut = fmt.Errorf("it reached its limit of %s", reports.Bytes.Format(float64(w.limit)))
			} else if _, err := w.file.Write(frame); err != nil {
				w.stop(err)
				return
			} else {
				written += int64(len(frame))
			}
		}
		last = last || cut != nil
	}
	w.stop(w.writeEnd(cut, written == 0))
}

func (w *Writer) writeEnd(cut error, empty bool) error {
	var batch []byte
	if empty {
		batch = binary.AppendUvarint([]byte(magic), Version)
	}
	end := Entry{Kind: Ended, At: time.Unix(0, 0)}
	if cut != nil {
		end.Data = []byte(cut.Error())
	}
	_, err := w.file.Write(w.encoder.EncodeAll(appendEntry(batch, end, 0), nil))
	return errors.Join(cut, err)
}

var errClosed = errors.New("it is closed")

func (w *Writer) stop(cut error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.cut, w.pending = cut, nil; cut == nil {
		w.cut = errClosed
	}
}

// Close writes what is left, and returns why the recording ended early, if it did. Call it once.
func (w *Writer) Close() error {
	close(w.closing)
	if <-w.done; errors.Is(w.cut, errClosed) {
		return nil
	}
	return w.cut
}
