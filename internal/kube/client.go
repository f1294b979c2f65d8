// Package kube is how Plimsoll talks to an API server. It has the one transport set-up, the one discovery,
// the one decoding of a Status, and the one set of retry rules.
//
// A [Client] sends requests whose bodies the caller encodes and decodes. Unlike client-go's clients, it has no
// rate limit, and it tells the caller of every failed attempt. Code that prefers client-go's typed clients builds
// them with [Typed], and repeats their calls with [Retry].
package kube

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/internal/errs"
)

// attemptTimeout outlasts the slowest admission webhook that Kubernetes allows.
const attemptTimeout = 35 * time.Second

// Options configure a [Client].
type Options struct {
	// Traffic says what the connections are tuned for.
	Traffic Traffic
	// Warn, if set, is given the text of each warning from the server. It is called from many goroutines.
	Warn func(text string)
}

// Client reaches one API server. It is safe for concurrent use.
type Client struct {
	*server
	retryFor time.Duration
	warn     func(text string)
}

// server is what a client shares with its views.
type server struct {
	config  *rest.Config
	baseURL string
	http    *http.Client

	kinds kindCache
	// missingRights holds the rights that the user is known to lack, as "METHOD path".
	missingRights sync.Map
}

// New returns a client. It sends no request.
func New(config *rest.Config, options Options) (*Client, error) {
	config = rest.CopyConfig(config)
	config.UserAgent = cmp.Or(config.UserAgent, "plimsoll")
	config.Timeout = 0
	baseURL, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	transport, err := newTransport(config, options.Traffic, baseURL.Hostname())
	if err != nil {
		return nil, err
	}
	shared := &server{
		config:  config,
		baseURL: strings.TrimSuffix(baseURL.String(), "/"),
		http:    &http.Client{Transport: transport},
	}
	return &Client{server: shared, retryFor: DefaultRetryTime, warn: options.Warn}, nil
}

// For returns a client of the same server with connections of its own. The caller closes it.
func (c *Client) For(traffic Traffic) (*Client, error) {
	return New(c.config, Options{Traffic: traffic, Warn: c.warn})
}

// Typed builds one of client-go's clients on the connections of c, with no rate limit.
// build is that client's NewForConfigAndClient.
func Typed[T any](c *Client, build func(*rest.Config, *http.Client) (T, error)) (T, error) {
	config := rest.CopyConfig(c.config)
	config.QPS = -1
	config.RateLimiter = nil
	config.ContentType = runtime.ContentTypeProtobuf
	config.WarningHandlerWithContext = rest.NoWarnings{}
	return build(config, c.http)
}

// Within returns a view of the client that retries a request for no longer than limit.
func (c *Client) Within(limit time.Duration) *Client {
	return &Client{server: c.server, retryFor: min(c.retryFor, limit), warn: c.warn}
}

// Quiet returns a view of the client that drops the server's warnings.
func (c *Client) Quiet() *Client { return &Client{server: c.server, retryFor: c.retryFor} }

// RetryTime is how long [Client.Do] retries a request.
func (c *Client) RetryTime() time.Duration { return c.retryFor }

// Close closes the idle connections.
func (c *Client) Close() { utilnet.CloseIdleConnectionsFor(c.http.Transport) }

// Request is a request to the API server.
type Request struct {
	Method string
	// Path and Query are escaped already.
	Path, Query string
	// Accept is [AcceptMetadata] if it is empty.
	Accept      string
	ContentType string
	Body        []byte

	// NotIdempotent marks a request that would act twice if it were sent twice.
	NotIdempotent bool
	// Secret marks a request whose body an error must not quote.
	Secret bool
	// Collection is the path on which RBAC decides the request, if Path is more specific than that.
	Collection string
	// Finished, if set, is called when the last attempt of [Client.Do] has ended.
	Finished func(Attempts)
}

// Reply is the server's answer to a request that succeeded.
type Reply struct {
	Body        []byte
	ContentType string
	// Uncertain is set by [Client.Do], also beside an error, if the server may have carried out an attempt that failed.
	Uncertain bool
}

// Once sends a request one time, and reads the whole reply. A refusal is an *apierrors.StatusError.
func (c *Client) Once(ctx context.Context, request Request) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	response, err := c.Open(ctx, request)
	if err != nil {
		return Reply{}, err
	}
	defer response.Body.Close()
	body, err := readBody(response)
	if err != nil {
		return Reply{}, err
	}
	return Reply{Body: body, ContentType: response.Header.Get("Content-Type")}, nil
}

// Open sends a request one time, and returns as soon as the header of the reply has arrived.
// Only ctx limits its time. A refusal is an *apierrors.StatusError. The caller closes the body.
func (c *Client) Open(ctx context.Context, request Request) (*http.Response, error) {
	httpRequest, err := c.NewHTTPRequest(ctx, request)
	if err != nil {
		return nil, err
	}
	response, err := c.http.Do(httpRequest)
	if withURL, ok := errs.As[*url.Error](err); ok {
		return nil, withURL.Err // the URL is long, and callers name the object
	}
	if err != nil {
		return nil, err
	}
	c.passOnWarnings(response)
	if response.StatusCode >= http.StatusMultipleChoices {
		defer response.Body.Close()
		return nil, refusalOf(response, request.Secret)
	}
	return response, nil
}

// NewHTTPRequest prepares a request for [Client.RoundTrip].
func (c *Client) NewHTTPRequest(ctx context.Context, request Request) (*http.Request, error) {
	var body io.Reader
	if request.Body != nil {
		body = bytes.NewReader(request.Body)
	}
	httpRequest, err := http.NewRequestWithContext(ctx, request.Method, c.baseURL+request.Path, body)
	if err != nil {
		return nil, err
	}
	httpRequest.URL.RawQuery = request.Query
	httpRequest.Header["Accept"] = []string{cmp.Or(request.Accept, AcceptMetadata)}
	// client-go's transport copies a request that has no user agent, in order to add one.
	httpRequest.Header["User-Agent"] = []string{c.config.UserAgent}
	if request.ContentType != "" {
		httpRequest.Header["Content-Type"] = []string{request.ContentType}
	}
	return httpRequest, nil
}

// RoundTrip sends a prepared request, and does nothing else. It is the cheapest way to make load.
func (c *Client) RoundTrip(request *http.Request) (*http.Response, error) {
	return c.http.Transport.RoundTrip(request)
}

func (c *Client) passOnWarnings(response *http.Response) {
	headers := response.Header["Warning"]
	if c.warn == nil || len(headers) == 0 {
		return
	}
	warnings, _ := utilnet.ParseWarningHeaders(headers) // a malformed warning has nothing to tell
	for _, warning := range warnings {
		c.warn(warning.Text)
	}
}

// readBody reads a reply, usually with one allocation.
func readBody(response *http.Response) ([]byte, error) {
	const usualSize, largestTrustedSize = 512, 1 << 20
	size := min(max(response.ContentLength, usualSize), largestTrustedSize)
	body := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	_, err := body.ReadFrom(response.Body)
	return body.Bytes(), err
}
