package objects

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilrand "k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"
	"k8s.io/client-go/util/retry"
)

// The field managers differ so that applying to another run's object cannot drop that run's label.
const (
	ownManager   = "plimsoll"
	guestManager = "plimsoll-apply"
)

// ErrForeign marks an object that exists, and that the run did not create.
var ErrForeign = errors.New("it exists already, and this run did not create it")

// Object is a typed or an unstructured object.
type Object interface {
	metav1.Object
	runtime.Object
}

// Create labels the object as the run's, and creates it. An object of that name that the run
// made itself, as by an attempt whose reply was lost, counts as success.
func (c *Client) Create(ctx context.Context, r *Resource, object Object) (*Meta, error) {
	if !r.Namespaced {
		object.SetNamespace("")
	}
	if prefix := object.GetGenerateName(); object.GetName() == "" && prefix != "" {
		// A name from the server would differ at each attempt, and so make duplicates.
		const longestPrefix, suffix = 58, 5
		object.SetName(prefix[:min(len(prefix), longestPrefix)] + utilrand.String(suffix))
	}
	created, err := c.create(ctx, r, object)
	if err != nil {
		return nil, fmt.Errorf("create %s: %w", r.Describe(object.GetNamespace(), object.GetName()), err)
	}
	c.wrote(r, created)
	return created, nil
}

func (c *Client) create(ctx context.Context, r *Resource, object Object) (*Meta, error) {
	c.mark(object)
	body, contentType, err := encode(r, object)
	if err != nil {
		return nil, err
	}
	if c.options.Creating != nil {
		if err := c.options.Creating(r, object.GetNamespace()); err != nil {
			return nil, err
		}
	}
	var repeated bool
	reply, err := c.do(ctx, request{
		method: http.MethodPost, path: r.path(object.GetNamespace(), ""), query: c.writeQuery(ownManager),
		contentType: contentType, body: body, secret: r.secret(), doubt: &repeated,
	})
	if err == nil {
		return decodeMeta(reply)
	}
	// A repeat need not be refused as AlreadyExists: the first attempt may have used up a quota or a port.
	exists := apierrors.IsAlreadyExists(err)
	if !exists && (!repeated || passing(err)) || object.GetName() == "" {
		return nil, err
	}
	switch live, getErr := c.Get(ctx, r, object.GetNamespace(), object.GetName()); {
	case getErr != nil || !exists && !c.Owns(live):
		return nil, err
	case !c.Owns(live):
		return nil, ErrForeign
	case live.DeletionTimestamp != nil:
		return nil, errors.New("an earlier object of that name is still being deleted")
	default:
		return live, nil
	}
}

func (c *Client) mark(object Object) {
	labels := object.GetLabels()
	if len(labels) == 0 {
		labels = inheritedLabels(object)
	}
	marked := make(map[string]string, len(labels)+1)
	maps.Copy(marked, labels)
	marked[RunLabel] = c.options.RunID
	object.SetLabels(marked)
}

// inheritedLabels are those that the server gives an object that has none, which the run's label would prevent.
func inheritedLabels(object Object) map[string]string {
	switch o := object.(type) {
	case *batchv1.Job:
		return o.Spec.Template.Labels
	case *corev1.ReplicationController:
		if o.Spec.Template != nil {
			return o.Spec.Template.Labels
		}
	case *unstructured.Unstructured:
		if kind := o.GetAPIVersion() + " " + o.GetKind(); kind == "batch/v1 Job" || kind == "v1 ReplicationController" {
			labels, _, _ := unstructured.NestedStringMap(o.Object, "spec", "template", "metadata", "labels")
			return labels
		}
	}
	return nil
}

// Apply creates the object, or else applies it on the server. Only an object that it creates gets the run's label.
func (c *Client) Apply(ctx context.Context, r *Resource, object *unstructured.Unstructured) (*Meta, error) {
	if !r.Namespaced {
		object.SetNamespace("")
	}
	namespace, name := object.GetNamespace(), object.GetName()
	if name == "" {
		return c.Create(ctx, r, object)
	}
	live, err := c.Get(ctx, r, namespace, name)
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return c.Create(ctx, r, object)
	}
	if err != nil {
		return nil, err
	}
	manager := guestManager
	if c.Owns(live) {
		manager = ownManager
		c.mark(object)
		if err := c.takeOverFields(ctx, r, namespace, name); err != nil {
			return nil, err
		}
	}
	object.SetUID(live.UID) // so that this cannot create an object, unrecorded, if that one has just gone
	body, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	return c.patch(ctx, r, namespace, name, Patch{Type: types.ApplyYAMLPatchType, Body: body}, c.writeQuery(manager)+"&force=true")
}

// takeOverFields makes the fields of the create count as applied, so that one left out of a later manifest is dropped.
func (c *Client) takeOverFields(ctx context.Context, r *Resource, namespace, name string) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		live, err := c.Get(ctx, r, namespace, name)
		if err != nil {
			return err
		}
		body, err := csaupgrade.UpgradeManagedFieldsPatch(&metav1.PartialObjectMetadata{ObjectMeta: *live}, sets.New(ownManager), ownManager)
		if body == nil || err != nil {
			return err
		}
		// The patch names the resourceVersion, so it cannot act twice.
		_, err = c.do(ctx, request{method: http.MethodPatch, path: r.path(namespace, name), contentType: string(types.JSONPatchType), body: body, secret: r.secret()})
		return err
	})
}

// Patch is a change to an object, or to one of its subresources.
type Patch struct {
	Type        types.PatchType
	Subresource string
	Body        []byte
}

// Patch changes an object.
func (c *Client) Patch(ctx context.Context, r *Resource, namespace, name string, patch Patch) (*Meta, error) {
	return c.patch(ctx, r, namespace, name, patch, c.writeQuery(ownManager))
}

func (c *Client) patch(ctx context.Context, r *Resource, namespace, name string, patch Patch, query string) (*Meta, error) {
	req := request{
		method: http.MethodPatch, path: r.path(namespace, name), query: query, contentType: string(patch.Type),
		body: patch.Body, once: patch.Type == types.JSONPatchType, secret: r.secret(),
	}
	if patch.Subresource != "" {
		req.path += "/" + url.PathEscape(patch.Subresource)
		req.accept = asJSON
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
}

// Delete asks for an object's deletion. One that is gone already is no error.
func (c *Client) Delete(ctx context.Context, r *Resource, namespace, name string, how Deletion) error {
	if name == "" {
		return fmt.Errorf("delete %s: it has no name", r.Kind) // the path would be the whole collection's
	}
	options := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}
	if how.Foreground {
		options.PropagationPolicy = new(metav1.DeletePropagationForeground)
	}
	if how.Now {
		options.GracePeriodSeconds = new(int64(0))
	}
	if how.UID != "" {
		options.Preconditions = &metav1.Preconditions{UID: &how.UID}
	}
	body, err := json.Marshal(options)
	if err != nil {
		return err
	}
	_, err = c.do(ctx, request{method: http.MethodDelete, path: r.path(namespace, name), contentType: asJSON, body: body})
	if err == nil || apierrors.IsNotFound(err) || how.UID != "" && apierrors.IsConflict(err) {
		return nil
	}
	return fmt.Errorf("delete %s: %w", r.Describe(namespace, name), err)
}

func (c *Client) writeQuery(manager string) string {
	if c.options.Lax {
		return "fieldValidation=Warn&fieldManager=" + manager
	}
	return "fieldValidation=Strict&fieldManager=" + manager
}

func (c *Client) wrote(r *Resource, written *Meta) {
	if c.options.Wrote != nil {
		c.options.Wrote(r, written)
	}
}
