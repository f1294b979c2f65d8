package sweep

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/internal/kube"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
)

// find returns the run's objects in a scope. With an error, it returns those that it could find.
func (s *sweeper) find(ctx context.Context, scope Scope) ([]Batch, error) {
	if err := s.lostCluster(); err != nil {
		return nil, err
	}
	kind := &scope.Resource
	labelled, err := s.client.List(ctx, kind, scope.Namespace, s.client.RunSelector())
	switch {
	case apierrors.IsNotFound(err): // the kind is gone, and so are its objects
		return nil, nil
	case errors.Is(err, kube.ErrNoAnswer):
		s.noteIfLost(err)
		return nil, err
	}
	own := slices.DeleteFunc(labelled, func(m *objects.Meta) bool { return !s.client.Owns(kind, m) })
	batches := []Batch{{kind, scope.Namespace, s.client.RunSelector(), own}}

	unlabelled := maps.Clone(scope.Made)
	for _, object := range own {
		delete(unlabelled, object.Name)
	}
	for name, uid := range unlabelled {
		if live := s.findByUID(ctx, scope, name, uid); live != nil {
			batches = append(batches, Batch{kind, scope.Namespace, objects.Selector{Name: name}, []*objects.Meta{live}})
		}
	}
	if kind.IsFoundation() {
		for i := range batches {
			batches[i].Objects = slices.DeleteFunc(batches[i].Objects, s.isSpared)
		}
	}

	if scope.Shared {
		selector := s.client.Sharing().Selector()
		joined, listErr := s.client.List(ctx, kind, "", selector)
		batches = append(batches, Batch{kind, "", selector, joined})
		err = errors.Join(err, listErr)
	}
	return batches, err
}

// findByUID returns nil for an object that is gone. For one that cannot be read, it returns what the ledger knows.
func (s *sweeper) findByUID(ctx context.Context, scope Scope, name string, uid types.UID) *objects.Meta {
	live, err := s.client.Get(ctx, &scope.Resource, scope.Namespace, name)
	switch {
	case apierrors.IsNotFound(err):
		return nil
	case err != nil:
		return &objects.Meta{Namespace: scope.Namespace, Name: name, UID: uid}
	case live.UID != uid:
		return nil
	}
	return live
}

// describeUnseen names the objects of a scope that could not be listed.
func (s *sweeper) describeUnseen(scope Scope) string {
	text := "any " + scope.Resource.Kind
	if scope.Namespace != "" {
		text += " in " + scope.Namespace
	}
	text += " labelled " + s.client.RunSelector().Labels
	if len(scope.Made) > 0 {
		names := slices.Sorted(maps.Keys(scope.Made))
		text += fmt.Sprintf(", such as %q", names[:min(len(names), mostNamed)])
	}
	return text
}

// Everywhere returns scopes that cover a whole cluster, for a run that left no ledger.
// With an error, it returns the scopes that it could find.
func Everywhere(ctx context.Context, client *objects.Client) ([]Scope, error) {
	kinds, err := client.Kinds().Removable(ctx)
	problems := []error{err}
	scopes := []Scope{{Resource: *objects.Namespaces, Shared: true}}
	for _, kind := range kinds {
		if kind.IsDefinition() {
			scopes = slices.Insert(scopes, 1, Scope{Resource: *kind, Shared: true})
		}
		if kind.IsFoundation() {
			continue
		}
		found, err := client.List(ctx, kind, "", client.RunSelector())
		if errors.Is(err, kube.ErrNoAnswer) {
			return scopes, err
		}
		if !apierrors.IsNotFound(err) {
			problems = append(problems, err)
		}
		scopes = append(scopes, scopesOf(kind, found)...)
	}
	return scopes, errors.Join(problems...)
}

// scopesOf returns a scope for each namespace that has one of the objects.
// An object with an owner does not count: a controller made it, with labels copied from the owner, and it goes with that owner.
func scopesOf(kind *objects.Resource, found []*objects.Meta) []Scope {
	var scopes []Scope
	seen := map[string]bool{}
	for _, object := range found {
		if len(object.OwnerReferences) == 0 && !seen[object.Namespace] {
			seen[object.Namespace] = true
			scopes = append(scopes, Scope{Resource: *kind, Namespace: object.Namespace})
		}
	}
	return scopes
}
