package objects

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/plimsoll/plimsoll/internal/kube"
)

// ErrWouldChange marks an apply that would change an object which the caller may not change.
var ErrWouldChange = errors.New("this run did not make it, and the manifest would change it")

// MayChange says whether an apply may change an object that exists.
type MayChange func(ctx context.Context, live *Meta) (bool, error)

// liveObject is an object as the server has it.
type liveObject struct {
	*Meta
	json json.RawMessage
}

// Apply creates the object, or else changes it as kubectl apply does: it sets what the manifest names, removes what
// only the previous manifest named, and leaves the rest. Only an object that it creates gets the run's label.
//
// If mayChange says no, Apply writes nothing. It then returns [ErrWouldChange], unless the object is already as the manifest says.
func (c *Client) Apply(ctx context.Context, r *Resource, object *unstructured.Unstructured, mayChange MayChange) (*Meta, error) {
	asNew(r, object)
	return startAgainIfRaced(func() (*Meta, error) {
		live, err := c.readLive(ctx, r, object)
		if err != nil {
			return nil, err
		}
		if live == nil {
			return c.createApplied(ctx, r, object)
		}
		protected, err := c.checkChange(ctx, r, object, live, mayChange)
		if err != nil {
			return nil, err
		}
		if err := c.Sharing().Join(ctx, r, live.Meta); err != nil {
			return nil, err
		}
		if live.DeletionTimestamp != nil { // its creator deleted it just before this run could join
			return c.createApplied(ctx, r, object)
		}
		if protected {
			return live.Meta, nil
		}
		return c.patchApplied(ctx, r, object, live)
	})
}

// CheckApply returns the [ErrWouldChange] that [Client.Apply] would return, and changes nothing.
func (c *Client) CheckApply(ctx context.Context, r *Resource, object *unstructured.Unstructured, mayChange MayChange) error {
	asNew(r, object)
	_, err := startAgainIfRaced(func() (bool, error) {
		live, err := c.readLive(ctx, r, object)
		if live == nil {
			return false, err
		}
		return c.checkChange(ctx, r, object, live, mayChange)
	})
	return err
}

// startAgainIfRaced repeats an attempt during which somebody else created, changed or deleted the object.
func startAgainIfRaced[T any](attempt func() (T, error)) (result T, err error) {
	for range mostRounds {
		result, err = attempt()
		if !errors.Is(err, ErrForeign) && !errors.Is(err, kube.ErrNameFreed) && !errors.Is(err, errChanged) {
			break
		}
	}
	return result, err
}

var errChanged = errors.New("others keep changing it")

// readLive returns nil if the object has to be created: it is not there, or is being deleted, or the run has no right to read it.
func (c *Client) readLive(ctx context.Context, r *Resource, object Object) (*liveObject, error) {
	if object.GetName() == "" {
		return nil, nil
	}
	live := &liveObject{}
	err := c.Read(ctx, r, object.GetNamespace(), object.GetName(), &live.json)
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	live.Meta, err = decodeMeta(live.json)
	if err != nil || live.DeletionTimestamp != nil {
		return nil, err
	}
	return live, nil
}

// checkChange reports whether the live object must stay as it is. It returns an error if the manifest differs from such an object.
func (c *Client) checkChange(
	ctx context.Context, r *Resource, object *unstructured.Unstructured, live *liveObject, mayChange MayChange,
) (protected bool, err error) {
	allowed, err := mayChange(ctx, live.Meta)
	if allowed || err != nil {
		return false, err
	}
	differs, err := c.wouldChange(ctx, r, object, live)
	if err == nil && differs {
		err = ErrWouldChange
	}
	if err != nil {
		return true, fmt.Errorf("%s: %w", r.Describe(live.Namespace, live.Name), err)
	}
	return true, nil
}

// wouldChange asks the server for a dry run, since only the server knows its defaults, and that 0.5 CPUs are 500m.
func (c *Client) wouldChange(ctx context.Context, r *Resource, object *unstructured.Unstructured, live *liveObject) (bool, error) {
	var previous []byte
	// The manifest of a Namespace asks for a place to put objects. It does not ask to remove what others have set on the Namespace.
	if annotated, ok := live.Annotations[corev1.LastAppliedConfigAnnotation]; ok && !r.IsNamespace() {
		previous = []byte(annotated)
	}
	object = object.DeepCopy()
	removeLastApplied(object)
	patch, err := threeWayPatch(r, previous, object, live.json)
	if err != nil || string(patch.Body) == "{}" {
		return false, err
	}
	reply, err := c.dryRun(ctx, r, live.Meta, patch)
	switch {
	case apierrors.IsNotFound(err):
		return false, errChanged
	case kube.StatusCode(err) != 0 && !errors.Is(err, kube.ErrNoAnswer):
		return true, nil // the server refuses the patch, or cannot vouch that it is harmless
	case err != nil:
		return false, err
	}

	var before, after unstructured.Unstructured
	if err := errors.Join(before.UnmarshalJSON(live.json), after.UnmarshalJSON(reply)); err != nil {
		return false, err
	}
	if before.GetResourceVersion() != after.GetResourceVersion() {
		return false, errChanged
	}
	before.SetManagedFields(nil)
	after.SetManagedFields(nil)
	return !reflect.DeepEqual(before.Object, after.Object), nil
}

