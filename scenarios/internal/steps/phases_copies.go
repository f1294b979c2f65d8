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

// part is one object of a copy.
type part struct {
	*source.Object
	asJSON bool
}

func createCopy(ctx context.Context, r *Run, sp *span, index int, send sender) error {
	var parts []part
	whole := make([]bool, len(sp.members))
	for i, m := range sp.members {
		manifests, err := m.Render(sp.namespace, index)
		if err != nil {
			return err
		}
		asJSON, plain := len(manifests) > 0 && !m.checked.Swap(true), 0
		for _, manifest := range manifests {
			if parts = append(parts, part{manifest, asJSON}); manifest.Name == nameOf(m.Entry, index) {
				plain++
			} else {
				m.addNamed(index, named{manifest.TypeMeta, manifest.Name})
			}
		}
		whole[i] = plain == len(m.Kinds)
	}
	slices.SortStableFunc(parts, func(a, b part) int { return turnOf(a.Object) - turnOf(b.Object) })
	for _, p := range parts {
		if err := sp.create(ctx, r, p, send); err != nil {
			return err
		}
	}
	for i, m := range sp.members {
		m.setOurs(index, whole[i])
	}
	return nil
}

func (sp *span) create(ctx context.Context, r *Run, p part, send sender) error {
	kind, err := kindIn(ctx, r, p.APIVersion, p.Kind, sp.namespace)
	if err != nil {
		return err
	}
	write := Write{Place: placeOf(kind, sp.namespace, p.Name), Verb: verbCreate}
	if !p.asJSON {
		write.object = p.New()
	} else if write.object, err = unstructuredOf(p.Object); err != nil {
		return err
	}
	if err = send(ctx, write); err == nil && sp.recreated.has(kind.Kind) {
		r.Client.Remember(kind, write.meta(), p.JSON())
	}
	return err
}

func updateCopy(ctx context.Context, r *Run, sp *span, index int, send sender) error {
	for _, m := range sp.members {
		manifests, err := m.Render(sp.namespace, index)
		if err != nil {
			return err
		}
		for _, manifest := range manifests {
			if err := sp.update(ctx, r, manifest, m.isOurs(index) && manifest.Name == nameOf(m.Entry, index), send); err != nil {
				return err
			}
		}
	}
	return nil
}

func (sp *span) update(ctx context.Context, r *Run, manifest *source.Object, ours bool, send sender) error {
	namespace := sp.namespace
	kind, err := kindIn(ctx, r, manifest.APIVersion, manifest.Kind, namespace)
	if err != nil {
		return err
	}
	if !ours {
		if live, err := r.Client.Get(ctx, kind, namespace, manifest.Name); err != nil {
			return err
		} else if !r.Client.Owns(kind, live) {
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
	if err != nil {
		return err
	}
	write := Write{Place: placeOf(kind, namespace, manifest.Name), Verb: verbPatch, Body: body}
	if err = send(ctx, write); err == nil && sp.recreated.has(kind.Kind) {
		r.Client.Remember(kind, write.meta(), body)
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

func deleteCopy(ctx context.Context, r *Run, sp *span, index int, send sender) error {
	var problems []error
	for _, m := range slices.Backward(sp.members) {
		drop := func(object named, ours bool) {
			kind, err := kindIn(ctx, r, object.APIVersion, object.Kind, sp.namespace)
			if err == nil {
				err = remove(ctx, r, kind, sp.namespace, object.name, ours, send)
			}
			problems = append(problems, err)
		}
		for _, object := range slices.Backward(m.takeNamed(index)) {
			drop(object, false)
		}
		for _, kind := range slices.Backward(m.Kinds) {
			drop(named{kind, nameOf(m.Entry, index)}, m.isOurs(index))
		}
		m.setOurs(index, false)
	}
	return errors.Join(problems...)
}

// remove spares an object that only has the name of one that the run failed to create.
func remove(ctx context.Context, r *Run, kind *objects.Resource, namespace, name string, ours bool, send sender) error {
	write := Write{Place: placeOf(kind, namespace, name), Verb: verbDelete}
	if !ours {
		live, err := r.Client.Get(ctx, kind, namespace, name)
		if apierrors.IsNotFound(err) || err == nil && !r.Client.Owns(kind, live) {
			return nil
		}
		if err != nil {
			return err
		}
		write.UID = live.UID
	}
	return send(ctx, write)
}
