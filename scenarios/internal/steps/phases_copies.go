package steps

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/source"
)

// member is one entry of a bundle in one namespace.
type member struct {
	*Entry
	*copies
	// checked is set once the phase has sent the entry as JSON. Only then does the server
	// name a field that it does not know: in protobuf, it would drop the field in silence.
	checked *atomic.Bool
}

func nameOf(entry *Entry, index int) string {
	return entry.Basename + "-" + strconv.Itoa(index)
}

func kindIn(ctx context.Context, r *Run, apiVersion, kind, namespace string) (*objects.Resource, error) {
	resource, err := r.Client.AwaitKind(ctx, apiVersion, kind, kindTimeout)
	if err == nil && resource.Namespaced && namespace == "" {
		return nil, fmt.Errorf("a %s needs a namespace: give the phase a namespaceRange or a namespaceList", kind)
	}
	return resource, err
}

func createCopy(ctx context.Context, r *Run, sp *span, index int) error {
	for _, m := range sp.members {
		manifests, err := m.Render(sp.namespace, index)
		if err != nil {
			return err
		}
		asJSON := len(manifests) > 0 && !m.checked.Swap(true)
		for _, manifest := range manifests {
			if err := create(ctx, r, manifest, sp.namespace, asJSON); err != nil {
				return err
			}
		}
		m.setOurs(index, len(manifests) == len(m.Kinds))
	}
	return nil
}

func create(ctx context.Context, r *Run, manifest *source.Object, namespace string, asJSON bool) error {
	kind, err := kindIn(ctx, r, manifest.APIVersion, manifest.Kind, namespace)
	if err != nil {
		return err
	}
	var object objects.Object
	if !asJSON {
		object = manifest.New()
	} else if object, err = unstructuredOf(manifest); err != nil {
		return err
	}
	_, err = r.Client.Create(ctx, kind, object)
	return err
}

func updateCopy(ctx context.Context, r *Run, sp *span, index int) error {
	for _, m := range sp.members {
		manifests, err := m.Render(sp.namespace, index)
		if err != nil {
			return err
		}
		for _, manifest := range manifests {
			if err := update(ctx, r, manifest, sp.namespace, m.isOurs(index)); err != nil {
				return err
			}
		}
	}
	return nil
}

func update(ctx context.Context, r *Run, manifest *source.Object, namespace string, ours bool) error {
	kind, err := kindIn(ctx, r, manifest.APIVersion, manifest.Kind, namespace)
	if err != nil {
		return err
	}
	if !ours {
		if live, err := r.Client.Get(ctx, kind, namespace, manifest.Name); err != nil {
			return err
		} else if !r.Client.Owns(live) {
			return fmt.Errorf("update %s: %w", kind.Describe(namespace, manifest.Name), objects.ErrForeign)
		}
	}
	object, err := unstructuredOf(manifest)
	if err != nil {
		return err
	}
	if !kind.Namespaced {
		object.SetNamespace("")
	}
	dropNulls(object.Object)
	body, err := json.Marshal(object)
	if err == nil {
		_, err = r.Client.Patch(ctx, kind, namespace, manifest.Name, objects.Patch{Type: types.MergePatchType, Body: body})
	}
	return err
}

// dropNulls keeps a key with no value, which a merge patch takes for a removal, from removing anything.
func dropNulls(fields map[string]any) {
	for key, value := range fields {
		switch value := value.(type) {
		case nil:
			delete(fields, key)
		case map[string]any:
			dropNulls(value)
		}
	}
}

func deleteCopy(ctx context.Context, r *Run, sp *span, index int) error {
	var problems []error
	for _, m := range slices.Backward(sp.members) {
		for _, meta := range slices.Backward(m.Kinds) {
			kind, err := kindIn(ctx, r, meta.APIVersion, meta.Kind, sp.namespace)
			if err == nil {
				err = remove(ctx, r, kind, sp.namespace, nameOf(m.Entry, index), m.isOurs(index))
			}
			problems = append(problems, err)
		}
		m.setOurs(index, false)
	}
	return errors.Join(problems...)
}

// remove spares an object that only has the name of one that the run failed to create.
func remove(ctx context.Context, r *Run, kind *objects.Resource, namespace, name string, ours bool) error {
	var how objects.Deletion
	if !ours {
		live, err := r.Client.Get(ctx, kind, namespace, name)
		if apierrors.IsNotFound(err) || err == nil && !r.Client.Owns(live) {
			return nil
		}
		if err != nil {
			return err
		}
		how.UID = live.UID
	}
	return r.Client.Delete(ctx, kind, namespace, name, how)
}
