// Package objects writes a run's objects, of any kind. It has no client-side rate limit,
// retries what may pass, and asks for nothing of an object but its metadata.
package objects

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/internal/errs"
	"github.com/plimsoll/plimsoll/internal/times"
)

const (
	defaultPatience = 25 * time.Second
	// attemptTimeout outlasts the slowest admission webhook that Kubernetes allows.
	attemptTimeout = 35 * time.Second
	firstBackoff   = 25 * time.Millisecond
	maxBackoff     = time.Second

	asJSON     = runtime.ContentTypeJSON
	asProtobuf = runtime.ContentTypeProtobuf
	metadata   = ";as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
	asMetadata = asProtobuf + metadata + "," + asJSON + metadata + "," + asJSON
)

// Options tie a client to its run. The functions may be nil, and are called from many goroutines.
type Options struct {
	// BeforeRemovingKind, if set, is called before a CustomResourceDefinition is deleted.
	BeforeRemovingKind func(context.Context)
	RunID              string
	// Lax has the server warn of a field that it does not know. Otherwise it refuses the object.
	Lax bool
	// Register knows which objects the run created. With none, their label and field manager decide.
	Register Register
	// Wrote is called after each create or change.
	Wrote func(r *Resource, written *Meta)
	// Warn is given the server's warnings, and the client's own.
	Warn func(text string)
}

// Meta is all that the client reads of an object.
type Meta = metav1.ObjectMeta

// Client reaches one cluster. It is safe for concurrent use.
type Client struct {
	*connection
	// patience is how long a request is retried.
	patience time.Duration
}

type connection struct {
	options Options
	config  *rest.Config
	base    string
	http    *http.Client

	discovering sync.Mutex
	served      sync.Map // group/version to []*Resource
	denied      sync.Map // the rights that the run is known to lack
	entered     sync.Map // the namespaces that need no look at whose they are
	manifests   sync.Map // objectKey to its latest manifest
}

// New returns a client. It sends no request.
func New(config *rest.Config, options Options) (*Client, error) {
	config = rest.CopyConfig(config)
	config.UserAgent = cmp.Or(config.UserAgent, "plimsoll")
	config.Timeout, config.DisableCompression = 0, true
	base, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	transport, err := newTransport(config)
	if err != nil {
		return nil, err
	}
	return &Client{&connection{options: options, config: config, base: strings.TrimSuffix(base.String(), "/"), http: &http.Client{Transport: transport}}, defaultPatience}, nil
}

// Within returns a view of the client that retries a request for no longer than limit.
func (c *Client) Within(limit time.Duration) *Client {
	return &Client{c.connection, min(c.patience, limit)}
}

// Close lets go of idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

type request struct {
	method, path, query string
	accept, contentType string
	body                []byte
	// resource is what a timer calls it.
	resource string
	// once marks a request that would act twice if it were sent twice.
	once bool
	// secret marks a request whose body the server's messages must not repeat.
	secret bool
	// right names the permission that the request needs, if its path is more particular than that.
	right string
	// doubt, if not nil, is set once an attempt may have acted without saying so.
	doubt *bool
}

// request is for one object, or with no name for the collection.
func (r *Resource) request(method, namespace, name string) request {
	return request{method: method, path: r.path(namespace, name), right: r.path(namespace, ""), resource: r.Plural, secret: r.secret()}
}

func (c *Client) attempt(ctx context.Context, r request) (reply []byte, retryAfter time.Duration, err error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	response, err := c.send(ctx, r)
	if err != nil {
		return nil, 0, err
	}
	defer response.Body.Close()
	const usualSize, mostTrusted = 512, 1 << 20
	body := bytes.NewBuffer(make([]byte, 0, min(max(response.ContentLength, usualSize), mostTrusted)+bytes.MinRead))
	if _, err := body.ReadFrom(response.Body); err != nil {
		return nil, 0, err
	}
	if warnings := response.Header["Warning"]; len(warnings) > 0 {
		parsed, _ := utilnet.ParseWarningHeaders(warnings) // a malformed warning has nothing to tell
		for _, warning := range parsed {
			c.warnf("the API server says: %s", warning.Text)
		}
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return body.Bytes(), 0, nil
	}
	seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
	return nil, time.Duration(seconds) * time.Second, refusal(response.StatusCode, body.Bytes(), r.secret)
}

func (c *Client) send(ctx context.Context, r request) (*http.Response, error) {
	var body io.Reader
	if r.body != nil {
		body = bytes.NewReader(r.body)
	}
	req, err := http.NewRequestWithContext(ctx, r.method, c.base+r.path, body)
	if err != nil {
		return nil, err
	}
	req.URL.RawQuery = r.query
	req.Header["Accept"] = []string{cmp.Or(r.accept, asMetadata)}
	if r.contentType != "" {
		req.Header["Content-Type"] = []string{r.contentType}
	}
	response, err := c.http.Do(req)
	if withURL, ok := errs.As[*url.Error](err); ok {
		err = withURL.Err
	}
	return response, err
}

func (c *Client) warnf(format string, args ...any) {
	if c.options.Warn != nil {
		c.options.Warn(fmt.Sprintf(format, args...))
	}
}

// Sleep waits for d, or returns the cause of ctx's end.
func Sleep(ctx context.Context, d time.Duration) error {
	if !times.Sleep(ctx, d) {
		return context.Cause(ctx)
	}
	return nil
}
