package journalfile

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/klauspost/compress/zstd"
)

// ErrCut marks a recording that ends before its run did. The entries before that are good.
var ErrCut = errors.New("the recording ends early")

// counter counts the bytes that are read through it.
type counter struct {
	io.Reader
	bytes int64
}

func (c *counter) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.bytes += int64(n)
	return n, err
}

// Read calls each for every entry of the journal. After an error other than ErrCut, none of them can be trusted.
// An entry's data lasts until the next call.
func Read(file io.Reader, each func(Entry) error) error {
	packed := &counter{Reader: file}
	decoder, err := zstd.NewReader(bufio.NewReader(packed), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(8*window))
	if err != nil {
		return err
	}
	defer decoder.Close()
	inflated := &counter{Reader: decoder}
	r := &reader{in: bufio.NewReaderSize(inflated, 64<<10)}
	if err := r.header(); err != nil {
		return err
	}
	for number := 1; ; number++ {
		e, err := r.next()
		if err == nil {
			err = r.check(e)
		}
		if err == nil && inflatesTooFar(inflated.bytes, packed.bytes) {
			err = fmt.Errorf("it inflates to more than %d times its size", maxRatio)
		}
		switch {
		case isTruncation(err):
			return cutBy("its run was killed, or the file was truncated")
		case err != nil:
			return fmt.Errorf("the recording is corrupt at entry %d: %w", number, err)
		case e.Kind == Ended:
			return cutBy(string(e.Data))
		case e.Kind == frameEnd:
			continue
		}
		if err := each(e); err != nil {
			return fmt.Errorf("entry %d: %w", number, err)
		}
	}
}

var errFrameMissing = errors.New("a frame is missing, or out of order")

// check returns an error if an entry shows that the file is not whole.
func (r *reader) check(e Entry) error {
	switch {
	case e.Kind == frameEnd:
		if e.ID != r.frames {
			return errFrameMissing
		}
		r.frames++
	case e.Kind == Caught && r.version == 1:
		// Version 1 does not number its frames. But an entry's time counts from the entry before,
		// so after a missing frame a catch-up seems to end before it began.
		var catchUp struct{ Began time.Time }
		if json.Unmarshal(e.Data, &catchUp) == nil && catchUp.Began.After(e.At) {
			return errFrameMissing
		}
	case e.Kind == Ended:
		return r.expectEnd()
	}
	return nil
}

// expectEnd reads past the last entry, which also checks the last frame's checksum.
func (r *reader) expectEnd() error {
	_, err := r.in.ReadByte()
	switch {
	case err == nil:
		return errors.New("there is more after the last entry")
	case errors.Is(err, io.EOF):
		return nil
	}
	return err
}

func isTruncation(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

func cutBy(reason string) error {
	if reason == "" {
		return nil
	}
	return fmt.Errorf("%w: %s", ErrCut, reason)
}

type reader struct {
	in      *bufio.Reader
	version uint64
	// frames counts those that have ended.
	frames int
	last   int64
	data   []byte
}

func (r *reader) header() error {
	start := make([]byte, len(magic))
	_, err := io.ReadFull(r.in, start)
	switch {
	case isTruncation(err):
		return cutBy("nothing whole was written")
	case errors.Is(err, zstd.ErrMagicMismatch) || err == nil && string(start) != magic:
		return errors.New("it is not a Plimsoll recording")
	case err != nil:
		return fmt.Errorf("the recording is corrupt at its start: %w", err)
	}
	version, err := binary.ReadUvarint(r.in)
	if err != nil || version == 0 {
		return errors.New("the recording is corrupt at its start: it has no version")
	}
	if version > Version {
		return fmt.Errorf("the recording has version %d, and this release reads up to %d: use a newer plimsoll", version, Version)
	}
	r.version = version
	return nil
}

func (r *reader) next() (Entry, error) {
	var head [2]byte
	if _, err := io.ReadFull(r.in, head[:]); err != nil {
		return Entry{}, err
	}
	var numbers [4]uint64
	for i := range numbers {
		number, err := binary.ReadUvarint(r.in)
		if err != nil {
			return Entry{}, err
		}
		numbers[i] = number
	}
	kind, id, elapsed, late, size := Kind(head[0]), numbers[0], numbers[1], numbers[2], numbers[3]
	switch {
	case kind == 0 || kind > lastKind:
		return Entry{}, fmt.Errorf("%d is no kind of entry", kind)
	case size > maxEntry:
		return Entry{}, fmt.Errorf("it claims %d bytes", size)
	case id > math.MaxInt32 || late > math.MaxInt64 || elapsed > uint64(math.MaxInt64-r.last):
		return Entry{}, errors.New("a number is out of range")
	}
	r.last += int64(elapsed)
	r.data = slices.Grow(r.data[:0], int(size))[:size]
	_, err := io.ReadFull(r.in, r.data)
	return Entry{Kind: kind, Flags: Flags(head[1]), ID: int(id), At: time.Unix(0, r.last), Late: time.Duration(late), Data: r.data}, err
}
