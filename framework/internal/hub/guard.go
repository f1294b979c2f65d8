package hub

import (
	"context"
	"io"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/watch"

	"github.com/plimsoll/plimsoll/internal/times"
)

const (
	// silenceLimit is how long a watch may be quiet before it is tested.
	silenceLimit = 5 * time.Second
	// inFlight is how long an event that the server has already sent may take to arrive.
	inFlight = 100 * time.Millisecond
)

// replaced ends a watch that was not known to be broken. It holds a version that the server had reached.
type replaced string

func (replaced) Error() string { return "the watch was replaced" }

// awaitNudge returns, to end the watch, when a catch-up asks for that. A watch with a backlog is left to
// clear it first, or proofs that overlap would keep replacing the watch that each of them waits for.
func (r *reflector) awaitNudge(ctx context.Context, cleared <-chan struct{}) error {
	if cleared != nil {
		select {
		case <-cleared:
		case <-ctx.Done():
			return nil
		}
	}
	for {
		select {
		case <-ctx.Done():
			return nil
		case mark := <-r.nudges:
			if mark.version == "" {
				continue
			}
			// What happened after an old mark was held up too, and must not pass for timely.
			if r.since(mark.at) >= noticeableLag {
				var err error
				if mark.version, err = r.serverVersion(ctx); err != nil {
					return err
				}
			}
			return replaced(mark.version)
		}
	}
}

// awaitStall returns, to end the watch, when it is silent and a witness cannot show that this is right.
func (r *reflector) awaitStall(ctx context.Context, useWitness bool) error {
	for quietSince := r.now(); times.Sleep(ctx, silenceLimit-r.since(quietSince)); quietSince = r.heard() {
		silent := func() bool { return !r.heard().After(quietSince) }
		if useWitness && silent() {
			r.witness(ctx)
			times.Sleep(ctx, inFlight)
		}
		if !silent() {
			continue
		}
		version, err := r.serverVersion(ctx)
		if times.Sleep(ctx, inFlight) && silent() {
			if err != nil {
				return err
			}
			return replaced(version)
		}
	}
	return nil
}

// witness opens a short second watch from where the stream stands. If the first thing that it brings
// is a bookmark, the stream has missed nothing. Unlike a list, this costs the server next to nothing.
func (r *reflector) witness(ctx context.Context) {
	from := r.stream.position()
	if from == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, shortWatch+time.Second)
	defer cancel()
	response, err := r.open(ctx, strconv.FormatUint(from, 10), shortWatch)
	if err != nil {
		return
	}
	defer response.Body.Close()
	kind, object, err := newReply(response.Body, isProtobuf(response)).nextEvent()
	if err != nil || watch.EventType(kind) != watch.Bookmark {
		return
	}
	if bookmark, err := object.header(); err == nil && parseVersion(bookmark.ResourceVersion) >= from {
		r.stream.witnessed(bookmark.ResourceVersion)
		r.witnessed.Store(&bookmark.ResourceVersion)
		r.hear(r.now())
		_, _ = io.Copy(io.Discard, response.Body) // only a connection that was read to its end is used again
	}
}
