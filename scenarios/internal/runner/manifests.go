package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/scenarios/internal/format"
	"github.com/plimsoll/plimsoll/scenarios/internal/leasefleet"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/sweep"
)

const (
	definitionTimeout = time.Minute
	// kindTimeout covers a kind that a command or a phase has only just defined.
	kindTimeout = 5 * time.Second
)

func unstructuredOf(manifest *format.Object) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	return object, object.UnmarshalJSON(manifest.JSON())
}

func isFoundation(manifest *format.Object) bool {
	kind := objects.Resource{APIVersion: manifest.APIVersion, Kind: manifest.Kind}
	return kind.IsNamespace() || kind.IsDefinition()
}

func (r *run) apply(ctx context.Context, s *site, step *format.Apply) error {
	graceful, release := withGrace(ctx, inFlightGrace)
	defer release()
	for _, foundations := range []bool{true, false} {
		var namespaces []string
		var definitions []*unstructured.Unstructured
		for _, manifest := range step.Objects {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			if isFoundation(manifest) != foundations {
				continue
			}
			kind, object, err := r.applyOne(graceful, s, manifest, step.Namespace)
			switch {
			case err != nil:
				return manifest.At.Wrap(err)
			case kind.IsNamespace():
				namespaces = append(namespaces, object.GetName())
			case kind.IsDefinition():
				definitions = append(definitions, object)
			}
		}
		r.awaitServiceAccounts(ctx, s, namespaces)
		for _, definition := range definitions {
			if err := awaitDefined(ctx, s.client, definition); err != nil {
				return fmt.Errorf("CustomResourceDefinition %s was applied, but %w", definition.GetName(), err)
			}
		}
	}
	return nil
}

func (r *run) applyOne(ctx context.Context, s *site, manifest *format.Object, namespace string) (*objects.Resource, *unstructured.Unstructured, error) {
	kind, err := s.client.AwaitKind(ctx, manifest.APIVersion, manifest.Kind, kindTimeout)
	if err != nil {
		return nil, nil, err
	}
	object, err := unstructuredOf(manifest)
	if err != nil {
		return nil, nil, err
	}
	object.SetNamespace(cmp.Or(manifest.Namespace, namespace, metav1.NamespaceDefault))
	applied, err := s.client.Apply(ctx, kind, object)
	if err != nil {
		return nil, nil, err
	}
	if s.client.Owns(applied) {
		return kind, object, r.ledger.Made(s.name, kind, applied)
	}
	r.warnf("%s was not made by this run: it was updated, and clean-up leaves it", kind.Describe(applied.Namespace, applied.Name))
	return kind, object, nil
}

// awaitDefined waits until the cluster serves every version that a CustomResourceDefinition says it should.
func awaitDefined(ctx context.Context, client *objects.Client, definition *unstructured.Unstructured) error {
	group, _, _ := unstructured.NestedString(definition.Object, "spec", "group")
	kind, _, _ := unstructured.NestedString(definition.Object, "spec", "names", "kind")
	versions, _, _ := unstructured.NestedSlice(definition.Object, "spec", "versions")
	for _, entry := range versions {
		if version, _ := entry.(map[string]any); version["served"] == true {
			if _, err := client.AwaitKind(ctx, fmt.Sprint(group, "/", version["name"]), kind, definitionTimeout); err != nil {
				return err
			}
		}
	}
	return nil
}

// selection is the objects that a step acts on.
type selection struct {
	kind      *objects.Resource
	namespace string
	selector  objects.Selector
	found     []*objects.Meta
}

var errNoMatch = errors.New("there is no")

// choose returns errNoMatch if the target picks nothing: a step that acts on nothing has tested nothing.
func choose(ctx context.Context, s *site, target format.Target) (selection, error) {
	kind, err := s.client.AwaitKind(ctx, target.APIVersion, target.Kind, kindTimeout)
	if err != nil {
		return selection{}, err
	}
	chosen := selection{kind: kind, namespace: cmp.Or(target.Namespace, metav1.NamespaceDefault)}
	chosen.selector = objects.Selector{Name: target.Name, Labels: target.LabelSelector}
	if target.Name != "" {
		live, err := s.client.Get(ctx, kind, chosen.namespace, target.Name)
		if apierrors.IsNotFound(err) {
			return chosen, fmt.Errorf("%w %s", errNoMatch, kind.Describe(chosen.namespace, target.Name))
		}
		chosen.found = []*objects.Meta{live}
		return chosen, err
	}
	if chosen.found, err = s.client.List(ctx, kind, chosen.namespace, chosen.selector); err == nil && len(chosen.found) == 0 {
		err = fmt.Errorf("%w %s that matches %q", errNoMatch, kind.Describe(chosen.namespace, "*"), target.LabelSelector)
	}
	return chosen, err
}

