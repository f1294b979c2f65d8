package objects

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"
)

type objectKey struct{ group, plural, namespace, name string }

func keyOf(r *Resource, m *Meta) objectKey {
	return objectKey{r.Group(), r.Plural, m.Namespace, m.Name}
}

// Apply creates the object, or else changes it as kubectl apply does: it sets what the manifest names, removes what
// only the manifest before named, and leaves the rest. Only an object that it creates gets the run's label.
func (c *Client) Apply(ctx context.Context, r *Resource, object *unstructured.Unstructured) (applied *Meta, err error) {
	asNew(r, object)
	manifest, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	for range mostRounds {
		if applied, err = c.apply(ctx, r, object.DeepCopy()); err == nil {
			c.manifests.Store(keyOf(r, applied), remembered{manifest, true})
			return applied, nil
		}
		if !errors.Is(err, ErrForeign) && !errors.Is(err, errAgain) {
			break
		}
	}
	return nil, err
}

type remembered struct {
	manifest []byte
	applied  bool
}

// Remember keeps the manifest, as JSON, of an object that was written by other means than Apply, for Recreate.
func (c *Client) Remember(r *Resource, object *Meta, manifest []byte) {
	c.manifests.Store(keyOf(r, object), remembered{manifest: manifest})
}

// Manifest returns what Recreate would create the object from, or nil.
func (c *Client) Manifest(r *Resource, object *Meta) []byte { return c.recall(r, object).manifest }

func (c *Client) recall(r *Resource, object *Meta) remembered {
	found, _ := c.manifests.Load(keyOf(r, object))
	latest, _ := found.(remembered)
	return latest
}

func (c *Client) apply(ctx context.Context, r *Resource, object *unstructured.Unstructured) (*Meta, error) {
	namespace, name := object.GetNamespace(), object.GetName()
	if name == "" {
		return c.Create(ctx, r, object)
	}
	var current json.RawMessage
	err := c.Read(ctx, r, namespace, name, &current)
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return c.Create(ctx, r, object)
	}
	if err != nil {
		return nil, err
	}
	live, err := decodeMeta(current)
	if err != nil {
		return nil, err
	}
	if err := c.Share(ctx, r, live); err != nil {
		return nil, err
	}
	if live.DeletionTimestamp != nil {
		return c.Create(ctx, r, object)
	}
	if home := c.peek(ctx, namespace); home != nil && home.DeletionTimestamp != nil {
		return nil, fmt.Errorf("change %s: its namespace is being deleted", r.Describe(namespace, name))
	}
	patch, err := c.difference(r, object, live, current)
	if err != nil {
		if r.secret() {
			err = errors.New("the manifest cannot be merged with it")
		}
		return nil, fmt.Errorf("change %s: %w", r.Describe(namespace, name), err)
	}
	applied, err := c.Patch(ctx, r, namespace, name, patch)
	if apierrors.IsNotFound(err) || err == nil && applied.DeletionTimestamp != nil {
		return nil, fmt.Errorf("change %s: %w", r.Describe(namespace, name), errAgain)
	}
	return applied, err
}

// difference is the three-way patch from the last manifest, over the current object, to the new manifest.
// The run keeps last manifests in memory, and uses kubectl's annotation only on an object that has it.
func (c *Client) difference(r *Resource, object *unstructured.Unstructured, live *Meta, current []byte) (Patch, error) {
	var last []byte
	if latest := c.recall(r, live); latest.applied {
		last = latest.manifest
	}
	if annotated, ok := live.Annotations[corev1.LastAppliedConfigAnnotation]; ok {
		last = []byte(annotated)
		unstructured.RemoveNestedField(object.Object, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
		manifest, err := json.Marshal(object)
		if err != nil {
			return Patch{}, err
		}
		object.SetAnnotations(labels.Merge(object.GetAnnotations(), labels.Set{corev1.LastAppliedConfigAnnotation: string(manifest)}))
	}
	if c.Owns(r, live) {
		c.mark(object)
	}
	// With no map at all, a manifest that drops its labels or annotations would take everybody's with them.
	for _, field := range []string{"labels", "annotations"} {
		if set, _, _ := unstructured.NestedFieldNoCopy(object.Object, "metadata", field); set == nil {
			_ = unstructured.SetNestedMap(object.Object, map[string]any{}, "metadata", field) // metadata is a map, as it has a name
		}
	}
	modified, err := json.Marshal(object)
	if err != nil {
		return Patch{}, err
	}
	typed, err := scheme.Scheme.New(object.GroupVersionKind())
	if err != nil { // the kind is not built in
		body, err := jsonmergepatch.CreateThreeWayJSONMergePatch(last, modified, current)
		return Patch{Type: types.MergePatchType, Body: body}, err
	}
	strategy, err := strategicpatch.NewPatchMetaFromStruct(typed)
	if err != nil {
		return Patch{}, err
	}
	body, err := strategicpatch.CreateThreeWayMergePatch(last, modified, current, openStrategy{strategy}, true)
	return Patch{Type: types.StrategicMergePatchType, Body: body}, err
}
