package ownership

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
)

const (
	// mostSingleNamespaces is how many namespaces are listed one by one. For more, one list of each kind covers them all.
	mostSingleNamespaces = 3
	parallelLists        = 8
)

// index lists the metadata of every kind, as it is needed.
type index struct {
	checker *Checker

	discovered   bool
	allKinds     []*objects.Resource
	discoveryErr error

	// namespaced has a listing for each namespace that was listed alone, and under "" one for all namespaces.
	namespaced    map[string]*listing
	clusterScoped *listing
	// nearRun has all that is in runsNamespaces, and from other namespaces what may have a cluster-scoped owner.
	nearRun        *listing
	runsNamespaces sets.Set[string]
}

// listing is the objects of several kinds.
type listing struct {
	byNamespace map[string][]Object
	byOwner     map[types.UID][]Object
	// denied says that the run has no right to list some kind. err is the first other failure.
	denied bool
	err    error
}

func newIndex(checker *Checker) *index {
	return &index{checker: checker, namespaced: map[string]*listing{}}
}

// kinds returns the kinds whose objects can be deleted. With an error, it returns those that it could discover.
func (x *index) kinds(ctx context.Context) ([]*objects.Resource, error) {
	if !x.discovered {
		x.allKinds, x.discoveryErr = x.checker.client.Kinds().Removable(ctx)
		x.allKinds = slices.DeleteFunc(x.allKinds, holdsNobodysData)
		x.discovered = true
	}
	return x.allKinds, x.discoveryErr
}

// holdsNobodysData picks the kinds that only mirror other objects, and that are numerous.
func holdsNobodysData(kind *objects.Resource) bool {
	return !kind.IsCustom() && (kind.Kind == "Event" || kind.Kind == "Endpoints")
}

// in returns a listing that covers a namespace.
func (x *index) in(ctx context.Context, namespace string) *listing {
	if x.runsNamespaces.Has(namespace) && !x.nearRun.denied {
		return x.nearRun
	}
	prefersOneList := x.namespaced[""] != nil || len(x.namespaced) >= mostSingleNamespaces
	if x.namespaced[namespace] == nil && prefersOneList {
		// A run may have rights in single namespaces that it lacks across the cluster.
		if all := x.listNamespaced(ctx, ""); !all.denied {
			return all
		}
	}
	return x.listNamespaced(ctx, namespace)
}

// dependentsOf returns the objects that name an owner.
// The dependents of a namespaced owner are in its namespace. Those of any other can be anywhere.
func (x *index) dependentsOf(ctx context.Context, owner Object) []Object {
	if owner.Kind.Namespaced {
		return x.in(ctx, owner.Namespace).byOwner[owner.UID]
	}
	if x.clusterScoped == nil {
		x.clusterScoped = x.list(ctx, false, "", nil)
	}
	if x.namespaced[""] == nil && x.nearRun == nil {
		x.listNearRun(ctx)
	}
	acrossNamespaces := cmp.Or(x.namespaced[""], x.nearRun)
	return slices.Concat(x.clusterScoped.byOwner[owner.UID], acrossNamespaces.byOwner[owner.UID])
}

// listNearRun lists all namespaces, but keeps little of other people's, which may be most of a large cluster. It needs clusterScoped.
func (x *index) listNearRun(ctx context.Context) {
	x.runsNamespaces = sets.New[string]()
	for _, object := range x.clusterScoped.byNamespace[""] {
		if object.Kind.IsNamespace() && x.checker.client.Owns(object.Kind, object.Meta) {
			x.runsNamespaces.Insert(object.Name)
		}
	}
	namespacedKinds := sets.New[schema.GroupVersionKind]()
	for _, kind := range x.allKinds {
		if kind.Namespaced {
			namespacedKinds.Insert(schema.FromAPIVersionAndKind(kind.APIVersion, kind.Kind))
		}
	}
	mayBeClusterScoped := func(owner metav1.OwnerReference) bool {
		return !namespacedKinds.Has(schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind))
	}
	x.nearRun = x.list(ctx, true, "", func(object *objects.Meta) bool {
		return x.runsNamespaces.Has(object.Namespace) || slices.ContainsFunc(object.OwnerReferences, mayBeClusterScoped)
	})
}

func (x *index) listNamespaced(ctx context.Context, namespace string) *listing {
	if x.namespaced[namespace] == nil {
		x.namespaced[namespace] = x.list(ctx, true, namespace, nil)
	}
	return x.namespaced[namespace]
}

// list reads all the namespaced kinds, or all the others. A nil keep keeps all objects.
func (x *index) list(ctx context.Context, namespaced bool, namespace string, keep func(*objects.Meta) bool) *listing {
	result := &listing{byNamespace: map[string][]Object{}, byOwner: map[types.UID][]Object{}}
	kinds, err := x.kinds(ctx)
	if len(kinds) == 0 { // otherwise an aggregated API is down, which is common
		result.err = err
	}

	found := make([][]*objects.Meta, len(kinds))
	problems := make([]error, len(kinds))
	var lists errgroup.Group
	lists.SetLimit(parallelLists)
	for i, kind := range kinds {
		if kind.Namespaced == namespaced {
			lists.Go(func() error {
				found[i], problems[i] = read(x.checker, func(client *objects.Client) ([]*objects.Meta, error) {
					return client.ListIf(ctx, kind, namespace, keep)
				})
				return nil
			})
		}
	}
	_ = lists.Wait() // each error is in problems

	for i, kind := range kinds {
		result.denied = result.denied || apierrors.IsForbidden(problems[i])
		result.err = cmp.Or(result.err, unlessInvisible(problems[i]))
		for _, meta := range found[i] {
			result.add(Object{kind, meta})
		}
	}
	return result
}

func (l *listing) add(object Object) {
	l.byNamespace[object.Namespace] = append(l.byNamespace[object.Namespace], object)
	for _, owner := range object.OwnerReferences {
		l.byOwner[owner.UID] = append(l.byOwner[owner.UID], object)
	}
}
