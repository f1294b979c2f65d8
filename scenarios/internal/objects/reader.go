package objects

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
)

const wholeObject = asProtobuf + "," + asJSON

// Apart returns a client for reads, with connections of its own so that its load holds up no other request. Close it.
func (c *Client) Apart() (*Client, error) {
	config, dial := rest.CopyConfig(c.config), c.config.Dial
	if dial == nil {
		dial = (&net.Dialer{Timeout: attemptTimeout}).DialContext
	}
	config.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &batchingConn{Conn: conn}, nil
	}
	return New(config, c.options)
}

// Reader sends one kind of read, as load: it never retries, and it counts the bytes of a reply without looking at them.
type Reader struct {
	client    *Client
	resource  *Resource
	namespace string
	query     url.Values
	template  *http.Request
}

// Reader prepares gets or lists of whole objects. An empty namespace means all.
func (c *Client) Reader(r *Resource, namespace string, query url.Values) (*Reader, error) {
	template, err := http.NewRequest(http.MethodGet, c.base+r.path(namespace, "")+"?"+query.Encode(), nil)
	if err != nil {
		return nil, err
	}
	template.URL.ForceQuery = false
	template.Header = http.Header{"Accept": {wholeObject}, "User-Agent": {c.config.UserAgent}}
	return &Reader{c, r, namespace, query, template}, nil
}

// Peek lists what the reader selects, up to one object, with the usual retries.
func (r *Reader) Peek(ctx context.Context) (found bool, version string, err error) {
	query := url.Values{"limit": {"1"}, "labelSelector": r.query["labelSelector"], "fieldSelector": r.query["fieldSelector"]}
	for {
		page, err := r.client.page(ctx, r.resource, r.namespace, query)
		if err != nil || len(page.Items) > 0 || page.Continue == "" {
			return len(page.Items) > 0, page.ResourceVersion, err
		}
		query.Set("continue", page.Continue)
	}
}

// Read gets an object, or with no name lists. Only ctx bounds its time.
func (r *Reader) Read(ctx context.Context, name string, timer Timer) {
	request, verb := r.template.WithContext(ctx), "list"
	if name != "" {
		request.URL, verb = ptr.To(*request.URL), "get"
		request.URL.Path += "/" + name
	}
	var outcome Outcome
	stop := timer.Start(verb, r.resource.Plural)
	response, err := r.client.http.Transport.RoundTrip(request)
	if err == nil {
		outcome.Bytes, err = io.Copy(io.Discard, response.Body)
		response.Body.Close()
	}
	if err != nil {
		outcome.Errors = []int{0}
	} else if response.StatusCode != http.StatusOK {
		outcome.Errors = []int{response.StatusCode}
	}
	stop(outcome)
}

// Watch holds a watch from a resourceVersion on until ctx ends, and opens it again when the server ends it.
// It calls opened each time. It returns early only if the server refuses for good, or for longer than the client's patience at the start.
func (r *Reader) Watch(ctx context.Context, version string, opened func()) error {
	timer, _ := ctx.Value(timerKey{}).(Timer)
	began, once := time.Now(), false
	for pause := firstBackoff; ; pause = min(2*pause, maxBackoff) {
		request := r.template.Clone(ctx)
		query := request.URL.Query()
		query.Set("watch", "true")
		query.Set("resourceVersion", version)
		request.URL.RawQuery = query.Encode()
		err := r.follow(request, timer, func() { once = true; opened() })
		if ctx.Err() == nil && err != nil && !once && (!unanswered(err) || time.Since(began) > r.client.patience) {
			if unanswered(err) {
				err = fmt.Errorf("%w: %w", ErrNoAnswer, err)
			}
			return fmt.Errorf("watch %s: %w", r.resource.Plural, err)
		}
		if Sleep(ctx, pause) != nil {
			return nil
		}
		if _, latest, err := r.Peek(ctx); err == nil {
			version = latest
		}
	}
}

// follow times a watch up to the reply's header.
func (r *Reader) follow(request *http.Request, timer Timer, opened func()) error {
	stop := timer.Start("watch", r.resource.Plural)
	response, err := r.client.http.Transport.RoundTrip(request)
	if err == nil {
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			body, _ := io.ReadAll(response.Body) // the status will do
			err = refusal(response.StatusCode, body, false)
		}
	}
	if err != nil && request.Context().Err() == nil {
		stop(Outcome{Errors: []int{codeOf(err)}})
		return err
	}
	if stop(Outcome{}); err == nil {
		opened()
		_, _ = io.Copy(io.Discard, response.Body) // however it ends, it is opened again
	}
	return nil
}
