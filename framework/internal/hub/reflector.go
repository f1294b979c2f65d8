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
	"github.com/plimsoll/plimsoll/internal/kube"
	"github.com/plimsoll/plimsoll/internal/times"
)

// reflector feeds a stream from an API server: it lists, watches, resumes, and lists again when it must.
type reflector struct {
	client  *client
	stream  *Stream
	decoder *Decoder
	cancel  context.CancelFunc
	// replaceRequests ask for the open watch to be replaced by a short one, which ends with a bookmark.
	replaceRequests chan versionReading
	// currentAt is the last time at which the stream was known to be up to date.
	currentAt atomic.Pointer[time.Time]
	// probedVersion is a version up to which a probe has shown that the open watch has no event to send.
	probedVersion atomic.Pointer[string]

	// Only the goroutine of run uses the fields below.

	// resourceVersion is where the next watch starts. It is empty if a list must come first.
	resourceVersion string
	// backlogEnd is the version that the server had reached when the last watch was replaced, or broke.
	// Events up to that version are late. It is empty once they have all arrived.
	backlogEnd string
	// backlogDone is closed when the open watch has sent its backlog. It is nil if the watch has no backlog.
	backlogDone chan struct{}
	// failed is set if the last watch did not end as planned.
	failed bool
	// kindMissing is set if the cluster did not serve the kind at the last list.
	kindMissing bool
	// crdName is the CRD that is watched for a change of schema. It is empty if none is.
	crdName string
	// unwatchedSince is when the last watch ended, or the last list began.
	unwatchedSince time.Time
	// sawBookmark is set once the server has shown that it sends bookmarks for this kind.
	sawBookmark bool
	// emptyWatches counts the short watches in a row that ended with neither an event nor a bookmark.
	emptyWatches int
}

// versionReading is the version that the server had at a time.
type versionReading struct {
	version string
	at      time.Time
}

func startReflector(c *client, s *Stream) Feed {
	ctx, cancel := context.WithCancel(context.Background())
	r := &reflector{client: c, stream: s, cancel: cancel, replaceRequests: make(chan versionReading, 1)}
	r.setCurrentAt(r.now())
	decoder, err := s.Decoder()
	if err != nil {
		s.Refuse(err)
		return r
	}
	r.decoder = decoder
	s.hub.workers.Go(func() { r.run(ctx) })
	return r
}

func (r *reflector) Stop() { r.cancel() }

func (r *reflector) now() time.Time { return r.stream.hub.Now() }

func (r *reflector) since(t time.Time) time.Duration { return r.now().Sub(t) }

func (r *reflector) setCurrentAt(at time.Time) { r.currentAt.Store(&at) }

func (r *reflector) lastCurrent() time.Time { return *r.currentAt.Load() }

func (r *reflector) run(ctx context.Context) {
	var retry streamRetry
	for {
		started := r.now()
		err := r.listAndWatch(ctx)
		if ctx.Err() != nil {
			return
		}
		if p, panicked := errs.As[*PanicError](err); panicked {
			r.stream.breakLoops(p)
			return
		}
		workedForAWhile := r.since(started) > time.Second
		if err == nil || workedForAWhile {
			retry = streamRetry{}
		}
		switch {
		case err == nil:
		case apierrors.IsNotFound(err):
			r.kindNotServed(started)
			retry.pause(ctx, nil, kindPollPeriod, r.replaceRequests)
		case errors.Is(err, errSchemaChanged):
			r.fail(err)
			times.Sleep(ctx, schemaChangeTime)
		case r.cacheIsFilling(err):
			retry.pause(ctx, nil, kube.FirstPause, nil)
		default:
			r.fail(err)
			if retry.permanent(err, r.client.serverRestarting()) {
				r.stream.Refuse(err)
			}
			retry.pause(ctx, err, kube.LongestPause, nil)
		}
	}
}

// listAndWatch lists if there is no version to resume from, and then follows one watch to its end.
func (r *reflector) listAndWatch(ctx context.Context) error {
	var err error
	if r.resourceVersion == "" || r.failed {
		err = r.readSchema(ctx)
	}
	switch {
	case err != nil:
	case r.resourceVersion == "":
		err = r.list(ctx)
	case r.failed:
		r.backlogEnd, err = r.serverVersion(ctx)
	}
	if err != nil {
		return err
	}
	r.failed = false
	return r.watch(ctx)
}

// cacheIsFilling recognises the 429 that answers the first list of a new kind.
// The server asks for a pause of a second, but its cache fills in far less.
func (r *reflector) cacheIsFilling(err error) bool {
	return r.kindMissing && apierrors.IsTooManyRequests(err) && r.since(r.lastCurrent()) < cacheFillTime
}

// fail starts a blind spell, which lasts until a later watch or list has caught up.
func (r *reflector) fail(err error) {
	r.failed = true
	r.stream.setLastError(err)
	r.stream.BeginSpell(Resume, r.lastCurrent())
	if mustRelist(err) {
		r.resourceVersion = ""
	}
}

func mustRelist(err error) bool {
	return apierrors.IsResourceExpired(err) || apierrors.IsGone(err) || errors.Is(err, errUndecodable) ||
		apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge)
}

// kindNotServed treats a kind that the cluster does not have as a kind with no objects.
func (r *reflector) kindNotServed(at time.Time) {
	r.client.discovery.Forget(r.stream.key.APIVersion, r.stream.key.Kind)
	r.stream.Replace(nil, "", r.lastCurrent())
	r.stream.Ready(false)
	r.resourceVersion = ""
	r.kindMissing = true
	r.setCurrentAt(at)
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
	r.stream.Replace(records, resourceVersion, r.lastCurrent())
	r.resourceVersion = resourceVersion
	r.backlogEnd = ""
	r.unwatchedSince = started
	r.kindMissing = false
	r.setCurrentAt(started)
	return nil
}

// serverVersion asks how far the server has come, with the smallest consistent read that there is.
func (r *reflector) serverVersion(ctx context.Context) (string, error) {
	query := url.Values{"limit": {"1"}}
	if name := r.nameSelector(); name != "" {
		query.Set("fieldSelector", name) // RBAC may allow only that name
	}
	return r.readList(ctx, query, kube.AcceptMetadataList, func(payload) error { return nil })
}

// readList calls item for each object of a list, and returns the list's resourceVersion.
func (r *reflector) readList(ctx context.Context, query url.Values, accept string, item func(payload) error) (string, error) {
	started := r.now()
	resource, err := r.client.resource(ctx, r.stream.key)
	if apierrors.IsNotFound(err) {
		return "", err
	}
	var resourceVersion string
	if err == nil {
		started = r.now()
		request := getRequest(resource.Path(r.stream.key.Namespace, ""), query, accept)
		err = r.client.read(ctx, request, func(body io.Reader, contentType string) (err error) {
			resourceVersion, err = newReply(body, isProtobuf(contentType)).eachItem(item)
			return err
		})
	}
	if ctx.Err() == nil {
		r.reportRequest("list", started, err)
	}
	return resourceVersion, err
}

// reportRequest tells the stream's subscribers how a request went.
func (r *reflector) reportRequest(verb string, started time.Time, err error) {
	request := Request{Verb: verb, Code: http.StatusOK, Duration: r.since(started)}
	if err != nil {
		request.Code = kube.StatusCode(err)
		request.Reason = string(apierrors.ReasonForError(err))
	}
	r.stream.Requested(request)
}

func (r *reflector) accept() string {
	if r.decoder.mask == nil {
		return kube.JSON
	}
	return kube.AcceptObject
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
