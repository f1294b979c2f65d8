package hub

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/plimsoll/plimsoll/internal/errs"
)

// reflector feeds a stream from an API server: it lists, watches, resumes, and lists again when it must.
type reflector struct {
	client  *client
	stream  *Stream
	decoder *Decoder
	cancel  context.CancelFunc
	// nudges ask for the watch to be replaced.
	nudges chan serverMark
	// heardAt is the last time that the stream was known to be current.
	heardAt atomic.Pointer[time.Time]
	// witnessed is a version up to which the open watch is known to have nothing to tell.
	witnessed atomic.Pointer[string]

	// The rest belongs to the goroutine of run.
	resourceVersion string
	// backlog is the server's version just before the watch was replaced. Events up to it are late.
	backlog string
	// cleared is closed when the open watch has come through its backlog. It is nil if there was none.
	cleared chan struct{}
	// broken means that the last watch did not end as planned.
	broken bool
	// awaited means that the kind was not served at the last answer.
	awaited bool
	// unwatchedSince is when the last watch or list ended.
	unwatchedSince time.Time
	// bookmarks is set once the server has shown that it sends them for this kind.
	bookmarks bool
	quietEnds int
}

// serverMark is the server's version as of a time.
type serverMark struct {
	version string
	at      time.Time
}

func startReflector(c *client, s *Stream) Feed {
	ctx, cancel := context.WithCancel(context.Background())
	r := &reflector{client: c, stream: s, cancel: cancel, nudges: make(chan serverMark, 1)}
	r.hear(r.now())
	var err error
	if r.decoder, err = s.Decoder(); err != nil {
		s.Refuse(err)
		return r
	}
	s.hub.workers.Go(func() { r.run(ctx) })
	return r
}

func (r *reflector) Stop() { r.cancel() }

func (r *reflector) now() time.Time { return r.stream.hub.Now() }

func (r *reflector) since(t time.Time) time.Duration { return r.now().Sub(t) }

func (r *reflector) hear(at time.Time) { r.heardAt.Store(&at) }

func (r *reflector) heard() time.Time { return *r.heardAt.Load() }

func (r *reflector) run(ctx context.Context) {
	var retry backoff
	for {
		started := r.now()
		err := r.step(ctx)
		if ctx.Err() != nil {
			return
		}
		if err == nil || r.since(started) > time.Second {
			retry = backoff{}
		}
		if err == nil {
			continue
		}
		if p, panicked := errs.As[*PanicError](err); panicked {
			r.stream.breakLoops(p)
			return
		}
		if apierrors.IsNotFound(err) {
			r.unserved(started)
			retry.wait(ctx, nil, kindPollLimit, r.nudges)
			continue
		}
		// The first list of a new kind is refused while its cache fills, which takes far less than the second asked for.
		if r.awaited && apierrors.IsTooManyRequests(err) && r.since(r.heard()) < cacheFillLimit {
			retry.wait(ctx, nil, firstDelay, nil)
			continue
		}
		r.broken = true
		r.stream.failed(err)
		r.stream.BeginSpell(Resume, r.heard())
		if mustRelist(err) {
			r.resourceVersion = ""
		}
		if retry.hopeless(err, r.client.restarting()) {
			r.stream.Refuse(err)
		}
		retry.wait(ctx, err, retryLimit, nil)
	}
}

// step lists if there is nothing to resume from, and then sees one watch through.
func (r *reflector) step(ctx context.Context) (err error) {
	switch {
	case r.resourceVersion == "":
		err = r.list(ctx)
	case r.broken:
		r.backlog, err = r.serverVersion(ctx)
	}
	if err != nil {
		return err
	}
	r.broken = false
	return r.watch(ctx)
}

func mustRelist(err error) bool {
	return apierrors.IsResourceExpired(err) || apierrors.IsGone(err) || errors.Is(err, errUndecodable) ||
		apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge)
}

// unserved treats a kind that the cluster does not have as an empty one.
func (r *reflector) unserved(at time.Time) {
	r.client.forget(r.stream.key)
	r.stream.Replace(nil, "", r.heard())
	r.stream.Ready(false)
	r.resourceVersion, r.awaited = "", true
	r.hear(at)
}

func (r *reflector) list(ctx context.Context) error {
	started := r.now()
	var records []Record
	resourceVersion, err := r.readList(ctx, r.selectors(), r.accept(), func(p payload) error {
		record, err := r.decoder.record(p)
		records = append(records, record)
		return err
	})
	if err != nil {
		return err
	}
	r.stream.Replace(records, resourceVersion, r.heard())
	r.resourceVersion, r.backlog, r.unwatchedSince, r.awaited = resourceVersion, "", started, false
	r.hear(started)
	return nil
}

// serverVersion asks how far the server has come, with the smallest consistent read that there is.
func (r *reflector) serverVersion(ctx context.Context) (string, error) {
	query := url.Values{"limit": {"1"}}
	if name := r.nameSelector(); name != "" {
		query.Set("fieldSelector", name) // RBAC may allow only that name
	}
	return r.readList(ctx, query, acceptMetadata, func(payload) error { return nil })
}

func (r *reflector) readList(ctx context.Context, query url.Values, accept string, item func(payload) error) (resourceVersion string, err error) {
	started := r.now()
	path, err := r.client.collection(ctx, r.stream.key)
	if apierrors.IsNotFound(err) {
		return "", err
	}
	if err == nil {
		started = r.now()
		err = r.client.read(ctx, path, query, accept, func(body io.Reader, protobuf bool) (err error) {
			resourceVersion, err = newReply(body, protobuf).eachItem(item)
			return err
		})
	}
	if ctx.Err() == nil {
		r.count("list", started, err)
	}
	return resourceVersion, err
}

func (r *reflector) count(verb string, started time.Time, err error) {
	call := Call{Verb: verb, Duration: r.since(started)}
	if err == nil {
		call.Code = http.StatusOK
	} else if refused, ok := errs.As[*apierrors.StatusError](err); ok {
		call.Code, call.Reason = int(refused.ErrStatus.Code), string(refused.ErrStatus.Reason)
	}
	r.stream.Called(call)
}

func (r *reflector) accept() string {
	if r.decoder.mask == nil {
		return acceptJSON
	}
	return acceptProtobuf
}

func (r *reflector) nameSelector() string {
	if r.stream.key.Name == "" {
		return ""
	}
	return fields.OneTermEqualSelector("metadata.name", r.stream.key.Name).String()
}

func (r *reflector) selectors() url.Values {
	query := url.Values{}
	if selector := r.stream.key.LabelSelector; selector != "" {
		query.Set("labelSelector", selector)
	}
	if selector := strings.Trim(r.nameSelector()+","+r.stream.key.FieldSelector, ","); selector != "" {
		query.Set("fieldSelector", selector)
	}
	return query
}
