package hub

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/internal/errs"
	"github.com/plimsoll/plimsoll/internal/kube"
)

const (
	minReadTimeout = 5 * time.Second
	maxReadTimeout = time.Minute
	// restartTime is how long after it was last unreachable a server may still be loading its RBAC rules.
	restartTime = 15 * time.Second
)

var errSilent = errors.New("the API server went silent")

// client sends the hub's requests. It never retries, because a stream has to know of every failure.
type client struct {
	api       *kube.Client
	discovery kube.Discovery
	changeLog ChangeLog
	// readTimeout is how long a read may go without a byte. It doubles each time that it runs out,
	// so that a dead connection is left quickly and a slow server is still read in the end.
	readTimeout atomic.Int64
	// lastUnreachable is when a request last got no reply.
	lastUnreachable atomic.Pointer[time.Time]
}

// Connect returns a hub on the API server that config reaches. changeLog may be nil.
func Connect(config *rest.Config, changeLog ChangeLog, journal *Journal) (*Hub, error) {
	api, err := kube.New(config, kube.Options{Traffic: kube.Watches})
	if err != nil {
		return nil, err
	}
	c := &client{api: api, changeLog: changeLog}
	c.discovery = api.Discovery().Through(c.readWhole)
	c.readTimeout.Store(int64(minReadTimeout))

	h := newHub(journal, liveSource{newFeed: func(s *Stream) Feed { return startReflector(c, s) }})
	h.client = c
	ctx, cancel := context.WithCancel(context.Background())
	h.workers.Go(func() { h.watchForStarvation(ctx) })
	h.disconnect = func() {
		cancel()
		h.workers.Wait()
		api.Close()
	}
	return h, nil
}

func getRequest(path string, query url.Values, accept string) kube.Request {
	return kube.Request{Method: http.MethodGet, Path: path, Query: query.Encode(), Accept: accept}
}

// open returns as soon as the header of the reply has arrived. A refusal is a *StatusError.
func (c *client) open(ctx context.Context, request kube.Request) (*http.Response, error) {
	response, err := c.api.Open(ctx, request)
	if refusal, ok := errs.As[*apierrors.StatusError](err); ok {
		return nil, statusError(refusal.ErrStatus)
	}
	if err != nil && ctx.Err() == nil {
		c.lastUnreachable.Store(ptr.To(time.Now()))
	}
	return response, err
}

// serverRestarting reports whether the server was unreachable so recently that it may still deny everything.
func (c *client) serverRestarting() bool {
	last := c.lastUnreachable.Load()
	return last != nil && time.Since(*last) < restartTime
}

// statusError puts the HTTP status in front of the server's message.
func statusError(status metav1.Status) error {
	code := fmt.Sprintf("%d %s", status.Code, http.StatusText(int(status.Code)))
	if status.Message != code {
		status.Message = code + ": " + status.Message
	}
	return &apierrors.StatusError{ErrStatus: status}
}

// read sends a request and hands the body of the reply to consume. It fails if the body stops coming.
func (c *client) read(ctx context.Context, request kube.Request, consume func(body io.Reader, contentType string) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timeout := time.Duration(c.readTimeout.Load())
	timer := time.AfterFunc(timeout, func() {
		c.readTimeout.Store(int64(min(2*timeout, maxReadTimeout)))
		cancel(errSilent)
	})
	defer timer.Stop()

	started := time.Now()
	response, err := c.open(ctx, request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body := readerFunc(func(p []byte) (int, error) {
		timer.Reset(timeout)
		return response.Body.Read(p)
	})
	if err := consume(body, response.Header.Get("Content-Type")); err != nil {
		return err
	}
	_, _ = io.Copy(io.Discard, body) // only a connection that was read to its end is used again
	if time.Since(started) < minReadTimeout/2 {
		c.readTimeout.Store(int64(minReadTimeout))
	}
	return nil
}

// readWhole is read as a [kube.Sender].
func (c *client) readWhole(ctx context.Context, request kube.Request) (kube.Reply, error) {
	var reply kube.Reply
	err := c.read(ctx, request, func(body io.Reader, contentType string) (err error) {
		reply.ContentType = contentType
		reply.Body, err = io.ReadAll(body)
		return err
	})
	return reply, err
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func isProtobuf(contentType string) bool { return strings.HasPrefix(contentType, kube.Protobuf) }

// resource finds the resource of a key's kind. The error is NotFound while the cluster does not serve that kind.
func (c *client) resource(ctx context.Context, key Key) (*kube.Resource, error) {
	resource, err := c.discovery.Find(ctx, key.APIVersion, key.Kind)
	otherSpelling := err == nil && resource.Kind != key.Kind
	if otherSpelling || errors.Is(err, kube.ErrNotServed) {
		group := schema.FromAPIVersionAndKind(key.APIVersion, key.Kind).Group
		return nil, apierrors.NewNotFound(schema.GroupResource{Group: group, Resource: "kind"}, key.Kind)
	}
	return resource, err
}
