package hub

import (
	"context"
	"time"

	"github.com/plimsoll/plimsoll/framework/internal/journalfile"
)

// Feed keeps a [Stream] filled: from an API server, from a recording, or from a test.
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

	// began is when the catch-up began.
	began time.Time
	// served and listVersion are what the catch-up's list found.
	served      bool
	listVersion string
}

// source is where a hub's feeds come from. It is all that differs between a live run and a replay.
type source interface {
	// attach gives a new subscription its feed, and perhaps a shared stream in place of its own. The hub's lock is held.
	attach(h *Hub, sub *Subscription)
	// detach follows the end of a subscription. The hub's lock is held.
	detach(h *Hub, sub *Subscription)
	// listen calls begin when a loop is to start hearing of a topic.
	listen(h *Hub, loop *Loop, topic string, begin func())
}

// liveSource starts a feed for each selection, and stops the feed when its last subscription ends.
type liveSource struct {
	newFeed func(*Stream) Feed
}

func (l liveSource) attach(h *Hub, sub *Subscription) {
	key := sub.stream.key
	if h.streams[key] == nil {
		l.open(h, sub.stream)
	}
	sub.stream = h.streams[key]
	if sub.loop.addSubscription(sub) {
		sub.stream.add(sub)
	} else {
		l.detach(h, sub)
	}
}

func (l liveSource) open(h *Hub, stream *Stream) {
	h.streams[stream.key] = stream
	stream.id = h.journal.NextID()
	if stream.id != 0 {
		h.journal.Note(journalfile.Opened, stream.id, Opening{h.Cluster, stream.key})
	}
	stream.feed = l.newFeed(stream)
}

func (liveSource) detach(h *Hub, sub *Subscription) {
	stream := sub.stream
	if h.streams[stream.key] == stream && stream.unused() {
		delete(h.streams, stream.key)
		stream.stop()
	}
}

func (liveSource) listen(_ *Hub, _ *Loop, _ string, begin func()) { begin() }
