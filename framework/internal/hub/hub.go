// Package hub owns every watch of one cluster and hands its events to loops.
//
// A Stream holds the slim records of one selection and fans changes out. A Feed fills
// it: from an API server, or by hand in tests. A Loop runs one measurement's handlers.
package hub

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll/plimsoll/reports"
)

// Clock stamps events and drives timers.
type Clock interface {
	Now() time.Time
	AfterFunc(d time.Duration, f func()) (stop func() bool)
}

type systemClock struct{}

func (systemClock) Now() time.Time { return time.Now() }

func (systemClock) AfterFunc(d time.Duration, f func()) func() bool { return time.AfterFunc(d, f).Stop }

// Feed keeps a Stream filled.
type Feed interface {
	// CatchUp returns once the stream holds all that happened before the call.
	CatchUp(ctx context.Context, history bool) error
	Stop()
}

// Hub shares streams between subscribers.
type Hub struct {
	clock Clock
	feed  func(*Stream) Feed
	// wake, if set, stands in for the loops' goroutines, so that tests decide when handlers run.
	wake    func(*Loop)
	release func()
	starved starvation
	workers sync.WaitGroup

	mu      sync.Mutex
	closed  bool
	streams map[Key]*Stream
	loops   map[*Loop]struct{}

	trustMu sync.Mutex
	spells  spells
	lag     time.Duration
}

// NewManual returns a hub with no goroutines. wake is told of each loop that has work for Loop.Do.
func NewManual(clock Clock, feed func(*Stream) Feed, wake func(*Loop)) *Hub {
	h := newHub(clock)
	h.feed, h.wake = feed, wake
	return h
}

func newHub(clock Clock) *Hub {
	return &Hub{clock: clock, release: func() {}, streams: map[Key]*Stream{}, loops: map[*Loop]struct{}{}}
}

// Clock returns the hub's clock.
func (h *Hub) Clock() Clock { return h.clock }

// Subscribe has handle called on loop for the stream's snapshot, and then for its changes.
func (h *Hub) Subscribe(loop *Loop, key Key, handle func(Event)) *Subscription {
	sub := &Subscription{loop: loop, handle: handle}
	stream, err := newStream(h, key)
	sub.stream = stream

	h.mu.Lock()
	defer h.mu.Unlock()
	if err == nil && h.closed {
		err = errClosed
	}
	if err != nil {
		stream.Refuse(err)
	} else if shared, ok := h.streams[stream.key]; ok {
		sub.stream = shared
	} else {
		h.streams[stream.key] = stream
		stream.feed = h.feed(stream)
	}
	if loop.adopt(sub) {
		sub.stream.add(sub)
	} else {
		h.dropIfUnused(sub.stream)
	}
	return sub
}

func (h *Hub) unsubscribe(sub *Subscription) {
	h.mu.Lock()
	defer h.mu.Unlock()
	sub.stream.remove(sub)
	h.dropIfUnused(sub.stream)
}

func (h *Hub) dropIfUnused(s *Stream) {
	if h.streams[s.key] == s && s.unused() {
		delete(h.streams, s.key)
		s.stop()
	}
}

// Write is an object as a write returned it.
type Write struct {
	APIVersion, Kind, Namespace, Name, ResourceVersion string
	Labels                                             map[string]string
}

// Wrote makes each stream that selects the object owe that write.
func (h *Hub) Wrote(w Write) {
	kind := schema.FromAPIVersionAndKind(w.APIVersion, w.Kind).GroupKind()
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range h.streams {
		if s.key.FieldSelector == "" && s.Selects(kind, w.Namespace, w.Name, w.Labels) {
			s.owe(parseVersion(w.ResourceVersion))
		}
	}
}

// Trust returns the blind spells, open ones included, and the longest lag.
func (h *Hub) Trust() reports.Trust {
	var open []reports.BlindSpell
	h.mu.Lock()
	for _, s := range h.streams {
		open = append(open, s.openSpell()...)
	}
	h.mu.Unlock()

	h.trustMu.Lock()
	defer h.trustMu.Unlock()
	all := append(slices.Clone(h.spells), open...)
	slices.SortStableFunc(all, func(a, b reports.BlindSpell) int { return a.Started.Compare(b.Started) })
	return reports.Trust{BlindSpells: all, WatchLagSeconds: h.lag.Seconds()}
}

func (h *Hub) recordSpell(spell reports.BlindSpell) {
	h.trustMu.Lock()
	defer h.trustMu.Unlock()
	h.spells.add(spell)
}

func (h *Hub) recordLag(lag time.Duration) {
	h.trustMu.Lock()
	defer h.trustMu.Unlock()
	h.lag = max(h.lag, lag)
}

// Close ends every loop and stream, and waits for their goroutines.
func (h *Hub) Close() {
	h.mu.Lock()
	h.closed = true
	loops, streams := h.loops, h.streams
	h.loops, h.streams = map[*Loop]struct{}{}, map[Key]*Stream{}
	h.mu.Unlock()

	for _, s := range streams {
		s.stop()
	}
	for loop := range loops {
		loop.Close()
	}
	h.release()
	h.workers.Wait()
}

// Waiting reports whether anything waits on one of the hub's loops for an event or a timer.
func (h *Hub) Waiting() (waiting bool) {
	h.mu.Lock()
	loops := slices.Collect(maps.Keys(h.loops))
	h.mu.Unlock()
	for _, l := range loops {
		l.Do(func() { waiting = waiting || len(l.waiters) > 0 })
	}
	return waiting
}
