// Package sweep removes what a run created, and nothing else.
package sweep

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
)

const maxInFlight = 32

// Scope is a place where a run created objects. They are found again by the run's label, and told from copies by the client.
type Scope struct {
	Resource objects.Resource `json:"resource"`
	// Namespace is empty for a cluster-scoped kind, and to look in all namespaces.
	Namespace string `json:"namespace,omitempty"`
	// Made holds the UIDs of objects by name. These are removed even if they have lost the label.
	Made map[string]types.UID `json:"made,omitempty"`
	// Shared says that the run uses Namespaces or definitions that another run created.
	Shared bool `json:"shared,omitempty"`
}

// Options say how to sweep.
type Options struct {
	// Spare names namespaces to leave, with all that is in them.
	Spare []string
	// Timeout bounds the wait until objects are gone.
	Timeout time.Duration
	// StuckAfter, if set, ends a wait in which only finalizers have held objects, unchanged, for that long.
	StuckAfter time.Duration
	// Lost, if set, is why the cluster is known not to answer. Nothing is sent, and every scope is named as left.
	Lost error
	// Progress is told of a wait that takes long, and of what is left to another run.
	Progress func(line string)
}

// Outcome is what a sweep did.
type Outcome struct {
	// Deleted counts deletions. What a namespace took with it is not counted.
	Deleted int
	// Left names what is, or may be, still there, and says why.
	Left []string
}

type sweeper struct {
	client  *objects.Client
	options Options

	mu      sync.Mutex
	outcome Outcome
	// lost is set once the cluster has stopped answering, so that it is waited for only once.
	lost error
}

// batch is deleted objects that one watch can follow.
type batch struct {
	resource  *objects.Resource
	namespace string
	selector  objects.Selector
	doomed    []*objects.Meta
}

// Run deletes the run's objects in scopes, which are in the order of their creation, and waits until they are gone.
// Custom resources go first, while their operator still runs. The rest go in reverse order.
func Run(ctx context.Context, client *objects.Client, scopes []Scope, options Options) Outcome {
	s := &sweeper{client: client.Within(options.Timeout), options: options, lost: options.Lost}
	custom, builtIn := s.sort(ctx, scopes)
	deadline := time.Now().Add(options.Timeout)
	s.await(ctx, s.deleteAll(ctx, custom), options.Timeout/2)
	s.await(ctx, s.deleteAll(ctx, builtIn), max(time.Until(deadline), options.Timeout/2))
	slices.Sort(s.outcome.Left)
	return s.outcome
}

// sort reverses the scopes, and drops those that are spared or that a namespace's deletion covers.
func (s *sweeper) sort(ctx context.Context, scopes []Scope) (custom, builtIn []Scope) {
	covered := map[string]bool{}
	for _, scope := range scopes {
		if scope.Resource.IsNamespace() {
			batches, _ := s.find(ctx, scope) // an error comes up again at their deletion
			for _, b := range batches {
				for _, namespace := range b.doomed {
					covered[namespace.Name] = s.client.Owns(b.resource, namespace) && len(s.client.Guests(namespace)) == 0
				}
			}
		}
	}
	var definitions []string
	for _, scope := range slices.Backward(scopes) {
		switch r := &scope.Resource; {
		case slices.Contains(s.options.Spare, scope.Namespace):
			definitions = append(definitions, r.Plural+"."+r.Group())
		case isCustom(r):
			custom = append(custom, scope)
		case !covered[scope.Namespace]:
			builtIn = append(builtIn, scope)
		}
	}
	// Deleting its definition would delete a spared custom resource.
	s.options.Spare = slices.Concat(s.options.Spare, definitions)
	return custom, builtIn
}

func isCustom(r *objects.Resource) bool {
	return !r.IsDefinition() && r.Group() != "apiregistration.k8s.io" &&
		!scheme.Scheme.Recognizes(schema.FromAPIVersionAndKind(r.APIVersion, r.Kind))
}

// ownsPods picks the kinds that are deleted in the foreground, so that their pods are gone when they are.
func ownsPods(r *objects.Resource) bool {
	return r.Group() == "apps" || r.Group() == "batch" || r.Kind == "ReplicationController"
}

// find returns the run's objects in a scope.
func (s *sweeper) find(ctx context.Context, scope Scope) ([]batch, error) {
	if err := s.lostWith(nil); err != nil {
		return nil, err
	}
	r := &scope.Resource
	labelled, err := s.client.List(ctx, r, scope.Namespace, s.client.RunSelector())
	switch {
	case apierrors.IsNotFound(err): // the kind is gone, and so are its objects
		return nil, nil
	case errors.Is(err, objects.ErrNoAnswer):
		return nil, s.lostWith(err)
	}
	own := slices.DeleteFunc(labelled, func(m *objects.Meta) bool { return !s.client.Owns(r, m) })
	unlabelled := maps.Clone(scope.Made)
	for _, object := range own {
		delete(unlabelled, object.Name)
	}
	batches := []batch{{r, scope.Namespace, s.client.RunSelector(), own}}
	for name, uid := range unlabelled {
		live, err := s.client.Get(ctx, r, scope.Namespace, name)
		if apierrors.IsNotFound(err) || err == nil && live.UID != uid {
			continue
		}
		if err != nil {
			live = &objects.Meta{Namespace: scope.Namespace, Name: name, UID: uid}
		}
		batches = append(batches, batch{r, scope.Namespace, objects.Selector{Name: name}, []*objects.Meta{live}})
	}
	if r.IsFoundation() {
		for i := range batches {
			batches[i].doomed = slices.DeleteFunc(batches[i].doomed, s.spared)
		}
	}
	if scope.Shared {
		shared, listErr := s.client.List(ctx, r, "", s.client.GuestSelector())
		batches, err = append(batches, batch{r, "", s.client.GuestSelector(), shared}), errors.Join(err, listErr)
	}
	return batches, err
}

