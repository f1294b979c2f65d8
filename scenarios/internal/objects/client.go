// Package objects writes a run's objects, of any kind. It has no client-side rate limit,
// retries what may pass, and asks for nothing of an object but its metadata.
package objects

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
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
)

// RunLabel marks the objects that a run created. Its value is the run's id.
const RunLabel = "plimsoll.dev/run"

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
	RunID string
	// Lax has the server warn of a field that it does not know. Otherwise it refuses the object.
	Lax bool
	// Creating is called before each create, and can refuse it.
	Creating func(r *Resource, namespace string) error
	// Wrote is called after each create or change.
	Wrote func(r *Resource, written *Meta)
	// Warn is given the server's warnings.
	Warn func(text string)
	// Patience is how long a request is retried. Default: 25 seconds.
	Patience time.Duration
}

// Meta is all that the client reads of an object.
type Meta = metav1.ObjectMeta

// Client reaches one cluster. It is safe for concurrent use.
type Client struct {
	options Options
	base    string
	http    *http.Client

	discovering sync.Mutex
	served      sync.Map // group/version to []*Resource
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
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	options.Patience = cmp.Or(options.Patience, defaultPatience)
	return &Client{options: options, base: strings.TrimSuffix(base.String(), "/"), http: client}, nil
}

// Close lets go of idle connections.
func (c *Client) Close() { utilnet.CloseIdleConnectionsFor(c.http.Transport) }

// RunSelector selects the objects that the run created.
func (c *Client) RunSelector() Selector { return Selector{Labels: RunLabel + "=" + c.options.RunID} }

// Owns reports whether the run created the object.
func (c *Client) Owns(m *Meta) bool { return m.Labels[RunLabel] == c.options.RunID }

type request struct {
	method, path, query string
	accept, contentType string
	body                []byte
	// once marks a request that would act twice if it were sent twice.
	once bool
	// secret marks a request whose body the server's messages must not repeat.
	secret bool
	// doubt, if not nil, is set once an attempt may have acted without saying so.
	doubt *bool
}

// do sends a request until it gets a lasting answer, and returns the body of a success.
func (c *Client) do(ctx context.Context, r request) ([]byte, error) {
	var deadline time.Time
	for backoff := firstBackoff; ; backoff = min(2*backoff, maxBackoff) {
		reply, retryAfter, err := c.attempt(ctx, r)
		if err == nil || !passing(err) {
			return reply, err
		}
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if r.doubt != nil && mayHaveActed(err) {
			*r.doubt = true
		}
		if r.once && mayHaveActed(err) {
			return nil, fmt.Errorf("%w, and the request is not safe to repeat: %w", ErrNoAnswer, err)
		}
		if deadline.IsZero() {
			deadline = time.Now().Add(c.options.Patience)
		}
		if time.Now().After(deadline) {
			if retryable(err) {
				return nil, err
			}
			return nil, fmt.Errorf("%w for %s: %w", ErrNoAnswer, c.options.Patience, err)
		}
		wait := max(backoff/2+rand.N(backoff/2), min(retryAfter, time.Until(deadline)))
		if Sleep(ctx, wait) != nil {
			return nil, fmt.Errorf("%w, after: %w", context.Cause(ctx), err)
		}
	}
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
	if warnings := response.Header["Warning"]; len(warnings) > 0 && c.options.Warn != nil {
		parsed, _ := utilnet.ParseWarningHeaders(warnings) // a malformed warning has nothing to tell
		for _, warning := range parsed {
			c.options.Warn(warning.Text)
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
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	return response, err
}

// Sleep waits for d, or returns the cause of ctx's end.
func Sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
