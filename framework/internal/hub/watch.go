package hub

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"
)

const (
	longWatch = 10 * time.Minute
	// shortWatch is the shortest that earns a bookmark, which the server sends two seconds before the end.
	// That bookmark is the only proof that a quiet watch has nothing more to tell.
	shortWatch = 3 * time.Second
	// silenceLimit is how long a watch may be quiet before it is tested by replacing it.
	silenceLimit = 5 * time.Second
	// inFlight is how long an event that the server has already sent may take to arrive.
	inFlight = 100 * time.Millisecond
	// quietEndsForProof is how many short watches in a row must be empty before a server is taken to send no bookmarks.
	quietEndsForProof = 3
)

var (
	errUndecodable = errors.New("unreadable event")
	errEndedEarly  = errors.New("the server ended the watch early")
)

// replaced ends a watch that was not known to be broken. It holds a version that the server had reached.
type replaced string

func (replaced) Error() string { return "the watch was replaced" }

// watch sees one watch through, and returns nil if it ended as planned.
func (r *reflector) watch(parent context.Context) error {
	length := longWatch
	if r.backlog != "" {
		length = shortWatch
	}
	ctx, cancel := context.WithCancelCause(parent)
	guarded := make(chan struct{})
	go func() {
		defer close(guarded)
		cancel(r.guard(ctx))
	}()

	opened, from := time.Now(), r.resourceVersion
	err := r.follow(ctx, length, opened)
	cause := context.Cause(ctx)
	cancel(nil)
	<-guarded
	if parent.Err() != nil {
		return parent.Err() // to be stopped is no stall
	}
	r.unwatchedSince = time.Now()

	if _, fromServer := errors.AsType[*apierrors.StatusError](err); cause != nil && !fromServer {
		version, ok := errors.AsType[replaced](cause)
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
	if time.Since(opened) < length-inFlight {
		return errEndedEarly
	}
	r.endedOnTime(from, opened)
	return nil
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
	case r.stream.key.Kind == "Event": // known to have no cache
		r.vouch(laterVersion(from, r.backlog), opened, time.Now())
	case r.quietEnds >= quietEndsForProof:
		r.vouch(from, opened, time.Now()) // the version stays, so a catch-up must still find the same state
	}
}

var errNotOpened = errors.New("opening a watch")

func laterVersion(a, b string) string {
	if parseVersion(b) > parseVersion(a) {
		return b
	}
	return a
}

// guard returns, to end the watch, when that is asked for or the watch has been silent for too long.
func (r *reflector) guard(ctx context.Context) error {
	for quietSince := time.Now(); ; {
		select {
		case <-ctx.Done():
			return nil
		case mark := <-r.nudges:
			if mark.version == "" {
				continue
			}
			// What happened after an old mark was held up too, and must not pass for timely.
			if time.Since(mark.at) >= noticeableLag {
				var err error
				if mark.version, err = r.serverVersion(ctx); err != nil {
					return err
				}
			}
			return replaced(mark.version)
		case <-time.After(time.Until(quietSince.Add(silenceLimit))):
		}
		if !r.heard().After(quietSince) {
			version, err := r.serverVersion(ctx)
			select {
			case <-ctx.Done():
				return nil
			case <-time.After(inFlight):
			}
			if !r.heard().After(quietSince) {
				if err != nil {
					return err
				}
				return replaced(version)
			}
		}
		quietSince = r.heard()
	}
}

func (r *reflector) follow(ctx context.Context, length time.Duration, opened time.Time) error {
	path, err := r.client.collection(ctx, r.stream.key)
	if err != nil {
		return fmt.Errorf("%w: %w", errNotOpened, err)
	}
	query := r.selectors()
	query.Set("watch", "true")
	query.Set("allowWatchBookmarks", "true")
	query.Set("resourceVersion", r.resourceVersion)
	query.Set("timeoutSeconds", strconv.Itoa(int(length.Seconds())))
	response, err := r.client.open(ctx, path, query, r.accept())
	if err == nil || ctx.Err() == nil {
		r.count("watch", opened, err)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", errNotOpened, err)
	}
	defer response.Body.Close()
	r.stream.reopened(time.Since(r.unwatchedSince), time.Now())
	r.stream.Ready(true)

	events := newReply(response.Body, isProtobuf(response))
	for {
		kind, object, err := events.nextEvent()
		if err == nil {
			err = r.handle(watch.EventType(kind), object, opened, time.Now())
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
		r.bookmarks = true
		r.vouch(laterVersion(record.ResourceVersion, r.resourceVersion), opened, at)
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

func (r *reflector) vouch(resourceVersion string, opened, at time.Time) {
	r.resourceVersion = resourceVersion
	r.stream.vouch(resourceVersion, opened)
	r.current(at)
}

func (r *reflector) current(at time.Time) {
	if r.backlog != "" {
		r.backlog = ""
		r.stream.EndSpell()
	}
	r.hear(at)
}
