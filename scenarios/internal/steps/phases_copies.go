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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/source"
)

// bundleMember is one entry of a bundle in one namespace.
type bundleMember struct {
	*Entry
	*copies
	// sentAsJSON is set once the phase has sent one copy of the entry as JSON. Only in JSON does the server
	// name a field that it does not know: in protobuf, it would drop the field in silence.
	sentAsJSON *atomic.Bool
}

func (e *Entry) nameOf(index int) string { return e.Basename + "-" + strconv.Itoa(index) }

// refTo looks up the kind of an object in the span's namespace.
func (sp *span) refTo(ctx context.Context, r *Run, kind metav1.TypeMeta, name string) (ObjectRef, error) {
	resource, err := r.Client.Kinds().Await(ctx, kind.APIVersion, kind.Kind, kindTimeout)
	if err != nil {
		return ObjectRef{}, err
	}
	if resource.Namespaced && sp.namespace == "" {
		return ObjectRef{}, fmt.Errorf("a %s needs a namespace: give the phase a namespaceRange or a namespaceList", kind.Kind)
	}
	return refTo(resource, sp.namespace, name), nil
}

// newObject is one object of a copy that is to be created.
type newObject struct {
	*source.Object
	copies *copies
	asJSON bool
	// isListItem says that the object has a name of its own, and not that of its index.
	isListItem bool
}

func (sp *span) createCopy(ctx context.Context, r *Run, index int, send sender) error {
	var all []newObject
	// complete says of each member that it gives an object of each of its kinds under the index's name.
	complete := make([]bool, len(sp.members))
	for i, m := range sp.members {
		manifests, err := m.Render(sp.namespace, index)
		if err != nil {
			return err
		}
		asJSON := len(manifests) > 0 && !m.sentAsJSON.Swap(true)
		name, withName := m.nameOf(index), 0
		for _, manifest := range manifests {
			all = append(all, newObject{Object: manifest, copies: m.copies, asJSON: asJSON, isListItem: manifest.Name != name})
			if manifest.Name == name {
				withName++
			} else {
				m.addListItem(index, listItem{manifest.TypeMeta, manifest.Name})
			}
		}
		complete[i] = withName == len(m.Kinds)
	}
	slices.SortStableFunc(all, func(a, b newObject) int { return turnOf(a.Object) - turnOf(b.Object) })
	for _, object := range all {
		if err := sp.create(ctx, r, index, object, send); err != nil {
			return err
		}
	}
	for i, m := range sp.members {
		if complete[i] && r.madeByRun() {
			m.trust(index)
		}
	}
	return nil
}

func (sp *span) create(ctx context.Context, r *Run, index int, object newObject, send sender) error {
	ref, err := sp.refTo(ctx, r, object.TypeMeta, object.Name)
	if err != nil {
		return err
	}
	if err := r.checkAdoption(ctx, ref.Kind, ref.Namespace, object.Object); err != nil {
		return err
	}
	write := phaseWrite{ObjectRef: ref, Verb: verbCreate}
	if object.asJSON {
		write.object, err = unstructuredOf(object.Object)
	} else {
		write.object = object.New()
	}
	if err != nil {
		return err
	}
	uid, err := send(ctx, write)
	switch {
	case err != nil:
		return err
	case sp.recreated.has(ref.Kind.Kind): // churn will change the UID
		r.Client.Remember(ref.Kind, ref.meta(), object.JSON())
	case !object.isListItem && !r.madeByRun():
		object.copies.setUID(index, object.TypeMeta, uid)
	}
	return nil
}

// lookUpOwner asks the cluster for an object. Its error is [objects.ErrForeign] if the run did not create the object.
func lookUpOwner(ctx context.Context, r *Run, ref ObjectRef) (knownOwner, error) {
	live, err := r.Client.Get(ctx, ref.Kind, ref.Namespace, ref.Name)
	if err != nil {
		return knownOwner{}, err
	}
	if !r.Client.Owns(ref.Kind, live) {
		return knownOwner{uid: live.UID}, objects.ErrForeign
	}
	return knownOwner{uid: live.UID}, nil
}

func (sp *span) updateCopy(ctx context.Context, r *Run, index int, send sender) error {
	for _, m := range sp.members {
		manifests, err := m.Render(sp.namespace, index)
		if err != nil {
			return err
		}
		for _, manifest := range manifests {
			var known knownOwner
			if manifest.Name == m.nameOf(index) {
				known = m.ownerOf(index, manifest.TypeMeta)
			}
			if err := sp.update(ctx, r, manifest, known, send); err != nil {
				return err
			}
		}
	}
	return nil
}

