package redact

import (
	"bytes"
	"io"
	"strings"
	"sync"
)

const (
	// maxPending is how much a Writer holds back while it waits for the end of a line, a private key or a block.
	maxPending = 128 << 10
	// overlap is how much of a longer line stays held back, so that a secret at its end is seen whole.
	overlap = 16 << 10
)

// Writer redacts a stream line by line, so that it finds a secret that is split over two writes.
// It is safe for concurrent use.
type Writer struct {
	redactor *Redactor
	out      io.Writer

	mu      sync.Mutex
	pending []byte
	// previous is the end of what was passed on. A name there can make a secret of a value on the next line.
	previous string
}

// Writer returns a writer that passes whole lines on to out. Call Flush at the end.
func (r *Redactor) Writer(out io.Writer) *Writer { return &Writer{redactor: r, out: out} }

func (w *Writer) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pending = append(w.pending, p...)
	ready := 0
	if bytes.ContainsAny(p, "\r\n") {
		ready = beforeOpenKey(w.pending[:bytes.LastIndexAny(w.pending, "\r\n")+1])
		ready = beforeOpenBlock(string(w.pending[:ready]))
	}
	if len(w.pending)-ready > maxPending {
		ready = len(w.pending) - overlap
	}
	if err := w.pass(ready); err != nil {
		return 0, err
	}
	return len(p), nil
}

// beforeOpenKey returns the length of the lines that come before a private key whose end has not arrived.
func beforeOpenKey(lines []byte) int {
	const longestKey = 16 << 10
	begin := bytes.LastIndex(lines, []byte(pemBegin))
	if begin < 0 || len(lines)-begin > longestKey {
		return len(lines)
	}
	if !privateKeyHeader.Match(lines[begin:]) || bytes.Contains(lines[begin:], []byte(pemEnd)) {
		return len(lines)
	}
	return bytes.LastIndexAny(lines[:begin], "\r\n") + 1
}

// Flush passes on a last line that has no end.
func (w *Writer) Flush() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.pass(len(w.pending))
}

// pass writes out the first n pending bytes, and the rest of a secret that begins among them.
func (w *Writer) pass(n int) error {
	if n == 0 {
		return nil
	}
	text := w.previous + string(w.pending)
	done, end := len(w.previous), len(w.previous)+n
	var out strings.Builder
	for _, s := range w.redactor.find(text) {
		if s.end > done && s.start < end {
			out.WriteString(text[done:max(s.start, done)])
			out.WriteString(Mark)
			done = s.end
			end = max(end, s.end)
		}
	}
	out.WriteString(text[done:end])
	w.pending = append(w.pending[:0], text[end:]...)
	w.previous = strings.Clone(text[max(end-2*longestName, 0):end])
	_, err := io.WriteString(w.out, out.String())
	return err
}
