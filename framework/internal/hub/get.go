package hub

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/url"
	"path"
	"strconv"

	"github.com/plimsoll/plimsoll/internal/kube"
)

// The most that one Get reads.
const (
	maxGetItems = 500
	maxGetBytes = 32 << 20
)

// ErrNoSubresource is the error of a Get of a subresource that the kind does not have.
var ErrNoSubresource = errors.New("the kind has no such subresource")

// Get decodes the JSON of the object that key names, or of a subresource of that object.
// If key has no name, Get reads the first page of a list.
func (h *Hub) Get(ctx context.Context, key Key, subresource string, into any) error {
	if h.client == nil {
		return errors.New("there is no API server to ask")
	}
	resource, err := h.client.resource(ctx, key)
	if err != nil {
		return err
	}
	if subresource != "" && !resource.HasSubresource(subresource) {
		return ErrNoSubresource
	}
	query := url.Values{}
	if key.Name == "" {
		query.Set("limit", strconv.Itoa(maxGetItems))
		query.Set("labelSelector", key.LabelSelector)
		query.Set("fieldSelector", key.FieldSelector)
	}
	request := getRequest(path.Join(resource.Path(key.Namespace, key.Name), subresource), query, kube.JSON)
	return h.client.read(ctx, request, func(body io.Reader, _ string) error {
		return json.NewDecoder(io.LimitReader(body, maxGetBytes)).Decode(into)
	})
}
