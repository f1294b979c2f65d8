package hub

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/watch"

	"github.com/plimsoll/plimsoll/internal/errs"
	"github.com/plimsoll/plimsoll/internal/kube"
)

const (
	longWatch = 10 * time.Minute
	// shortWatch is the shortest watch that gets a bookmark, which the server sends two seconds before the end.
	shortWatch = 3 * time.Second
	// emptyWatchesForProof is how many short watches in a row must be empty before a server is taken to send no bookmarks.
	emptyWatchesForProof = 3
)

var (
	errUndecodable = errors.New("unreadable event")
	errEndedEarly  = errors.New("the server ended the watch early")
	errNotOpened   = errors.New("opening a watch")
)

// watch follows one watch to its end, and returns nil if the watch ended as planned.
// A watch with a backlog is short, so that a bookmark soon shows where the backlog ends.
func (r *reflector) watch(ctx context.Context) error {
	length := longWatch
	r.backlogDone = nil
	if r.backlogEnd != "" {
		length = shortWatch
		r.backlogDone = make(chan struct{})
	}
	opened, from := r.now(), r.resourceVersion
	interruption, err := r.followUntilInterrupted(ctx, length, opened)
	if ctx.Err() != nil {
		return ctx.Err() // a stream that is stopped has not stalled
	}
	r.unwatchedSince = r.now()
	if probed := r.probedVersion.Swap(nil); probed != nil {
		r.resourceVersion = laterVersion(r.resourceVersion, *probed)
	}

	refusedByServer := kube.StatusCode(err) != 0
	endedCleanly := errors.Is(err, io.EOF) && !errors.Is(err, errNotOpened)
	switch {
	case interruption != nil && !refusedByServer:
		return r.interrupted(interruption)
	case !endedCleanly:
		return err
	case r.since(opened) < length-transitTime:
		return errEndedEarly
	}
	r.endedOnTime(from, opened)
	if r.backlogEnd == "" {
		return nil
	}
	// The server sends no bookmark while its cache is at the version where the watch began, or at an event
	// that the watch did not select. A consistent read moves the cache on, so that the next watch gets a bookmark.
	_, err = r.serverVersion(ctx)
	return err
}

// followUntilInterrupted reads the watch while other goroutines look for a reason to replace it.
// interruption is that reason, if one of them ended the watch.
func (r *reflector) followUntilInterrupted(ctx context.Context, length time.Duration, opened time.Time) (interruption, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	backlogDone := r.backlogDone
	canProbe := r.backlogEnd == "" && !r.hasNoWatchCache()
	var monitors sync.WaitGroup
	monitors.Go(func() { cancel(r.awaitReplaceRequest(ctx, backlogDone)) })
	monitors.Go(func() { cancel(r.awaitStall(ctx, canProbe)) })
	if name, schema := r.crdName, r.decoder.schema; name != "" {
		monitors.Go(func() {
			if r.awaitSchemaChange(ctx, name, schema) {
				cancel(errSchemaChanged)
			}
		})
	}

	err = r.follow(ctx, length, opened)
	interruption = context.Cause(ctx)
	cancel(nil)
	monitors.Wait()
	return interruption, err
}

// interrupted prepares the next watch after the reflector itself has ended one.
func (r *reflector) interrupted(reason error) error {
	if replaced, ok := errs.As[watchReplaced](reason); ok && replaced.serverVersion != "" {
		r.backlogEnd = laterVersion(replaced.serverVersion, r.backlogEnd)
		return nil
	}
	if !errors.Is(reason, errSchemaChanged) {
		r.stream.BeginSpell(Stall, r.lastCurrent())
	}
	return reason
}

// endedOnTime decides what a watch has shown that ended cleanly and without a bookmark.
// For a kind with no watch cache, such an end is the only evidence that the backlog is empty.
// But an overloaded server ends a watch in the same way with its backlog unsent.
func (r *reflector) endedOnTime(from string, opened time.Time) {
	hadEvents := r.resourceVersion != from
	if r.sawBookmark || r.backlogEnd == "" || hadEvents {
		r.emptyWatches = 0
		return
	}
	r.emptyWatches++
	switch {
	case r.hasNoWatchCache():
		r.assumeBacklogSent(laterVersion(from, r.backlogEnd), opened, r.now())
	case r.emptyWatches >= emptyWatchesForProof:
		// The version stays where it is, so a catch-up must still find that the objects match a list.
		r.assumeBacklogSent(from, opened, r.now())
	}
}

// hasNoWatchCache reports whether the server is known to watch the kind straight from etcd, and so to send no bookmarks.
func (r *reflector) hasNoWatchCache() bool { return r.stream.key.Kind == "Event" }

