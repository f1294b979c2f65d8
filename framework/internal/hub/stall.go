package hub

import (
	"context"
	"io"
	"time"

	"k8s.io/apimachinery/pkg/watch"

	"github.com/plimsoll/plimsoll/internal/times"
)

const (
	// silenceLimit is how long a watch may be silent before the reflector checks whether it has stalled.
	silenceLimit = 5 * time.Second
	// transitTime is how long an event that the server has already sent may take to arrive.
	transitTime = 100 * time.Millisecond
)

// watchReplaced is the reason for ending a watch that is not known to be broken.
type watchReplaced struct {
	// serverVersion is a version that the server had reached by then.
	serverVersion string
}

func (watchReplaced) Error() string { return "the watch was replaced" }

// requestReplacement asks for a short watch in place of the open one. It does nothing if a request is waiting already.
func (r *reflector) requestReplacement(reading versionReading) {
	select {
	case r.replaceRequests <- reading:
	default:
	}
}

// awaitReplaceRequest returns the reason to end the watch once a catch-up asks for that, or nil when ctx ends.
//
// A watch with a backlog is left to send the backlog first. Otherwise proofs that overlap would keep replacing
// the watch that each of them waits for.
func (r *reflector) awaitReplaceRequest(ctx context.Context, backlogDone <-chan struct{}) error {
	if backlogDone != nil {
		select {
		case <-backlogDone:
		case <-ctx.Done():
			return nil
		}
	}
	for {
		select {
		case <-ctx.Done():
			return nil
		case reading := <-r.replaceRequests:
			if reading.version != "" {
				return r.replacementFor(ctx, reading)
			}
		}
	}
}

// replacementFor reads the server's version again if the reading is old. The events since an old reading
// may have been held up too, and must not pass for timely.
func (r *reflector) replacementFor(ctx context.Context, reading versionReading) error {
	if r.since(reading.at) < noticeableLag {
		return watchReplaced{reading.version}
	}
	version, err := r.serverVersion(ctx)
	if err != nil {
		return err
	}
	return watchReplaced{version}
}

// awaitStall returns the reason to end the watch once the watch is silent and a probe cannot show that it is
// right to be silent. It returns nil when ctx ends.
func (r *reflector) awaitStall(ctx context.Context, canProbe bool) error {
	silentSince := r.now()
	stillSilent := func() bool { return !r.lastCurrent().After(silentSince) }
	for times.Sleep(ctx, silenceLimit-r.since(silentSince)) {
		if canProbe && stillSilent() {
			r.probe(ctx)
			times.Sleep(ctx, transitTime)
		}
		if stillSilent() {
			version, err := r.serverVersion(ctx)
			stalled := times.Sleep(ctx, transitTime) && stillSilent()
			if stalled && err != nil {
				return err
			}
			if stalled {
				return watchReplaced{version}
			}
		}
		silentSince = r.lastCurrent()
	}
	return nil
}

// probe opens a second, short watch from the stream's version. If the first thing that this watch sends is
// a bookmark, the stream has missed nothing. Unlike a list, a probe costs the server next to nothing.
func (r *reflector) probe(ctx context.Context) {
	from := r.stream.currentVersion()
	if from == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, shortWatch+time.Second)
	defer cancel()
	response, err := r.openWatch(ctx, formatVersion(from), shortWatch)
	if err != nil {
		return
	}
	defer response.Body.Close()
	eventType, object, err := eventsOf(response).nextEvent()
	if err != nil || watch.EventType(eventType) != watch.Bookmark {
		return
	}
	bookmark, err := object.header()
	if err != nil || parseVersion(bookmark.ResourceVersion) < from {
		return
	}
	r.missedNothing(versionReading{version: bookmark.ResourceVersion, at: r.now()})
	_, _ = io.Copy(io.Discard, response.Body) // only a connection that was read to its end is used again
}

// missedNothing takes evidence, from beside the open watch, that the watch had no event to send up to a version and a time.
func (r *reflector) missedNothing(upTo versionReading) {
	r.probedVersion.Store(&upTo.version)
	r.setCurrentAt(times.Max(upTo.at, r.lastCurrent()))
	r.stream.confirmIfAhead(upTo.version)
}
