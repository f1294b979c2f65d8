package objects

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/plimsoll/plimsoll/internal/kube"
)

// pageSize is kubectl's. A page is decoded whole, so a larger one shows in the peak of memory.
const pageSize = "500"

// Selector picks objects by name, by labels, or by both.
type Selector struct{ Name, Labels string }

func (s Selector) fieldSelector() string {
	if s.Name == "" {
		return ""
	}
	return fields.OneTermEqualSelector("metadata.name", s.Name).String()
}

func (s Selector) query() url.Values {
	query := url.Values{}
	if s.Name != "" {
		query.Set("fieldSelector", s.fieldSelector())
	}
	if s.Labels != "" {
		query.Set("labelSelector", s.Labels)
	}
	return query
}

// Get reads an object's metadata.
func (c *Client) Get(ctx context.Context, r *Resource, namespace, name string) (*Meta, error) {
	reply, err := c.api.Do(ctx, r.newRequest(http.MethodGet, namespace, name))
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", r.Describe(namespace, name), err)
	}
	return decodeMeta(reply.Body)
}

// Read decodes a whole object, as JSON.
func (c *Client) Read(ctx context.Context, r *Resource, namespace, name string, into any) error {
	request := r.newRequest(http.MethodGet, namespace, name)
	request.Accept = kube.JSON
	reply, err := c.api.Do(ctx, request)
	if err != nil {
		return fmt.Errorf("read %s: %w", r.Describe(namespace, name), err)
	}
	return json.Unmarshal(reply.Body, into)
}

// Ask posts a review, which the server answers and does not store, and decodes the answer into the review.
func (c *Client) Ask(ctx context.Context, r *Resource, review any) error {
	body, err := json.Marshal(review)
	if err != nil {
		return err
	}
	request := r.newRequest(http.MethodPost, "", "")
	request.Accept, request.ContentType, request.Body = kube.JSON, kube.JSON, body
	reply, err := c.api.Do(ctx, request)
	if err != nil {
		return fmt.Errorf("create %s: %w", r.Kind, err)
	}
	return json.Unmarshal(reply.Body, review)
}

// List reads the metadata of the selected objects, without their annotations and the fields that each manager owns.
// An empty namespace means all.
func (c *Client) List(ctx context.Context, r *Resource, namespace string, selector Selector) ([]*Meta, error) {
	items, _, err := listAll(ctx, c.api, r, namespace, selector, nil)
	return items, err
}

// ListIf is [Client.List] for a choice that no selector can make. The objects that keep refuses take no memory. A nil keep keeps all.
func (c *Client) ListIf(ctx context.Context, r *Resource, namespace string, keep func(*Meta) bool) ([]*Meta, error) {
	items, _, err := listAll(ctx, c.api, r, namespace, Selector{}, keep)
	return items, err
}

// listAll reads every page of a list, and also returns the list's resourceVersion. A nil keep keeps all objects.
func listAll(
	ctx context.Context, api *kube.Client, r *Resource, namespace string, selector Selector, keep func(*Meta) bool,
) ([]*Meta, string, error) {
	query := selector.query()
	query.Set("limit", pageSize)
	var items []*Meta
	for {
		page, err := listPage(ctx, api, r, namespace, query)
		if err != nil {
			return nil, "", err
		}
		for i := range page.Items {
			if meta := &page.Items[i].ObjectMeta; keep == nil || keep(meta) {
				items = append(items, slim(*meta))
			}
		}
		if page.Continue == "" {
			return items, page.ResourceVersion, nil
		}
		query.Set("continue", page.Continue)
	}
}

type metadataList = metav1.PartialObjectMetadataList

func listPage(ctx context.Context, api *kube.Client, r *Resource, namespace string, query url.Values) (*metadataList, error) {
	reply, err := api.Do(ctx, kube.Request{
		Method: http.MethodGet,
		Path:   r.served().Path(namespace, ""),
		Query:  query.Encode(),
		Accept: kube.AcceptMetadataList,
	})
	var page metadataList
	if err == nil {
		err = kube.Decode(reply.Body, &page)
	}
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", r.Plural, err)
	}
	return &page, nil
}

// slim drops the large parts of an object's metadata.
func slim(m Meta) *Meta {
	m.Annotations = nil
	for i := range m.ManagedFields {
		m.ManagedFields[i].FieldsV1 = nil
	}
	return &m
}
