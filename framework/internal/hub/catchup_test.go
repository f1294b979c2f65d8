package hub

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
)

func podKey() Key {
	return Key{View: &View{
		New:  func() runtime.Object { return &corev1.Pod{} },
		Slim: func(object runtime.Object, _ Identity) any { return object.(*corev1.Pod).ResourceVersion },
	}}
}

func manualStream(t *testing.T, handle func(Event)) (*Loop, *Subscription) {
	h := NewManual(NewJournal(nil), func(*Stream) Feed { return idleFeed{} }, func(*Loop) {})
	t.Cleanup(h.Close)
	loop := h.NewLoop()
	return loop, h.Subscribe(loop, podKey(), handle)
}

func podAt(version int64) string {
	return fmt.Sprintf(`{"metadata":{"name":"a","uid":"a","resourceVersion":"%d"}}`, version)
}

// onePodServer lists one pod at the version given. Its first watch is silent, and later ones send replay.
func onePodServer(t *testing.T, version *atomic.Int64, replay ...int64) *Hub {
	var watches atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case !strings.HasSuffix(r.URL.Path, "/pods"):
			_, _ = fmt.Fprint(w, `{"resources":[{"name":"pods","kind":"Pod"}]}`)
		case !r.URL.Query().Has("watch"):
			v := version.Load()
			_, _ = fmt.Fprintf(w, `{"metadata":{"resourceVersion":"%d"},"items":[%s]}`, v, podAt(v))
		default:
			if watches.Add(1) > 1 {
				for _, v := range replay {
					_, _ = fmt.Fprintf(w, `{"type":"MODIFIED","object":%s}`, podAt(v))
				}
			}
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		}
	}))
	t.Cleanup(server.Close)
	h, err := Connect(&rest.Config{Host: server.URL}, NewJournal(nil))
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	t.Cleanup(h.Close)
	return h
}

func TestCatchUpFailsOnAServerThatWentBack(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	var version atomic.Int64
	version.Store(100)
	h := onePodServer(t, &version)
	sub := h.Subscribe(h.NewLoop(), podKey(), func(Event) {})
	g.Expect(sub.CatchUp(t.Context(), false)).To(Succeed())

	version.Store(50)
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	g.Expect(sub.CatchUp(ctx, false)).To(MatchError(ContainSubstring("catching up with Pod")))
}

func TestEventsAfterAnOldNudgeAreLateToo(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	var version atomic.Int64
	version.Store(100)
	h := onePodServer(t, &version, 101, 102)
	loop := h.NewLoop()
	var last Event
	sub := h.Subscribe(loop, podKey(), func(e Event) { last = e })
	g.Expect(sub.Sync(t.Context())).To(Succeed())

	happened := time.Now()
	version.Store(102)
	sub.stream.feed.(*reflector).replaceRequests <- versionReading{"101", happened.Add(-time.Second)}
	g.Expect(loop.Wait(t.Context(), func() bool { return last.New == "102" })).To(Succeed())
	g.Expect(last.Earliest).To(BeTemporally("<", happened))
}

func TestStoppingAWatchIsNoBlindSpell(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	h := onePodServer(t, new(atomic.Int64))
	sub := h.Subscribe(h.NewLoop(), podKey(), func(Event) {})
	g.Expect(sub.Sync(t.Context())).To(Succeed())
	h.Close()
	g.Expect(sub.stream.openSpell()).To(BeEmpty())
}

func TestARefusalThatPassesStillFailsTheWaitThatItEnded(t *testing.T) {
	_, sub := manualStream(t, func(Event) {})
	s, refusal := sub.stream, errors.New("forbidden")
	err := s.await(t.Context(), func() bool { return false }, 0, func() {
		s.Refuse(refusal)
		s.Ready(true)
	})
	NewWithT(t).Expect(err).To(MatchError(refusal))
}

func TestKindThatAppearedInABlindSpellLostItsHistory(t *testing.T) {
	loop, sub := manualStream(t, func(Event) {})
	s, since := sub.stream, time.Now()
	s.Replace(nil, "", since)
	s.Ready(false)
	s.BeginSpell(Resume, since)
	s.Replace(nil, "7", since)
	loop.Do(func() {})
	NewWithT(t).Expect(sub.Sight().Spells).To(ConsistOf(HaveField("Lossy", true)))
}

func TestUpdateWithNoVersionIsNotTakenForARepeat(t *testing.T) {
	var seen []any
	loop, sub := manualStream(t, func(e Event) { seen = append(seen, e.New) })
	sub.stream.Put(Record{Value: "first"}, time.Now(), time.Time{})
	sub.stream.Put(Record{Value: "second"}, time.Now(), time.Time{})
	loop.Do(func() {})
	NewWithT(t).Expect(seen).To(HaveExactElements("first", "second"))
}

// An overloaded server ends a short watch on time, with events still unsent.
func TestEmptyWatchesNeverSkipABacklog(t *testing.T) {
	g := NewWithT(t)
	_, sub := manualStream(t, func(Event) {})
	s := sub.stream
	s.Replace(nil, "10", time.Now())
	s.Ready(true)
	s.BeginSpell(Resume, time.Now())
	r := &reflector{stream: s, resourceVersion: "10", backlogEnd: "99", backlogDone: make(chan struct{})}
	for range emptyWatchesForProof {
		g.Expect(s.openSpell()).To(HaveLen(1))
		r.endedOnTime("10", time.Now())
		g.Expect(r.resourceVersion).To(Equal("10"))
		g.Expect(s.passed(99)).To(BeFalse())
	}
	g.Expect(s.openSpell()).To(BeEmpty())
}