func (r *run) scale(ctx context.Context, s *site, step *format.Scale) error {
	body := fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, *step.Replicas)
	err := change(ctx, s, step.Target, objects.Patch{Type: types.MergePatchType, Subresource: "scale", Body: body})
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("%w: does %s have a scale subresource?", err, step.Kind)
	}
	return err
}

func (r *run) patch(ctx context.Context, s *site, step *format.Patch) error {
	patchTypes := map[string]types.PatchType{
		format.StrategicPatch: types.StrategicMergePatchType, format.MergePatch: types.MergePatchType, format.JSONPatch: types.JSONPatchType,
	}
	return change(ctx, s, step.Target, objects.Patch{Type: patchTypes[step.Type], Subresource: step.Subresource, Body: step.Body})
}

func change(ctx context.Context, s *site, target format.Target, patch objects.Patch) error {
	chosen, err := choose(ctx, s, target)
	if err != nil {
		return err
	}
	return forAll(ctx, chosen.found, func(ctx context.Context, object *objects.Meta) error {
		_, err := s.client.Patch(ctx, chosen.kind, object.Namespace, object.Name, patch)
		return err
	})
}

func (r *run) delete(ctx context.Context, s *site, step *format.Delete) error {
	doomed, err := chooseDoomed(ctx, s, step)
	if r.tearingDown && (errors.Is(err, errNoMatch) || errors.Is(err, objects.ErrNotServed)) {
		return nil // the step that would have made them may not have run
	}
	if err != nil {
		return err
	}
	for _, chosen := range doomed {
		err := forAll(ctx, chosen.found, func(ctx context.Context, object *objects.Meta) error {
			return s.client.Delete(ctx, chosen.kind, object.Namespace, object.Name, objects.Deletion{UID: object.UID, Now: step.Force})
		})
		if err != nil {
			return err
		}
	}
	if !step.Wait {
		return nil
	}
	waiting, cancel := context.WithTimeout(ctx, step.Timeout)
	defer cancel()
	for _, chosen := range doomed {
		remaining, err := sweep.Gone(waiting, s.client, chosen.kind, chosen.namespace, chosen.selector, chosen.found)
		if err != nil && waiting.Err() != nil && ctx.Err() == nil {
			return fmt.Errorf("not gone after %s: %s", step.Timeout, strings.Join(sweep.Explain(ctx, s.client, chosen.kind, remaining, err), "; "))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func chooseDoomed(ctx context.Context, s *site, step *format.Delete) ([]selection, error) {
	if step.Path == "" {
		chosen, err := choose(ctx, s, step.Target)
		if err == nil && step.Count > 0 {
			chosen.found = slices.DeleteFunc(chosen.found, func(m *objects.Meta) bool { return m.DeletionTimestamp != nil })
			if len(chosen.found) < step.Count {
				return nil, fmt.Errorf("cannot delete %d %s: %d match %q", step.Count, chosen.kind.Plural, len(chosen.found), step.LabelSelector)
			}
			chosen.found = chosen.found[:step.Count]
		}
		return []selection{chosen}, err
	}
	var doomed, foundations []selection
	for _, manifest := range slices.Backward(step.Objects) {
		if manifest.Name == "" { // it has a generateName, and a target with no name would pick every object
			continue
		}
		chosen, err := choose(ctx, s, format.Target{
			APIVersion: manifest.APIVersion, Kind: manifest.Kind, Name: manifest.Name, Namespace: cmp.Or(manifest.Namespace, step.Namespace),
		})
		switch {
		case errors.Is(err, errNoMatch), errors.Is(err, objects.ErrNotServed):
		case err != nil:
			return nil, err
		case isFoundation(manifest):
			foundations = append(foundations, chosen)
		default:
			doomed = append(doomed, chosen)
		}
	}
	if doomed = append(doomed, foundations...); len(doomed) == 0 {
		return nil, fmt.Errorf("%w object that %s names", errNoMatch, step.Path)
	}
	return doomed, nil
}

func (r *run) holdLeases(ctx context.Context, s *site, spec leasefleet.Spec) (err error) {
	leases := &objects.Resource{APIVersion: coordinationv1.SchemeGroupVersion.String(), Kind: "Lease", Plural: "leases", Namespaced: true}
	if s.fleet == nil {
		s.fleet, err = leasefleet.New(s.cluster.Config(), leasefleet.Options{
			Labels:  map[string]string{objects.RunLabel: r.id},
			Created: func(lease *coordinationv1.Lease) { s.wrote(leases, &lease.ObjectMeta) },
		})
		if err != nil {
			return err
		}
	}
	if err := r.ledger.Creating(s.name, leases, spec.Namespace); err != nil {
		return err
	}
	return s.fleet.Apply(ctx, spec)
}
