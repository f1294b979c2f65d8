package objects

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

const fieldManager = "plimsoll"

// Patch is a change to an object, or to one of its subresources.
type Patch struct {
	Type        types.PatchType
	Subresource string
	Body        []byte
}

// Patch changes an object.
func (c *Client) Patch(ctx context.Context, r *Resource, namespace, name string, patch Patch) (*Meta, error) {
	req := r.request(http.MethodPatch, namespace, name)
	req.query, req.contentType, req.body, req.once = c.writeQuery(), string(patch.Type), patch.Body, patch.Type == types.JSONPatchType
	if patch.Subresource != "" {
		req.path += "/" + url.PathEscape(patch.Subresource)
		req.accept, req.resource = asJSON, req.resource+"/"+patch.Subresource
	}
	reply, err := c.do(ctx, req)
	if err != nil {
		return nil, fmt.Errorf("change %s: %w", r.Describe(namespace, name), err)
	}
	written, err := decodeMeta(reply)
	if err != nil {
		return nil, err
	}
	if patch.Subresource == "scale" {
		// A Scale has its workload's resourceVersion, but not the labels that say which watches must show it.
		if live, err := c.Get(ctx, r, namespace, name); err == nil {
			written.Labels = live.Labels
		}
	}
	c.wrote(r, written)
	return written, nil
}

// Deletion says how to delete. The zero value deletes in the background, whatever has the name.
type Deletion struct {
	// UID, if set, spares any other object of the name.
	UID types.UID
	// Foreground keeps the object until what it owns is gone.
	Foreground bool
	// Now gives no grace period.
	Now bool

	// resourceVersion, if set beside UID, spares an object that has changed.
	resourceVersion *string
}

// Delete asks for an object's deletion. One that is gone already is no error.
func (c *Client) Delete(ctx context.Context, r *Resource, namespace, name string, how Deletion) error {
	if _, err := c.delete(ctx, r, namespace, name, how); !errors.Is(err, ErrGone) {
		return err
	}
	return nil
}

// ErrGone marks an object that is no longer there as it was.
var ErrGone = errors.New("it is gone")

// delete returns the server's reply, which is the object if that lingers.
func (c *Client) delete(ctx context.Context, r *Resource, namespace, name string, how Deletion) (reply []byte, err error) {
	if name == "" {
		return nil, fmt.Errorf("delete %s: it has no name", r.Kind) // the path would be the whole collection's
	}
	if before := c.options.BeforeRemovingKind; before != nil && r.IsDefinition() {
		before(ctx)
	}
	options := metav1.DeleteOptions{PropagationPolicy: ptr.To(metav1.DeletePropagationBackground)}
	if how.Foreground {
		options.PropagationPolicy = ptr.To(metav1.DeletePropagationForeground)
	}
	if how.Now {
		options.GracePeriodSeconds = ptr.To(int64(0))
	}
	if how.UID != "" {
		options.Preconditions = &metav1.Preconditions{UID: &how.UID, ResourceVersion: how.resourceVersion}
	}
	var repeated bool
	req := r.request(http.MethodDelete, namespace, name)
	req.contentType, req.secret, req.doubt = asJSON, false, &repeated
	if req.body, err = json.Marshal(options); err != nil {
		return nil, err
	}
	switch reply, err = c.do(ctx, req); {
	case err == nil || repeated && apierrors.IsNotFound(err):
		return reply, nil
	case apierrors.IsNotFound(err) || how.UID != "" && apierrors.IsConflict(err):
		err = ErrGone
	}
	return nil, fmt.Errorf("delete %s: %w", r.Describe(namespace, name), err)
}

func (c *Client) writeQuery() string {
	if c.options.Lax {
		return "fieldValidation=Warn&fieldManager=" + fieldManager
	}
	return "fieldValidation=Strict&fieldManager=" + fieldManager
}

func (c *Client) wrote(r *Resource, written *Meta) {
	if c.options.Wrote != nil {
		c.options.Wrote(r, written)
	}
}