func (r *reflector) openWatch(ctx context.Context, from string, length time.Duration) (*http.Response, error) {
	started := r.now()
	resource, err := r.client.resource(ctx, r.stream.key)
	if err != nil {
		return nil, err
	}
	query := r.selectors()
	query.Set("watch", "true")
	query.Set("allowWatchBookmarks", "true")
	query.Set("resourceVersion", from)
	query.Set("timeoutSeconds", strconv.Itoa(int(length.Seconds())))
	response, err := r.client.open(ctx, getRequest(resource.Path(r.stream.key.Namespace, ""), query, r.accept()))
	if err == nil || ctx.Err() == nil {
		r.reportRequest("watch", started, err)
	}
	return response, err
}

func eventsOf(response *http.Response) *reply {
	return newReply(response.Body, isProtobuf(response.Header.Get("Content-Type")))
}

// follow opens a watch and handles its events. It returns io.EOF if the server ends the watch cleanly.
func (r *reflector) follow(ctx context.Context, length time.Duration, opened time.Time) error {
	response, err := r.openWatch(ctx, r.resourceVersion, length)
	if err != nil {
		return fmt.Errorf("%w: %w", errNotOpened, err)
	}
	defer response.Body.Close()
	r.stream.watchOpened(r.since(r.unwatchedSince), r.now())
	r.stream.Ready(true)

	events := eventsOf(response)
	for {
		eventType, object, err := events.nextEvent()
		if err != nil {
			return err
		}
		if err := r.handle(watch.EventType(eventType), object, opened, r.now()); err != nil {
			return err
		}
	}
}

// handle takes one event, which arrived at that time on a watch that was opened at opened.
func (r *reflector) handle(eventType watch.EventType, object payload, opened, at time.Time) error {
	var record Record
	var err error
	switch eventType {
	case watch.Added, watch.Modified:
		record, err = r.decoder.record(object)
	case watch.Deleted, watch.Bookmark:
		record, err = object.header()
	case watch.Error:
		return r.handleError(object, opened)
	default:
		err = fmt.Errorf("type %q", eventType)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", errUndecodable, err)
	}
	if eventType == watch.Bookmark {
		r.handleBookmark(record.ResourceVersion, opened, at)
	} else {
		r.handleChange(eventType, record, at)
	}
	return nil
}

func (r *reflector) handleError(object payload, opened time.Time) error {
	status, err := object.status()
	if err != nil {
		return fmt.Errorf("%w: %w", errUndecodable, err)
	}
	err = statusError(status)
	r.reportRequest("watch", opened, err)
	return err
}

func (r *reflector) handleChange(eventType watch.EventType, record Record, at time.Time) {
	hasBacklog := r.backlogEnd != ""
	version, backlogEnd := parseVersion(record.ResourceVersion), parseVersion(r.backlogEnd)
	var lateSince time.Time
	if hasBacklog && version <= backlogEnd {
		lateSince = r.lastCurrent()
		r.stream.BeginSpell(Stall, lateSince)
	}
	if eventType == watch.Deleted {
		r.stream.Delete(record, at, lateSince)
	} else {
		r.stream.Put(record, at, lateSince)
	}
	r.resourceVersion = record.ResourceVersion
	endsBacklog := backlogEnd != 0 && version >= backlogEnd
	if !hasBacklog || endsBacklog {
		r.becomeCurrent(at)
	}
}

// handleBookmark takes a bookmark as proof only up to its own version, as it may come from a server that lags.
func (r *reflector) handleBookmark(resourceVersion string, opened, at time.Time) {
	r.sawBookmark = true
	if parseVersion(resourceVersion) == 0 {
		r.assumeBacklogSent(resourceVersion, opened, at) // the server's versions cannot be compared
		return
	}
	r.resourceVersion = laterVersion(resourceVersion, r.resourceVersion)
	r.stream.confirm(r.resourceVersion)
	if parseVersion(r.resourceVersion) >= parseVersion(r.backlogEnd) {
		r.becomeCurrent(at)
	}
}

// assumeBacklogSent takes the watch that was opened at opened to have sent its whole backlog, although no version shows that.
func (r *reflector) assumeBacklogSent(resourceVersion string, opened, at time.Time) {
	r.resourceVersion = resourceVersion
	r.stream.confirmAsOf(resourceVersion, opened)
	r.becomeCurrent(at)
}

// becomeCurrent notes that the stream was up to date at that time. That ends any backlog, and its blind spell.
func (r *reflector) becomeCurrent(at time.Time) {
	if r.backlogEnd != "" {
		r.backlogEnd = ""
		r.stream.EndSpell()
		close(r.backlogDone)
	}
	r.setCurrentAt(at)
}
