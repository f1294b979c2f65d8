package journalfile

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/plimsoll/plimsoll/internal/redact"
	"github.com/plimsoll/plimsoll/reports"
)

const (
	// flushEvery bounds what a kill loses.
	flushEvery = 500 * time.Millisecond
	// maxBacklog bounds the memory that a slow disk costs. It has room for the first list of a large cluster.
	maxBacklog = 256 << 20
	// endRoom is the part of the limit that is kept for the last entry.
	endRoom = 512
)

// Writer compresses and writes in the background, so that Add never waits for a disk.
type Writer struct {
	file     io.Writer
	limit    int64
	encoder  *zstd.Encoder
	redactor *redact.Redactor
	full     chan struct{}
	closing  chan struct{}
	done     chan struct{}

	// These belong to the goroutine that writes. written and inflated are the file's size, packed and unpacked.
	frame             []byte
	written, inflated int64
	frames            int

	mu      sync.Mutex
	pending []byte
	last    int64
	// cut is why the recording ended early.
	cut error
}

// NewWriter starts a recording of at most limit bytes. redactor has the secrets to keep out of it.
func NewWriter(file io.Writer, limit int64, redactor *redact.Redactor) (*Writer, error) {
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest),
		zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(window), zstd.WithLowerEncoderMem(true), zstd.WithSingleSegment(false))
	if err != nil {
		return nil, err
	}
	w := &Writer{
		file: file, limit: limit, encoder: encoder, redactor: redactor, pending: binary.AppendUvarint([]byte(magic), Version),
		full: make(chan struct{}, 1), closing: make(chan struct{}), done: make(chan struct{}),
	}
	go w.run()
	return w, nil
}

// Redactor returns what an entry's data must pass through before Add.
func (w *Writer) Redactor() *redact.Redactor { return w.redactor }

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
	var batch []byte
	var cut error
	for isLast := false; !isLast && cut == nil; {
		select {
		case <-ticks.C:
		case <-w.full:
		case <-w.closing:
			isLast = true
		}
		batch, cut = w.takePending(batch)
		if len(batch) == 0 {
			continue
		}
		batch = appendFrameEnd(batch, w.frames)
		w.frame = w.encoder.EncodeAll(batch, w.appendPadding(w.frame[:0], len(batch)))
		if w.written+int64(len(w.frame)) > w.limit-endRoom {
			cut = fmt.Errorf("it reached its limit of %s", reports.Bytes.Format(float64(w.limit)))
			break
		}
		if _, err := w.file.Write(w.frame); err != nil {
			w.stop(err)
			return
		}
		w.written += int64(len(w.frame))
		w.frames++
		w.inflated += int64(len(batch))
	}
	w.stop(errors.Join(cut, w.writeEnd(cut)))
}

// takePending returns the entries that wait, and why no more follow them, if so. It reuses the memory of the batch before.
func (w *Writer) takePending(before []byte) (batch []byte, cut error) {
	if cap(before) > 2*window {
		before = nil // a burst must not pin its memory
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	batch, w.pending = w.pending, before[:0]
	return batch, w.cut
}

// appendPadding adds a frame that readers skip, if the next batch could make the file inflate further than [Read] accepts.
// So a run that rewrites one large object over and over still gives a recording that opens.
func (w *Writer) appendPadding(frame []byte, batchSize int) []byte {
	const skippableFrame = 0x184D2A50
	inflated := w.inflated + int64(batchSize) + endRoom
	if !inflatesTooFar(inflated, w.written) {
		return frame
	}
	missing := (inflated-freeBytes)/maxRatio + 1 - w.written
	frame = binary.LittleEndian.AppendUint32(frame, skippableFrame)
	frame = binary.LittleEndian.AppendUint32(frame, uint32(missing))
	return append(frame, make([]byte, missing)...)
}

func (w *Writer) writeEnd(cut error) error {
	var batch []byte
	if w.written == 0 {
		batch = binary.AppendUvarint([]byte(magic), Version)
	}
	batch = appendFrameEnd(batch, w.frames)
	end := Entry{Kind: Ended, At: time.Unix(0, 0)}
	if cut != nil {
		end.Data = []byte(cut.Error())
	}
	_, err := w.file.Write(w.encoder.EncodeAll(appendEntry(batch, end, 0), nil))
	return err
}

var errClosed = errors.New("it is closed")

// stop makes Add drop every further entry.
func (w *Writer) stop(cut error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.cut, w.pending = cmp.Or(cut, errClosed), nil
}

// Close writes what is left, and returns why the recording ended early, if it did. Call it once.
func (w *Writer) Close() error {
	close(w.closing)
	<-w.done
	if errors.Is(w.cut, errClosed) {
		return nil
	}
	return w.cut
}
