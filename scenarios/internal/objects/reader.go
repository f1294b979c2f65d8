package objects

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"time"

	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/internal/kube"
	"github.com/plimsoll/plimsoll/internal/times"
)

// ReadClient makes read load. It has connections of its own, so that its load holds up no other request.
type ReadClient struct {
	api *kube.Client
}

// NewReadClient returns a client for read load on the same cluster. The caller closes it.
func (c *Client) NewReadClient() (*ReadClient, error) {
	api, err := c.api.For(kube.ReadLoad)
	if err != nil {
		return nil, err
	}
	return &ReadClient{api}, nil
}

// Kinds returns the client's own discovery.
func (c *ReadClient) Kinds() Kinds { return Kinds{c.api.Discovery()} }

// Close closes the idle connections.
func (c *ReadClient) Close() { c.api.Close() }

// Reader sends one kind of read, as load: it never retries, and it counts the bytes of a reply without looking at them.
type Reader struct {
	api       *kube.Client
	resource  *Resource
	namespace string
	query     url.Values
	template  *http.Request
}

// Reader prepares gets or lists of whole objects. An empty namespace means all.
func (c *ReadClient) Reader(r *Resource, namespace string, query url.Values) (*Reader, error) {
	reader := &Reader{api: c.api, resource: r, namespace: namespace, query: query}
	var err error
	reader.template, err = c.api.NewHTTPRequest(context.Background(), reader.request(query))
	if err != nil {
		return nil, err
	}
	return reader, nil
}

func (r *Reader) request(query url.Values) kube.Request {
	return kube.Request{
		Method: http.MethodGet,
		Path:   r.resource.served().Path(r.namespace, ""),
		Query:  query.Encode(),
		Accept: kube.AcceptObject,
	}
}

// Peek lists what the reader selects, up to one object, with the usual retries. It returns the list's resourceVersion.
func (r *Reader) Peek(ctx context.Context) (found bool, version string, err error) {
	query := url.Values{"limit": {"1"}, "labelSelector": r.query["labelSelector"], "fieldSelector": r.query["fieldSelector"]}
	for {
		page, err := listPage(ctx, r.api, r.resource, r.namespace, query)
		if err != nil {
			return false, "", err
		}
		if len(page.Items) > 0 || page.Continue == "" {
			return len(page.Items) > 0, page.ResourceVersion, nil
		}
		query.Set("continue", page.Continue)
	}
}

// Read gets an object, or with no name lists. Only ctx bounds its time.
func (r *Reader) Read(ctx context.Context, name string, timer Timer) {
	request := r.template.WithContext(ctx)
	verb := "list"
	if name != "" {
		verb = "get"
		request.URL = ptr.To(*request.URL)
		request.URL.Path += "/" + name
	}
	var result RequestResult
	stop := timer.Start(verb, r.resource.Plural)
	response, err := r.api.RoundTrip(request)
	if err == nil {
		result.Bytes, err = io.Copy(io.Discard, response.Body)
		response.Body.Close()
	}
	if err != nil {
		result.Errors = []int{0}
	} else if response.StatusCode != http.StatusOK {
		result.Errors = []int{response.StatusCode}
	}
	stop(result)
}

// Watch holds a watch from a resourceVersion on until ctx ends, and opens it again whenever the server ends it.
// It calls opened each time. It returns an error only if the first watch cannot be opened, by the usual retry rules.
// The timer of ctx times each watch up to the header of its reply.
func (r *Reader) Watch(ctx context.Context, version string, opened func()) error {
	began := time.Now()
	everOpened := false
	var backoff kube.Backoff
	for {
		err := r.watchOnce(ctx, version, opened)
		if ctx.Err() != nil {
			return nil
		}
		everOpened = everOpened || err == nil
		switch {
		case everOpened:
		case !kube.Unanswered(err):
			return fmt.Errorf("watch %s: %w", r.resource.Plural, err)
		case time.Since(began) > r.api.RetryTime():
			return fmt.Errorf("watch %s: %w: %w", r.resource.Plural, kube.ErrNoAnswer, err)
		}
		if !times.Sleep(ctx, backoff.Next(nil)) {
			return nil
		}
		if _, latest, err := r.Peek(ctx); err == nil {
			version = latest
		}
	}
}

// watchOnce opens one watch and reads it to its end. It returns an error only if the watch did not open.
func (r *Reader) watchOnce(ctx context.Context, version string, opened func()) error {
	query := url.Values{}
	maps.Copy(query, r.query)
	query.Set("watch", "true")
	query.Set("resourceVersion", version)

	timer, _ := ctx.Value(timerKey{}).(Timer)
	stop := timer.Start("watch", r.resource.Plural)
	response, err := r.api.Open(ctx, r.request(query))
	var result RequestResult
	if err != nil && ctx.Err() == nil {
		result.Errors = []int{kube.StatusCode(err)}
	}
	stop(result)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	opened()
	_, _ = io.Copy(io.Discard, response.Body) // however the watch ends, it is opened again
	return nil
}