func (c *Client) createApplied(ctx context.Context, r *Resource, object *unstructured.Unstructured) (*Meta, error) {
	created, err := c.Create(ctx, r, object.DeepCopy())
	if err != nil {
		return nil, err
	}
	return created, c.rememberApplied(r, created, object)
}

func (c *Client) patchApplied(ctx context.Context, r *Resource, object *unstructured.Unstructured, live *liveObject) (*Meta, error) {
	name := r.Describe(live.Namespace, live.Name)
	if namespace := c.peek(ctx, Namespaces, live.Namespace); namespace != nil && namespace.DeletionTimestamp != nil {
		return nil, fmt.Errorf("change %s: its namespace is being deleted", name)
	}
	patch, err := c.applyPatch(r, object.DeepCopy(), live)
	if err != nil {
		return nil, fmt.Errorf("change %s: %w", name, err)
	}
	patched, err := c.Patch(ctx, r, live.Namespace, live.Name, patch)
	if err == nil && patched.DeletionTimestamp == nil {
		return patched, c.rememberApplied(r, patched, object)
	}
	if err == nil || apierrors.IsNotFound(err) || c.wasReplaced(ctx, r, live.Meta, err) {
		err = fmt.Errorf("change %s: %w", name, kube.ErrNameFreed)
	}
	return nil, err
}

// wasReplaced reports whether a patch was refused because another object has taken the name.
func (c *Client) wasReplaced(ctx context.Context, r *Resource, old *Meta, refusal error) bool {
	if !apierrors.IsConflict(refusal) && !apierrors.IsInvalid(refusal) {
		return false
	}
	now, err := c.Get(ctx, r, old.Namespace, old.Name)
	return err == nil && now.UID != old.UID
}

func (c *Client) rememberApplied(r *Resource, written *Meta, manifest *unstructured.Unstructured) error {
	data, err := json.Marshal(manifest)
	if err == nil {
		c.manifests.put(r, written, storedManifest{json: data, applied: true})
	}
	return err
}

// applyPatch returns the patch that brings the live object, and no other of its name, in line with the manifest.
// The run keeps previous manifests in memory. It uses kubectl's annotation only on an object that has the annotation.
func (c *Client) applyPatch(r *Resource, object *unstructured.Unstructured, live *liveObject) (Patch, error) {
	var previous []byte
	if stored := c.manifests.get(r, live.Meta); stored.applied {
		previous = stored.json
	}
	if annotated, ok := live.Annotations[corev1.LastAppliedConfigAnnotation]; ok {
		previous = []byte(annotated)
		removeLastApplied(object)
		manifest, err := json.Marshal(object)
		if err != nil {
			return Patch{}, err
		}
		object.SetAnnotations(labels.Merge(object.GetAnnotations(), labels.Set{corev1.LastAppliedConfigAnnotation: string(manifest)}))
	}
	if c.Owns(r, live.Meta) {
		c.mark(object)
	}
	patch, err := threeWayPatch(r, previous, object, live.json)
	if err != nil {
		return Patch{}, err
	}
	patch.Body, err = withUID(patch.Body, live.UID)
	return patch, err
}

func removeLastApplied(object *unstructured.Unstructured) {
	unstructured.RemoveNestedField(object.Object, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
}

// withUID makes the server refuse a merge patch for any object but the one with that UID.
func withUID(patch []byte, uid types.UID) ([]byte, error) {
	var fields map[string]any
	if err := utiljson.Unmarshal(patch, &fields); err != nil { // it keeps large integers exact
		return nil, err
	}
	if err := unstructured.SetNestedField(fields, string(uid), "metadata", "uid"); err != nil {
		return nil, err
	}
	return json.Marshal(fields)
}

// threeWayPatch leads from the live object to the manifest. It removes the fields that only the previous manifest has.
func threeWayPatch(r *Resource, previous []byte, object *unstructured.Unstructured, live []byte) (Patch, error) {
	if previous != nil {
		// With no map at all, a manifest that drops its own labels or annotations would remove everybody's.
		for _, field := range []string{"labels", "annotations"} {
			if value, _, _ := unstructured.NestedFieldNoCopy(object.Object, "metadata", field); value == nil {
				_ = unstructured.SetNestedMap(object.Object, map[string]any{}, "metadata", field) // metadata is a map, as it has a name
			}
		}
	}
	patch, err := mergeByKind(previous, object, live)
	if err != nil && r.secret() {
		err = errors.New("the manifest cannot be merged with it") // the library's error quotes the data
	}
	return patch, err
}

// mergeByKind makes a strategic merge patch for a built-in kind, and a plain merge patch for any other.
func mergeByKind(previous []byte, object *unstructured.Unstructured, live []byte) (Patch, error) {
	manifest, err := json.Marshal(object)
	if err != nil {
		return Patch{}, err
	}
	typed, err := scheme.Scheme.New(object.GroupVersionKind())
	if err != nil {
		body, err := jsonmergepatch.CreateThreeWayJSONMergePatch(previous, manifest, live)
		return Patch{Type: types.MergePatchType, Body: body}, err
	}
	strategy, err := strategicpatch.NewPatchMetaFromStruct(typed)
	if err != nil {
		return Patch{}, err
	}
	body, err := strategicpatch.CreateThreeWayMergePatch(previous, manifest, live, openStrategy{strategy}, true)
	return Patch{Type: types.StrategicMergePatchType, Body: body}, err
}
