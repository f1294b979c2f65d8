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

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/plimsoll/plimsoll/internal/errs"
)

const (
	longWatch = 10 * time.Minute
	// shortWatch is the shortest that earns a bookmark, which the server sends two seconds before the end.
	// That bookmark is the only proof that a quiet watch has nothing more to tell.
	shortWatch = 3 * time.Second
	// quietEndsForProof is how many short watches in a row must be empty before a server is taken to send no bookmarks.
	quietEndsForProof = 3
)

var (
	errUndecodable = errors.New("unreadable event")
	errEndedEarly  = errors.New("the server ended the watch early")
)

// watch sees one watch through, and returns nil if it ended as planned.
func (r *reflector) watch(parent context.Context) error {
	length := longWatch
	var cleared chan struct{}
	if r.backlog != "" {
		length, cleared = shortWatch, make(chan struct{})
	}
	r.cleared = cleared
	ctx, cancel := context.WithCancelCause(parent)
	var guards sync.WaitGroup
	guards.Go(func() { cancel(r.awaitNudge(ctx, cleared)) })
	useWitness := r.backlog == "" && !r.uncached()
	guards.Go(func() { cancel(r.awaitStall(ctx, useWitness)) })

	opened, from := r.now(), r.resourceVersion
	err := r.follow(ctx, length, opened)
	cause := context.Cause(ctx)
	cancel(nil)
	guards.Wait()
	if parent.Err() != nil {
		return parent.Err() // to be stopped is no stall
	}
	r.unwatchedSince = r.now()
	if witnessed := r.witnessed.Swap(nil); witnessed != nil {
		r.resourceVersion = laterVersion(r.resourceVersion, *witnessed)
	}

	if _, fromServer := errs.As[*apierrors.StatusError](err); cause != nil && !fromServer {
		version, ok := errs.As[replaced](cause)
		if ok && version != "" {
			r.backlog = laterVersion(string(version), r.backlog)
			return nil
		}
		r.stream.BeginSpell(Stall, r.heard())
		return cause
	}
	if !errors.Is(err, io.EOF) || errors.Is(err, errNotOpened) {
		return err
	}
	if r.since(opened) < length-inFlight {
		return errEndedEarly
	}
	r.endedOnTime(from, opened)
	if r.backlog == "" {
		return nil
	}
	// No bookmark comes while the server's cache stands where the watch began, or at an event
	// that the watch passed over. A consistent read moves the cache on.
	_, err = r.serverVersion(parent)
	return err
}

// endedOnTime weighs a watch that ended cleanly with no bookmark. Where there is no watch cache that is
// all the proof to be had, but an overloaded server ends a watch in the same way with its backlog unsent.
func (r *reflector) endedOnTime(from string, opened time.Time) {
	if r.bookmarks || r.backlog == "" || r.resourceVersion != from {
		r.quietEnds = 0
		return
	}
	r.quietEnds++
	switch {
	case r.uncached():
		r.vouch(laterVersion(from, r.backlog), opened, r.now())
	case r.quietEnds >= quietEndsForProof:
		r.vouch(from, opened, r.now()) // the version stays, so a catch-up must still find the same state
	}
}

// uncached reports whether the kind is known to have no watch cache, and so no bookmarks.
func (r *reflector) uncached() bool { return r.stream.key.Kind == "Event" }

var errNotOpened = errors.New("opening a watch")

func laterVersion(a, b string) string {
	if parseVersion(b) > parseVersion(a) {
		return b
	}
	return a
}

func (r *reflector) open(ctx context.Context, from string, length time.Duration) (*http.Response, error) {
	started := r.now()
	path, err := r.client.collection(ctx, r.stream.key)
	if err != nil {
		return nil, err
	}
	query := r.selectors()
	query.Set("watch", "true")
	query.Set("allowWatchBookmarks", "true")
	query.Set("resourceVersion", from)
	query.Set("timeoutSeconds", strconv.Itoa(int(length.Seconds())))
	response, err := r.client.open(ctx, path, query, r.accept())
	if err == nil || ctx.Err() == nil {
		r.count("watch", started, err)
	}
	return response, err
}

func (r *reflector) follow(ctx context.Context, length time.Duration, opened time.Time) error {
	response, err := r.open(ctx, r.resourceVersion, length)
	if err != nil {
		return fmt.Errorf("%w: %w", errNotOpened, err)
	}
	defer response.Body.Close()
	r.stream.reopened(r.since(r.unwatchedSince), r.now())
	r.stream.Ready(true)

	events := newReply(response.Body, isProtobuf(response))
	for {
		kind, object, err := events.nextEvent()
		if err == nil {
			err = r.handle(watch.EventType(kind), object, opened, r.now())
		}
		if err != nil {
			return err
		}
	}
}

func (r *reflector) handle(kind watch.EventType, object payload, opened, at time.Time) error {
	var record Record
	var err error
	switch kind {
	case watch.Added, watch.Modified:
		record, err = r.decoder.record(object)
	case watch.Deleted, watch.Bookmark:
		record, err = object.header()
	case watch.Error:
		status, decodeErr := object.status()
		if err = decodeErr; err == nil {
			err = statusError(status)
			r.count("watch", opened, err)
			return err
		}
	default:
		err = fmt.Errorf("type %q", kind)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", errUndecodable, err)
	}
	if kind == watch.Bookmark {
		r.bookmarked(record.ResourceVersion, opened, at)
		return nil
	}

	var lateSince time.Time
	version, backlog := parseVersion(record.ResourceVersion), parseVersion(r.backlog)
	if r.backlog != "" && version <= backlog {
		lateSince = r.heard()
		r.stream.BeginSpell(Stall, lateSince)
	}
	if kind == watch.Deleted {
		r.stream.Delete(record, at, lateSince)
	} else {
		r.stream.Put(record, at, lateSince)
	}
	r.resourceVersion = record.ResourceVersion
	if r.backlog == "" || backlog != 0 && version >= backlog {
		r.current(at)
	}
	return nil
}

// bookmarked takes a bookmark as proof up to its own version only: it may come from one of several servers that lags.
func (r *reflector) bookmarked(resourceVersion string, opened, at time.Time) {
	r.bookmarks = true
	if parseVersion(resourceVersion) == 0 {
		r.vouch(resourceVersion, opened, at)
		return
	}
	r.resourceVersion = laterVersion(resourceVersion, r.resourceVersion)
	r.stream.vouch(r.resourceVersion, time.Time{})
	if parseVersion(r.resourceVersion) >= parseVersion(r.backlog) {
		r.current(at)
	}
}

func (r *reflector) vouch(resourceVersion string, opened, at time.Time) {
	r.resourceVersion = resourceVersion
	r.stream.vouch(resourceVersion, opened)
	r.current(at)
}

func (r *reflector) current(at time.Time) {
	if r.backlog != "" {
		r.backlog = ""
		r.stream.EndSpell()
		close(r.cleared)
	}
	r.hear(at)
}
