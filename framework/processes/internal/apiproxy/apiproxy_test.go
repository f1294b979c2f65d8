package apiproxy

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net/http"
	"testing"
	"time"
)

// dribble reads in pieces of any length.
type dribble struct {
	io.Reader
	random *rand.Rand
}

func (d dribble) Read(p []byte) (int, error) {
	return d.Reader.Read(p[:1+d.random.IntN(min(len(p), 600))])
}

func TestAWatchPassesOnlyWholeEvents(t *testing.T) {
	t.Parallel()
	for _, f := range []framing{lines, lengths} {
		random := rand.New(rand.NewPCG(1, 2))
		var sent, got []byte
		isEnd := map[int]bool{}
		for range 500 {
			sent = append(sent, f.gone(random.Uint64()>>random.IntN(64), 1)...)
			isEnd[len(sent)] = true
		}
		w := &watch{framing: f, upstream: io.NopCloser(dribble{bytes.NewReader(sent), random})}
		for next := w.receive(); next.err == nil; next = w.receive() {
			got = append(got, next.data...)
			if !isEnd[len(got)] || f.decode(w.newest).Type != "ERROR" {
				t.Fatalf("%s: a chunk ends at byte %d, with the event %q", f, len(got), w.newest)
			}
		}
		if !bytes.Equal(got, sent) {
			t.Errorf("%s: %d bytes of %d came through", f, len(got), len(sent))
		}
	}
}

func TestAWriteInBackOffIsAwaited(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		code       int
		minutesAgo []int
		thenTaken  bool
		isAwaited  bool
	}{
		"pauses that double": {http.StatusInternalServerError, []int{20, 19, 17, 13, 5}, false, true},
		"and then success":   {http.StatusInternalServerError, []int{20, 19, 17, 13, 5}, true, false},
		"and then silence":   {http.StatusInternalServerError, []int{60, 59, 57, 53, 45}, false, false},
		"steady pauses":      {http.StatusForbidden, []int{20, 15, 10, 5}, false, false},
		"one conflict":       {http.StatusConflict, []int{1}, false, false},
		"gone already":       {http.StatusNotFound, []int{20, 19, 17, 13, 5}, false, false},
	} {
		a, from := newActivity(), &caller{}
		write := Request{Verb: "update", Resource: "pods", Name: "a", Code: c.code}
		for _, minutes := range c.minutesAgo {
			write.At = time.Now().Add(-time.Duration(minutes) * time.Minute)
			a.noteAnswer(&request{Request: write, caller: from})
		}
		if c.thenTaken {
			write.Code, write.Taken = http.StatusOK, true
			a.noteAnswer(&request{Request: write, caller: from})
		}
		if awaited := a.awaited(); (awaited != "") != c.isAwaited {
			t.Errorf("%s: it awaits %q", name, awaited)
		}
	}
}
