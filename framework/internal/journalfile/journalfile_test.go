package journalfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	. "github.com/onsi/gomega"
)

func entries(n int) (all []Entry) {
	random := rand.NewChaCha8([32]byte{})
	for i := range n {
		data := make([]byte, 100)
		_, _ = random.Read(data)
		all = append(all, Entry{Kind: Put, Flags: Partial, ID: i, At: time.Unix(1000, int64(i)), Late: time.Duration(i), Data: data})
	}
	return all
}

func write(file io.Writer, limit int64, all []Entry) error {
	w, err := NewWriter(file, limit, nil)
	if err != nil {
		return err
	}
	for _, e := range all {
		w.Add(e)
	}
	return w.Close()
}

func read(data []byte) (all []Entry, err error) {
	err = Read(bytes.NewReader(data), func(e Entry) error {
		e.Data = slices.Clone(e.Data)
		all = append(all, e)
		return nil
	})
	return all, err
}

func packed(plain []byte) []byte {
	encoder, _ := zstd.NewWriter(nil, zstd.WithWindowSize(window), zstd.WithSingleSegment(false))
	return encoder.EncodeAll(plain, nil)
}

func TestNoDamageToAFileGoesUnnoticed(t *testing.T) {
	g := NewWithT(t)
	var file bytes.Buffer
	g.Expect(write(&file, 1<<20, entries(3))).To(Succeed())
	g.Expect(read(file.Bytes())).To(Equal(entries(3)))
	for at := range file.Len() {
		_, err := read(file.Bytes()[:at])
		g.Expect(err).To(MatchError(ErrCut), "cut at %d", at)

		flipped := slices.Clone(file.Bytes())
		flipped[at] ^= 0x04
		if all, err := read(flipped); err == nil {
			g.Expect(all).To(Equal(entries(3)), "flipped at %d", at)
		}
	}
}

func TestALimitEndsTheRecordingAndSaysSo(t *testing.T) {
	g := NewWithT(t)
	var file bytes.Buffer
	g.Expect(write(&file, 2048, entries(100))).To(MatchError("it reached its limit of 2KiB"))
	g.Expect(file.Len()).To(BeNumerically("<=", 2048))
	_, err := read(file.Bytes())
	g.Expect(err).To(MatchError("the recording ends early: it reached its limit of 2KiB"))
}

type stuckDisk struct{ freed chan struct{} }

func (d stuckDisk) Write([]byte) (int, error) {
	<-d.freed
	return 0, errors.New("no space left on device")
}

func TestAddDoesNotWaitForTheDisk(t *testing.T) {
	g, disk := NewWithT(t), stuckDisk{make(chan struct{})}
	w, err := NewWriter(disk, 1<<30, nil)
	g.Expect(err).NotTo(HaveOccurred())
	for _, e := range entries(50_000) {
		w.Add(e)
	}
	close(disk.freed)
	g.Expect(w.Close()).To(MatchError("no space left on device"))
}

func TestOtherFilesGetAClearMessage(t *testing.T) {
	header := binary.AppendUvarint([]byte(magic), Version)
	bomb := packed(header)
	nothing := packed(appendEntry(nil, Entry{Kind: Put, At: time.Unix(0, 0), Data: make([]byte, maxEntry)}, 0))
	for message, file := range map[string][]byte{
		"not a Plimsoll recording": []byte(`{"schemaVersion": 1}`),
		"use a newer plimsoll":     packed(binary.AppendUvarint([]byte(magic), Version+1)),
		"is no kind of entry":      packed(append(slices.Clone(header), 99, 0, 0, 0, 0, 0)),
		"it claims":                packed(binary.AppendUvarint(append(slices.Clone(header), byte(Put), 0, 0, 0, 0), 1<<40)),
		"inflates to more than":    append(bomb, bytes.Repeat(nothing, 1000)...),
	} {
		NewWithT(t).Expect(Read(bytes.NewReader(file), func(Entry) error { return nil })).To(MatchError(ContainSubstring(message)))
	}
}

// FuzzRead packs its input, as random bytes would not get past the checksum.
func FuzzRead(f *testing.F) {
	f.Add(appendEntry(nil, entries(1)[0], 0))
	f.Fuzz(func(t *testing.T, plain []byte) {
		all, _ := read(packed(append(binary.AppendUvarint([]byte(magic), Version), plain...)))
		if !slices.IsSortedFunc(all, func(a, b Entry) int { return a.At.Compare(b.At) }) {
			t.Error("time went back")
		}
	})
}

func TestARecordingThatPacksVeryWellStillOpens(t *testing.T) {
	same := Entry{Kind: Put, At: time.Unix(1, 0), Data: make([]byte, maxEntry)}
	const count = freeBytes/maxEntry + 3
	var file bytes.Buffer
	if err := write(&file, 1<<20, slices.Repeat([]Entry{same}, count)); err != nil {
		t.Fatal(err)
	}
	got := 0
	if err := Read(&file, func(Entry) error { got++; return nil }); err != nil || got != count {
		t.Errorf("read %d of %d entries: %v", got, count, err)
	}
}

// frameList keeps each frame, as the writer gives one in each call.
type frameList chan []byte

func (l frameList) Write(frame []byte) (int, error) {
	l <- slices.Clone(frame)
	return len(frame), nil
}

func TestAMissingOrMisplacedFrameIsNoticed(t *testing.T) {
	g, written := NewWithT(t), make(frameList, 1)
	w, err := NewWriter(written, 1<<20, nil)
	g.Expect(err).NotTo(HaveOccurred())
	var frames [][]byte
	for i := range 3 {
		w.Add(Entry{Kind: Put, At: time.Unix(int64(i), 0), Data: make([]byte, window)}) // which fills a frame
		frames = append(frames, <-written)
	}
	g.Expect(w.Close()).To(Succeed())
	a, b, c, end := frames[0], frames[1], frames[2], <-written
	g.Expect(read(slices.Concat(a, b, c, end))).To(HaveLen(3))
	for _, damaged := range [][][]byte{{a, c, end}, {a, b, end}, {a, c, b, end}, {a, b, b, c, end}, {a, c}} {
		_, err := read(slices.Concat(damaged...))
		g.Expect(err).To(MatchError(errFrameMissing))
	}
}

func TestAMissingFrameOfVersion1IsNoticedByItsTime(t *testing.T) {
	g := NewWithT(t)
	first := packed(appendEntry(binary.AppendUvarint([]byte(magic), 1), Entry{Kind: Put, At: time.Unix(1, 0)}, 0))
	second := packed(appendEntry(nil, Entry{Kind: Put, At: time.Unix(3, 0)}, 1e9))
	caught := appendEntry(nil, Entry{Kind: Caught, At: time.Unix(4, 0), Data: []byte(`{"Began": "1970-01-01T00:00:03.9Z"}`)}, 3e9)
	last := packed(appendEntry(caught, Entry{Kind: Ended, At: time.Unix(0, 0)}, 0))
	g.Expect(read(slices.Concat(first, second, last))).To(HaveLen(3))
	_, err := read(slices.Concat(first, last))
	g.Expect(err).To(MatchError(errFrameMissing))
}
