// Package hub owns every watch of one cluster and hands its events to loops.
//
// A Stream holds the slim records of one selection and fans changes out. A Feed fills it: from an API
// server, or by hand in tests. The Journal orders what all streams tell. A Loop runs one measurement's handlers.
package hub

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll/plimsoll/framework/internal/tape"
	"github.com/plimsoll/plimsoll/reports"
)

// Feed keeps a Stream filled.
type Feed interface {
	// CatchUp returns once the stream has passed through the state that the cluster had at the call.
	CatchUp(ctx context.Context) (Mark, error)
	// Prove returns once the stream has had every event up to the mark, also of objects that came and went.
	Prove(ctx context.Context, mark Mark) error
	Stop()
}

// Mark is how far the cluster had come at a catch-up.
type Mark struct {
	// Version is 0 where versions cannot be compared.
	Version uint64
	served  bool
	server  serverMark
}

// Hub shares streams between subscribers.
type Hub struct {
	// Cluster is what the run calls the cluster.
	Cluster string
	// player is set in a replay.
	player *Player

	journal *Journal
	feed    func(*Stream) Feed
	// client is nil on a manual hub.
	client *client
	// wake, if set, stands in for the loops' goroutines, so that tests decide when handlers run.
	wake    func(*Loop)
	release func()
	starved starvation
	workers sync.WaitGroup

	mu      sync.Mutex
	closed  bool
	streams map[Key]*Stream
	loops   map[*Loop]struct{}

	// listeners is guarded by the journal's lock.
	listeners map[string][]listener

	trustMu sync.Mutex
	spells  spells
	lag     time.Duration
}

// NewManual returns a hub with no goroutines. wake is told of each loop that has work for Loop.Do.
func NewManual(journal *Journal, feed func(*Stream) Feed, wake func(*Loop)) *Hub {
	h := newHub(journal)
	h.feed, h.wake = feed, wake
	return h
}

func newHub(journal *Journal) *Hub {
	return &Hub{journal: journal, release: func() {}, streams: map[Key]*Stream{}, loops: map[*Loop]struct{}{}, listeners: map[string][]listener{}}
}

// Journal returns the journal that the hub shares with the run's other clusters.
func (h *Hub) Journal() *Journal { return h.journal }

// Now reads the journal's clock.
func (h *Hub) Now() time.Time { return h.journal.clock.Now() }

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
	if err == nil && h.player != nil {
		if loop.adopt(sub) {
			h.player.subscribe(h, sub)
		}
		return sub
	}
	if err != nil {
		stream.Refuse(err)
	} else if shared, ok := h.streams[stream.key]; ok {
		sub.stream = shared
	} else {
		h.streams[stream.key] = stream
		if stream.id = h.journal.NextID(); stream.id != 0 {
			h.journal.Note(tape.Opened, stream.id, Opening{h.Cluster, stream.key})
		}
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
	if h.player != nil && sub.stream.feed != nil {
		sub.stream.feed.Stop()
	}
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
	h.Announce(WritesTopic, w.Kind)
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

func (h *Hub) allLoops() []*Loop {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Keys(h.loops))
}

// Watching reports whether any stream is open.
func (h *Hub) Watching() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.streams) > 0
}

// Waiting reports whether anything waits on one of the hub's loops for an event or a timer.
func (h *Hub) Waiting() (waiting bool) {
	for _, l := range h.allLoops() {
		l.Do(func() { waiting = waiting || len(l.waiters) > 0 })
	}
	return waiting
}