func (s *sweeper) spared(foundation *objects.Meta) bool {
	return slices.Contains(s.options.Spare, foundation.Name)
}

func (s *sweeper) deleteAll(ctx context.Context, scopes []Scope) []batch {
	var deleted []batch
	for _, scope := range scopes {
		batches, err := s.find(ctx, scope)
		if err != nil {
			s.leave(fmt.Sprintf("%s: %v", s.describeUnseen(scope), err))
		}
		for _, b := range batches {
			if b = s.delete(ctx, b); len(b.doomed) > 0 {
				deleted = append(deleted, b)
			}
		}
	}
	return deleted
}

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

// delete returns the part of the batch whose deletion was accepted.
func (s *sweeper) delete(ctx context.Context, b batch) batch {
	slices.SortStableFunc(b.doomed, func(x, y *objects.Meta) int { return y.CreationTimestamp.Compare(x.CreationTimestamp.Time) })
	problems, deleted := make([]error, len(b.doomed)), make([]bool, len(b.doomed))
	var deletes errgroup.Group
	deletes.SetLimit(maxInFlight)
	for i, object := range b.doomed {
		deletes.Go(func() error {
			if problems[i] = s.lostWith(nil); problems[i] == nil {
				deleted[i], problems[i] = s.deleteOne(ctx, b.resource, object)
			}
			if errors.Is(problems[i], objects.ErrNoAnswer) {
				_ = s.lostWith(problems[i])
			}
			return nil
		})
	}
	_ = deletes.Wait() // each error is in problems
	var accepted []*objects.Meta
	var refused []string
	for i, object := range b.doomed {
		if deleted[i] {
			accepted = append(accepted, object)
		} else if problems[i] != nil {
			refused = append(refused, fmt.Sprintf("%s: %v", b.resource.Describe(object.Namespace, object.Name), problems[i]))
		}
	}
	s.leave(abridge(refused, len(refused), b.resource)...)
	s.outcome.Deleted += len(accepted)
	b.doomed = accepted
	return b
}

func (s *sweeper) deleteOne(ctx context.Context, r *objects.Resource, object *objects.Meta) (deleted bool, err error) {
	if !r.IsFoundation() || object.ResourceVersion == "" { // one that cannot be read shows no guests
		err = s.client.Delete(ctx, r, object.Namespace, object.Name, objects.Deletion{UID: object.UID, Foreground: ownsPods(r)})
		return err == nil, err
	}
	deleted, err = s.client.Leave(ctx, r, object, !s.spared(object))
	if guests := s.client.Guests(object); len(guests) > 0 && !deleted && err == nil && s.options.Progress != nil {
		s.options.Progress(fmt.Sprintf("%s stays until run %s has cleaned up, which uses it too", r.Describe("", object.Name), strings.Join(guests, ", ")))
	}
	return deleted, err
}

// lostWith records that the cluster is lost, unless err is nil, and returns the first such error.
func (s *sweeper) lostWith(err error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lost == nil {
		s.lost = err
	}
	return s.lost
}

func (s *sweeper) leave(lines ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.outcome.Left = append(s.outcome.Left, lines...)
}

// Everywhere returns scopes that cover a whole cluster, for a run that left no record of its own.
// With an error, it returns those that it could find.
func Everywhere(ctx context.Context, client *objects.Client) ([]Scope, error) {
	resources, err := client.Removable(ctx)
	problems := []error{err}
	scopes := []Scope{{Resource: *objects.Namespaces, Shared: true}}
	for _, r := range resources {
		if r.IsDefinition() {
			scopes = slices.Insert(scopes, 1, Scope{Resource: *r, Shared: true})
		}
		if r.IsFoundation() {
			continue
		}
		found, err := client.List(ctx, r, "", client.RunSelector())
		if errors.Is(err, objects.ErrNoAnswer) {
			return scopes, err
		}
		if !apierrors.IsNotFound(err) {
			problems = append(problems, err)
		}
		seen := map[string]bool{}
		for _, object := range found {
			// What a controller made, with labels copied from its owner, goes with that owner.
			if len(object.OwnerReferences) == 0 && !seen[object.Namespace] {
				seen[object.Namespace] = true
				scopes = append(scopes, Scope{Resource: *r, Namespace: object.Namespace})
			}
		}
	}
	return scopes, errors.Join(problems...)
}
