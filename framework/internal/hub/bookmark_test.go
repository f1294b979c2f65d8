package hub

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/internal/times"
)

// Two servers stand behind one address. Lists reach the one at version 100, and watches one that has come to watched.
func TestABookmarkProvesNothingBeyondItsOwnVersion(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	var listed, watched atomic.Int64
	listed.Store(10)
	watched.Store(20)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case !strings.HasSuffix(r.URL.Path, "/pods"):
			_, _ = fmt.Fprint(w, `{"resources":[{"name":"pods","kind":"Pod"}]}`)
		case !r.URL.Query().Has("watch"):
			_, _ = fmt.Fprintf(w, `{"metadata":{"resourceVersion":"%d"},"items":[]}`, listed.Load())
		default:
			for times.Sleep(r.Context(), 20*time.Millisecond) {
				_, _ = fmt.Fprintf(w, `{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"%d"}}}`, watched.Load())
				w.(http.Flusher).Flush()
			}
		}
	}))
	t.Cleanup(server.Close)
	h, err := Connect(&rest.Config{Host: server.URL}, NewJournal(nil))
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(h.Close)
	sub := h.Subscribe(h.NewLoop(), podKey(), func(Event) {})
	g.Expect(sub.Sync(t.Context())).To(Succeed())

	listed.Store(100)
	mark, err := sub.Reach(t.Context())
	g.Expect(err).NotTo(HaveOccurred())
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	g.Expect(sub.Prove(ctx, mark)).To(MatchError(ContainSubstring("catching up with Pod")))
	watched.Store(100)
	g.Expect(sub.Prove(t.Context(), mark)).To(Succeed())
}

func TestATimerFiresBeforeAnEntryThatIsStampedAfterIt(t *testing.T) {
	var order []any
	loop, sub := manualStream(t, func(e Event) { order = append(order, e.New) })
	now := loop.hub.Now()
	loop.At(now.Add(time.Hour), func() { order = append(order, loop.Now().Sub(now)) })
	sub.stream.Put(Record{Value: "before"}, now, time.Time{})
	sub.stream.Put(Record{Value: "after"}, now.Add(2*time.Hour), time.Time{})
	loop.Do(func() {})
	NewWithT(t).Expect(order).To(HaveExactElements("before", time.Hour, "after"))
}
