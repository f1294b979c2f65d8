package hub

import (
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll/plimsoll/reports"
)

// Hub shares the streams of one cluster between subscribers.
type Hub struct {
	// Cluster is what the run calls the cluster.
	Cluster string

	journal *Journal
	source  source
	// client is nil unless the hub has an API server.
	client *client
	// wake, if set, stands in for the loops' goroutines, so that a test or a replay decides when handlers run.
	wake func(*Loop)
	// disconnect ends what Connect started.
	disconnect func()
	starvation starvation
	workers    sync.WaitGroup

	mu      sync.Mutex
	closed  bool
	streams map[Key]*Stream
	loops   map[*Loop]struct{}

	// listeners are by topic. The journal's lock guards them.
	listeners map[string][]listener

	trustMu sync.Mutex
	// spells are the blind spells that have ended, and lag is the longest lag of any event.
	spells spells
	lag    time.Duration
}

// NewManual returns a hub with no goroutines. wake is told of each loop that has work for [Loop.Do].
func NewManual(journal *Journal, newFeed func(*Stream) Feed, wake func(*Loop)) *Hub {
	h := newHub(journal, liveSource{newFeed})
	h.wake = wake
	return h
}

func newHub(journal *Journal, source source) *Hub {
	return &Hub{
		journal:    journal,
		source:     source,
		disconnect: func() {},
		streams:    map[Key]*Stream{},
		loops:      map[*Loop]struct{}{},
		listeners:  map[string][]listener{},
	}
}

// Journal returns the journal that the hub shares with the run's other clusters.
func (h *Hub) Journal() *Journal { return h.journal }

// Now reads the journal's clock.
func (h *Hub) Now() time.Time { return h.journal.clock.Now() }

// Subscribe has handle called on loop: first for each object that key selects, and then for every change.
// If key is not valid, or the hub is closed, every wait for the subscription fails.
func (h *Hub) Subscribe(loop *Loop, key Key, handle func(Event)) *Subscription {
	stream, err := newStream(h, key)
	sub := &Subscription{loop: loop, stream: stream, handle: handle}

	h.mu.Lock()
	defer h.mu.Unlock()
	if err == nil && h.closed {
		err = errClosed
	}
	if err == nil {
		h.source.attach(h, sub)
		return sub
	}
	stream.Refuse(err)
	if loop.addSubscription(sub) {
		stream.add(sub)
	}
	return sub
}

func (h *Hub) unsubscribe(sub *Subscription) {
	h.mu.Lock()
	defer h.mu.Unlock()
	sub.stream.remove(sub)
	h.source.detach(h, sub)
}

// Write is an object as a write returned it.
type Write struct {
	APIVersion, Kind, Namespace, Name, ResourceVersion string
	Labels                                             map[string]string
}

// Wrote tells the streams that select an object of the run's write to it. A catch-up then waits for that write,
// and the time until a watch shows the write is the watch's lag.
func (h *Hub) Wrote(w Write) {
	kind := schema.FromAPIVersionAndKind(w.APIVersion, w.Kind).GroupKind()
	h.Announce(WritesTopic, w.Kind)
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range h.streams {
		if s.key.FieldSelector == "" && s.Selects(kind, w.Namespace, w.Name, w.Labels) {
			s.expectWrite(parseVersion(w.ResourceVersion))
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
	h.disconnect()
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
