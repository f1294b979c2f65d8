package objects

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
)

const (
	metadataList = ";as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
	pageSize     = "1000"
	// relistAfter bounds the time that a stalled watch can cost.
	relistAfter = 10 * time.Second
)

// Selector picks objects by name, by labels, or by both.
type Selector struct{ Name, Labels string }

func (s Selector) query() url.Values {
	query := url.Values{}
	if s.Name != "" {
		query.Set("fieldSelector", fields.OneTermEqualSelector("metadata.name", s.Name).String())
	}
	if s.Labels != "" {
		query.Set("labelSelector", s.Labels)
	}
	return query
}

// Get reads an object's metadata.
func (c *Client) Get(ctx context.Context, r *Resource, namespace, name string) (*Meta, error) {
	reply, err := c.do(ctx, r.request(http.MethodGet, namespace, name))
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", r.Describe(namespace, name), err)
	}
	return decodeMeta(reply)
}

// Read decodes a whole object, as JSON.
func (c *Client) Read(ctx context.Context, r *Resource, namespace, name string, into any) error {
	req := r.request(http.MethodGet, namespace, name)
	req.accept = asJSON
	body, err := c.do(ctx, req)
	if err != nil {
		return fmt.Errorf("read %s: %w", r.Describe(namespace, name), err)
	}
	return json.Unmarshal(body, into)
}

// Ask posts a review, which the server answers and does not store, and decodes the answer into it.
func (c *Client) Ask(ctx context.Context, r *Resource, review any) (err error) {
	req := r.request(http.MethodPost, "", "")
	req.accept, req.contentType = asJSON, asJSON
	if req.body, err = json.Marshal(review); err != nil {
		return err
	}
	body, err := c.do(ctx, req)
	if err != nil {
		return fmt.Errorf("create %s: %w", r.Kind, err)
	}
	return json.Unmarshal(body, review)
}

// List reads the metadata of the selected objects, less their annotations and the fields that each manager has.
// An empty namespace means all.
func (c *Client) List(ctx context.Context, r *Resource, namespace string, selector Selector) ([]*Meta, error) {
	items, _, err := c.list(ctx, r, namespace, selector)
	return items, err
}

func (c *Client) list(ctx context.Context, r *Resource, namespace string, selector Selector) (items []*Meta, version string, err error) {
	query := selector.query()
	query.Set("limit", pageSize)
	for {
		page, err := c.page(ctx, r, namespace, query)
		if err != nil {
			return nil, "", err
		}
		for _, item := range page.Items {
			items = append(items, slim(item.ObjectMeta))
		}
		if page.Continue == "" {
			return items, page.ResourceVersion, nil
		}
		query.Set("continue", page.Continue)
	}
}

func (c *Client) page(ctx context.Context, r *Resource, namespace string, query url.Values) (page metav1.PartialObjectMetadataList, err error) {
	reply, err := c.do(ctx, request{
		method: http.MethodGet, path: r.path(namespace, ""), query: query.Encode(),
		accept: asProtobuf + metadataList + "," + asJSON + metadataList + "," + asJSON,
	})
	if err == nil {
		err = decode(reply, &page)
	}
	if err != nil {
		return page, fmt.Errorf("list %s: %w", r.Plural, err)
	}
	return page, nil
}

func slim(m Meta) *Meta {
	m.Annotations = nil
	for i := range m.ManagedFields {
		m.ManagedFields[i].FieldsV1 = nil
	}
	return &m
}

// Present holds the objects that a selector matches.
type Present map[types.UID]*Meta

// Await watches the selected objects until done holds. With an error, it returns them as last seen, or nil if it never saw them.
func (c *Client) Await(ctx context.Context, r *Resource, namespace string, selector Selector, done func(Present) bool) (Present, error) {
	var present Present
	for pause := firstBackoff; ; pause = min(2*pause, maxBackoff) {
		items, version, err := c.list(ctx, r, namespace, selector)
		if err != nil {
			return present, err
		}
		present = make(Present, len(items))
		for _, item := range items {
			present[item.UID] = item
		}
		query := selector.query()
		query.Set("watch", "true")
		query.Set("resourceVersion", version)
		if done(present) || c.follow(ctx, r.path(namespace, ""), query, present, done) {
			return present, nil
		}
		if err := Sleep(ctx, pause); err != nil {
			return present, err
		}
	}
}

// follow keeps present up to date. It returns false once the watch has ended or gone quiet, for whatever reason.
func (c *Client) follow(ctx context.Context, path string, query url.Values, present Present, done func(Present) bool) bool {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	quiet := time.AfterFunc(relistAfter, cancel)
	defer quiet.Stop()
	response, err := c.send(ctx, request{method: http.MethodGet, path: path, query: query.Encode(), accept: asJSON + metadata + "," + asJSON})
	if err != nil {
		return false
	}
	defer response.Body.Close()
	for events := json.NewDecoder(response.Body); ; quiet.Reset(relistAfter) {
		var event struct {
			Type   watch.EventType
			Object struct{ Metadata Meta }
		}
		if events.Decode(&event) != nil {
			return false
		}
		switch object := event.Object.Metadata; event.Type {
		case watch.Added, watch.Modified:
			present[object.UID] = slim(object)
		case watch.Deleted:
			delete(present, object.UID)
		default:
			return false
		}
		if done(present) {
			return true
		}
	}
}
