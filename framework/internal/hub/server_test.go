package hub

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/internal/times"
)

// fakeServer serves pods with no network, so that a test can run on the fake clock of package synctest.
type fakeServer struct {
	// version is the version of a list. If hasPod is set, a list holds one pod of that version.
	version atomic.Int64
	hasPod  bool
	// watch writes the events of the nth watch, from 1. The watch ends at its timeout, as a real one does.
	watch func(ctx context.Context, n int64, events io.Writer)
	// changeLog may be nil.
	changeLog ChangeLog

	// versionReads are the lists of at most one object.
	discoveries, lists, versionReads, watches atomic.Int64
}

func podAt(version int64) string {
	return fmt.Sprintf(`{"metadata":{"name":"a","uid":"a","resourceVersion":"%d"}}`, version)
}

func sendEvent(events io.Writer, eventType string, version int64) {
	_, _ = fmt.Fprintf(events, `{"type":%q,"object":%s}`, eventType, podAt(version)) // the client may have left
}

// sendBookmark sends a bookmark when a real server does, which is two seconds before the watch ends.
func sendBookmark(ctx context.Context, events io.Writer, version func() int64) {
	end, _ := ctx.Deadline()
	if times.Sleep(ctx, time.Until(end)-2*time.Second) {
		sendEvent(events, "BOOKMARK", version())
	}
}

func (s *fakeServer) RoundTrip(request *http.Request) (*http.Response, error) {
	query := request.URL.Query()
	var body io.ReadCloser
	switch {
	case !strings.HasSuffix(request.URL.Path, "/pods"):
		s.discoveries.Add(1)
		body = io.NopCloser(strings.NewReader(`{"resources":[{"name":"pods","kind":"Pod"}]}`))
	case query.Has("watch"):
		body = s.openWatch(request.Context(), query)
	default:
		body = io.NopCloser(strings.NewReader(s.list(query)))
	}
	return &http.Response{StatusCode: http.StatusOK, Body: body}, nil
}

func (s *fakeServer) list(query url.Values) string {
	if query.Get("limit") == "1" {
		s.versionReads.Add(1)
	} else {
		s.lists.Add(1)
	}
	version, items := s.version.Load(), ""
	if s.hasPod {
		items = podAt(version)
	}
	return fmt.Sprintf(`{"metadata":{"resourceVersion":"%d"},"items":[%s]}`, version, items)
}

func (s *fakeServer) openWatch(requestCtx context.Context, query url.Values) io.ReadCloser {
	n := s.watches.Add(1)
	length, _ := time.ParseDuration(query.Get("timeoutSeconds") + "s")
	body, events := io.Pipe()
	go func() {
		ctx, cancel := context.WithTimeout(requestCtx, length)
		defer cancel()
		if s.watch != nil {
			s.watch(ctx, n, events)
		}
		<-ctx.Done()
		events.CloseWithError(requestCtx.Err())
	}()
	return body
}

// connect returns a hub on the server, whose lists are at that version.
func (s *fakeServer) connect(t *testing.T, version int64) *Hub {
	s.version.Store(version)
	h, err := Connect(&rest.Config{Host: "http://127.0.0.1", Transport: s}, s.changeLog, NewJournal(nil))
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	t.Cleanup(h.Close)
	return h
}

func syncedSubscription(t *testing.T, h *Hub, handle func(Event)) *Subscription {
	sub := h.Subscribe(h.NewLoop(), podKey(), handle)
	NewWithT(t).Expect(sub.Sync(t.Context())).To(Succeed())
	return sub
}