// update patches an object of the run's, and refuses any other object of that name.
func (sp *span) update(ctx context.Context, r *Run, manifest *source.Object, known knownOwner, send sender) error {
	ref, err := sp.refTo(ctx, r, manifest.TypeMeta, manifest.Name)
	if err != nil {
		return err
	}
	patch, err := unstructuredOf(manifest)
	if err != nil {
		return err
	}
	if !ref.Kind.Namespaced {
		patch.SetNamespace("")
	}
	dropNulls(patch.Object)

	var refusal error
	if known.known() {
		refusal = sp.patch(ctx, r, ref, patch, known, send)
		mayBeReplaced := known.uid != "" && (apierrors.IsConflict(refusal) || apierrors.IsInvalid(refusal))
		if !mayBeReplaced {
			return refusal
		}
	}
	live, err := lookUpOwner(ctx, r, ref)
	switch {
	case refusal != nil && live.uid == known.uid: // the patch was refused for what it holds
		return refusal
	case errors.Is(err, objects.ErrForeign):
		return fmt.Errorf("update %s: %w", ref.Kind.Describe(ref.Namespace, ref.Name), err)
	case err != nil:
		return err
	}
	return sp.patch(ctx, r, ref, patch, live, send)
}

// patch sends a merge patch. With a UID in it, the server refuses to apply it to any other object.
func (sp *span) patch(ctx context.Context, r *Run, ref ObjectRef, patch *unstructured.Unstructured, of knownOwner, send sender) error {
	patch.SetUID(of.uid)
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	_, err = send(ctx, phaseWrite{ObjectRef: ref, Verb: verbPatch, Body: body})
	if err == nil && sp.recreated.has(ref.Kind.Kind) {
		r.Client.Remember(ref.Kind, ref.meta(), body)
	}
	return err
}

// dropNulls removes each key that has no value, which a merge patch would take for a removal.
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

func (sp *span) deleteCopy(ctx context.Context, r *Run, index int, send sender) error {
	var problems []error
	for _, m := range slices.Backward(sp.members) {
		for _, item := range slices.Backward(m.takeListItems(index)) {
			problems = append(problems, sp.delete(ctx, r, item.TypeMeta, item.name, knownOwner{}, send))
		}
		for _, kind := range slices.Backward(m.Kinds) {
			problems = append(problems, sp.delete(ctx, r, kind, m.nameOf(index), m.ownerOf(index, kind), send))
		}
		m.forget(index)
	}
	return errors.Join(problems...)
}

// delete deletes an object of the run's, and spares any other object of that name.
func (sp *span) delete(ctx context.Context, r *Run, kind metav1.TypeMeta, name string, known knownOwner, send sender) error {
	ref, err := sp.refTo(ctx, r, kind, name)
	if err != nil {
		return err
	}
	if ref.Kind.IsFoundation() && !r.madeByRun() {
		return deleteFoundation(ctx, r, ref, known, send)
	}
	if known.known() {
		_, err := send(ctx, phaseWrite{ObjectRef: ref, Verb: verbDelete, UID: known.uid, mustExist: known.uid != ""})
		if !errors.Is(err, objects.ErrGone) {
			return err
		}
		// Another step of the run may have replaced the object.
	}
	live, err := lookUpOwner(ctx, r, ref)
	if apierrors.IsNotFound(err) || errors.Is(err, objects.ErrForeign) {
		return nil
	}
	if err != nil {
		return err
	}
	_, err = send(ctx, phaseWrite{ObjectRef: ref, Verb: verbDelete, UID: live.uid})
	return err
}

// deleteFoundation deletes a Namespace or a definition of the run's, unless that would take somebody else's objects along.
func deleteFoundation(ctx context.Context, r *Run, ref ObjectRef, known knownOwner, send sender) error {
	live, err := r.Client.Get(ctx, ref.Kind, ref.Namespace, ref.Name)
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil {
		return err
	}
	adopted := known.trusted && (known.uid == "" || known.uid == live.UID)
	if !adopted && !r.Client.Owns(ref.Kind, live) {
		return nil
	}
	if err := r.checkDeletion(ctx, ref.Kind, live); err != nil {
		return err
	}
	_, err = send(ctx, phaseWrite{ObjectRef: ref, Verb: verbDelete, UID: live.UID})
	return err
}
