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

	"github.com/plimsoll/plimsoll/internal/kube"
)

// FieldManager is the name under which the run writes.
const FieldManager = "plimsoll"

// Patch is a change to an object, or to one of its subresources.
type Patch struct {
	Type        types.PatchType
	Subresource string
	Body        []byte
}

// Patch changes an object.
func (c *Client) Patch(ctx context.Context, r *Resource, namespace, name string, patch Patch) (*Meta, error) {
	request := c.patchRequest(r, namespace, name, patch)
	resource := r.Plural
	if patch.Subresource != "" {
		request.Path += "/" + url.PathEscape(patch.Subresource)
		request.Accept = kube.JSON
		resource += "/" + patch.Subresource
	}
	request.Finished = startTimer(ctx, "patch", resource)
	reply, err := c.api.Do(ctx, request)
	if err != nil {
		return nil, fmt.Errorf("change %s: %w", r.Describe(namespace, name), err)
	}
	written, err := decodeMeta(reply.Body)
	if err != nil {
		return nil, err
	}
	if patch.Subresource == "scale" {
		// A Scale has its workload's resourceVersion, but not the labels that say which watches must show the change.
		if live, err := c.Get(ctx, r, namespace, name); err == nil {
			written.Labels = live.Labels
		}
	}
	c.wrote(r, written)
	return written, nil
}

// dryRun returns the whole object, as JSON, as a patch would leave it.
func (c *Client) dryRun(ctx context.Context, r *Resource, object *Meta, patch Patch) ([]byte, error) {
	request := c.patchRequest(r, object.Namespace, object.Name, patch)
	request.Query += "&dryRun=" + metav1.DryRunAll
	request.Accept = kube.JSON
	reply, err := c.api.Do(ctx, request)
	return reply.Body, err
}

func (c *Client) patchRequest(r *Resource, namespace, name string, patch Patch) kube.Request {
	request := r.newRequest(http.MethodPatch, namespace, name)
	request.Query = c.writeQuery()
	request.ContentType = string(patch.Type)
	request.Body = patch.Body
	request.NotIdempotent = patch.Type == types.JSONPatchType
	return request
}

// Deletion says how to delete. The zero value deletes in the background, whichever object has the name.
type Deletion struct {
	// UID, if set, spares any other object of the name.
	UID types.UID
	// Foreground keeps the object until its dependents are gone.
	Foreground bool
	// Now gives no grace period.
	Now bool
	// MustExist makes Delete return ErrGone for an object that is gone already, or has been replaced.
	MustExist bool

	// resourceVersion, if set beside UID, spares an object that has changed.
	resourceVersion *string
}

func (d Deletion) options() metav1.DeleteOptions {
	options := metav1.DeleteOptions{PropagationPolicy: ptr.To(metav1.DeletePropagationBackground)}
	if d.Foreground {
		options.PropagationPolicy = ptr.To(metav1.DeletePropagationForeground)
	}
	if d.Now {
		options.GracePeriodSeconds = ptr.To(int64(0))
	}
	if d.UID != "" {
		options.Preconditions = &metav1.Preconditions{UID: &d.UID, ResourceVersion: d.resourceVersion}
	}
	return options
}

// Delete asks for an object's deletion. An object that is gone already is no error, unless MustExist is set.
func (c *Client) Delete(ctx context.Context, r *Resource, namespace, name string, how Deletion) error {
	_, err := c.delete(ctx, r, namespace, name, how)
	if errors.Is(err, ErrGone) && !how.MustExist {
		return nil
	}
	return err
}

// ErrGone marks an object that has been deleted, or replaced by another of its name.
var ErrGone = errors.New("it is gone")

// delete returns the server's reply. That is the object, if a finalizer or a grace period keeps the object for now.
func (c *Client) delete(ctx context.Context, r *Resource, namespace, name string, how Deletion) ([]byte, error) {
	if name == "" {
		return nil, fmt.Errorf("delete %s: it has no name", r.Kind) // the path would be the whole collection's
	}
	if before := c.options.BeforeRemovingKind; before != nil && r.IsDefinition() {
		before(ctx)
	}
	body, err := json.Marshal(how.options())
	if err != nil {
		return nil, err
	}
	request := r.newRequest(http.MethodDelete, namespace, name)
	request.ContentType = kube.JSON
	request.Body = body
	request.Secret = false
	request.Finished = startTimer(ctx, "delete", r.Plural)
	reply, err := c.api.Do(ctx, request)

	earlierAttemptDeleted := reply.Uncertain && apierrors.IsNotFound(err)
	preconditionFailed := how.UID != "" && apierrors.IsConflict(err)
	switch {
	case err == nil, earlierAttemptDeleted:
		return reply.Body, nil
	case apierrors.IsNotFound(err), preconditionFailed:
		err = ErrGone
	}
	return nil, fmt.Errorf("delete %s: %w", r.Describe(namespace, name), err)
}

func (c *Client) writeQuery() string {
	if c.options.Lax {
		return "fieldValidation=Warn&fieldManager=" + FieldManager
	}
	return "fieldValidation=Strict&fieldManager=" + FieldManager
}

func (c *Client) wrote(r *Resource, written *Meta) {
	if r.IsDefinition() {
		c.noteDefinition(written.Name)
	}
	if c.options.Wrote != nil {
		c.options.Wrote(r, written)
	}
}
