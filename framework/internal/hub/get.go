package hub

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/url"
	"path"
	"strconv"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The most that one Get reads.
const (
	getItems = 500
	getBytes = 32 << 20
)

// ErrNoSubresource is the error of a Get of a subresource that the kind does not have.
var ErrNoSubresource = errors.New("the kind has no such subresource")

// Get decodes the JSON of the object that key names, or of a subresource of it. With no name it reads the first page of a list.
func (h *Hub) Get(ctx context.Context, key Key, subresource string, into any) error {
	c := h.client
	if c == nil {
		return errors.New("there is no API server to ask")
	}
	collection, err := c.collection(ctx, key)
	if err != nil {
		return err
	}
	if _, has := c.resources.Load(schema.FromAPIVersionAndKind(key.APIVersion, path.Base(collection)+"/"+subresource)); !has && subresource != "" {
		return ErrNoSubresource
	}
	var query url.Values
	if key.Name == "" {
		query = url.Values{"limit": {strconv.Itoa(getItems)}, "labelSelector": {key.LabelSelector}, "fieldSelector": {key.FieldSelector}}
	}
	return c.read(ctx, path.Join(collection, url.PathEscape(key.Name), subresource), query, acceptJSON, func(body io.Reader, _ bool) error {
		return json.NewDecoder(io.LimitReader(body, getBytes)).Decode(into)
	})
}
