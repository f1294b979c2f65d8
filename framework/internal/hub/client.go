package hub

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/internal/errs"
)

const (
	acceptJSON     = runtime.ContentTypeJSON
	acceptProtobuf = runtime.ContentTypeProtobuf + "," + acceptJSON
	acceptMetadata = runtime.ContentTypeProtobuf + ";as=PartialObjectMetadataList;g=meta.k8s.io;v=v1," + acceptJSON

	leastPatience = 5 * time.Second
	mostPatience  = time.Minute
)

var errSilent = errors.New("the API server went silent")

// client speaks to one API server. Unlike client-go's it hides no retry, throttle or early end.
type client struct {
	http *http.Client
	base *url.URL
	// patience is how long a read may go without a byte. It doubles each time that it runs out,
	// so that a dead connection is left quickly and a slow server is still read in the end.
	patience atomic.Int64
	// unreachable is when a request last got no answer.
	unreachable atomic.Pointer[time.Time]
	// resources caches discovery, by schema.GroupVersionKind. A subresource has its name, such as "jobs/status", for a kind.
	resources sync.Map
}

// Connect returns a hub on the API server that config reaches.
func Connect(config *rest.Config, journal *Journal) (*Hub, error) {
	config = rest.CopyConfig(config)
	config.Timeout = 0
	// With a connection for each watch, cancelling a stalled one really drops it. It also costs less CPU.
	config.NextProtos = []string{"http/1.1"}
	if config.UserAgent == "" {
		config.UserAgent = "plimsoll"
	}
	base, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	if net.ParseIP(base.Hostname()).IsLoopback() {
		config.DisableCompression = true
	}
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	c := &client{http: httpClient, base: base}
	c.patience.Store(int64(leastPatience))

	h := newHub(journal)
	h.client = c
	h.feed = func(s *Stream) Feed { return startReflector(c, s) }
	ctx, cancel := context.WithCancel(context.Background())
	h.workers.Go(func() { h.watchForStarvation(ctx) })
	h.release = func() {
		cancel()
		h.workers.Wait()
		utilnet.CloseIdleConnectionsFor(httpClient.Transport)
	}
	return h, nil
}

// open sends a GET. Any answer but 200 is a *StatusError.
func (c *client) open(ctx context.Context, path string, query url.Values, accept string) (*http.Response, error) {
	target := c.base.JoinPath(path)
	target.RawQuery = query.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", accept)
	response, err := c.http.Do(request)
	if err != nil {
		if ctx.Err() == nil {
			c.unreachable.Store(ptr.To(time.Now()))
		}
		if wrapped, ok := errs.As[*url.Error](err); ok {
			err = wrapped.Err // the URL is long, and the stream's name says the same
		}
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		return nil, statusOf(response)
	}
	return response, nil
}

func (c *client) restarting() bool {
	last := c.unreachable.Load()
	return last != nil && time.Since(*last) < restartLimit
}

func isProtobuf(response *http.Response) bool {
	return strings.HasPrefix(response.Header.Get("Content-Type"), runtime.ContentTypeProtobuf)
}

func statusOf(response *http.Response) error {
	body, _ := io.ReadAll(io.LimitReader(response.Body, 16<<10))
	if isProtobuf(response) {
		body, _ = unwrap(body)
	}
	status, err := payload{data: body, protobuf: isProtobuf(response)}.status()
	if err != nil || int(status.Code) != response.StatusCode {
		retryAfter, _ := strconv.Atoi(response.Header.Get("Retry-After"))
		status = apierrors.NewGenericServerResponse(response.StatusCode, "get", schema.GroupResource{}, "", "", retryAfter, false).ErrStatus
	}
	return statusError(status)
}

func statusError(status metav1.Status) error {
	status.Message = fmt.Sprintf("%d %s: %s", status.Code, http.StatusText(int(status.Code)), status.Message)
	return &apierrors.StatusError{ErrStatus: status}
}

// read sends a GET whose answer must keep coming, and hands the body to consume.
func (c *client) read(ctx context.Context, path string, query url.Values, accept string, consume func(body io.Reader, protobuf bool) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	patience := time.Duration(c.patience.Load())
	timer := time.AfterFunc(patience, func() {
		c.patience.Store(int64(min(2*patience, mostPatience)))
		cancel(errSilent)
	})
	defer timer.Stop()

	started := time.Now()
	response, err := c.open(ctx, path, query, accept)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body := readerFunc(func(p []byte) (int, error) {
		timer.Reset(patience)
		return response.Body.Read(p)
	})
	if err := consume(body, isProtobuf(response)); err != nil {
		return err
	}
	_, _ = io.Copy(io.Discard, body) // only a connection that was read to its end is used again
	if time.Since(started) < leastPatience/2 {
		c.patience.Store(int64(leastPatience))
	}
	return nil
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// collection returns the path of a stream's objects. It is a NotFound error while the kind is not served.
func (c *client) collection(ctx context.Context, key Key) (string, error) {
	path := "/apis/" + key.APIVersion
	if !strings.Contains(key.APIVersion, "/") {
		path = "/api/" + key.APIVersion
	}
	kind := schema.FromAPIVersionAndKind(key.APIVersion, key.Kind)
	found, ok := c.resources.Load(kind)
	if !ok {
		var list metav1.APIResourceList
		err := c.read(ctx, path, nil, acceptJSON, func(body io.Reader, _ bool) error { return json.NewDecoder(body).Decode(&list) })
		if err != nil {
			return "", err
		}
		for _, resource := range list.APIResources {
			if strings.Contains(resource.Name, "/") {
				c.resources.Store(kind.GroupVersion().WithKind(resource.Name), resource)
			}
		}
		// Kinds go last, so that whoever finds one also finds its subresources.
		for _, resource := range list.APIResources {
			if !strings.Contains(resource.Name, "/") {
				c.resources.Store(kind.GroupVersion().WithKind(resource.Kind), resource)
			}
		}
		if found, ok = c.resources.Load(kind); !ok {
			return "", apierrors.NewNotFound(schema.GroupResource{Group: kind.Group, Resource: "kind"}, key.Kind)
		}
	}
	resource := found.(metav1.APIResource)
	if resource.Namespaced && key.Namespace != "" {
		path += "/namespaces/" + key.Namespace
	}
	return path + "/" + resource.Name, nil
}

// forget drops a kind from the cache, as it may come back under another plural.
func (c *client) forget(key Key) {
	c.resources.Delete(schema.FromAPIVersionAndKind(key.APIVersion, key.Kind))
}
