// Package sweep removes what a run created, and nothing else.
package sweep

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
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

// Scope is a place where a run created objects. They are found again by the run's label.
type Scope struct {
	Resource objects.Resource `json:"resource"`
	// Namespace is empty for a cluster-scoped kind, and to look in all namespaces.
	Namespace string `json:"namespace,omitempty"`
	// Made holds the UIDs of objects by name. These are removed even if they have lost the label.
	Made map[string]types.UID `json:"made,omitempty"`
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
	// Progress is told of a wait that takes long.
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
	s := &sweeper{client: client, options: options, lost: options.Lost}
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
					covered[namespace.Name] = true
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
	unlabelled := maps.Clone(scope.Made)
	for _, object := range labelled {
		delete(unlabelled, object.Name)
	}
	batches := []batch{{r, scope.Namespace, s.client.RunSelector(), labelled}}
	for name, uid := range unlabelled {
		if live, err := s.client.Get(ctx, r, scope.Namespace, name); apierrors.IsNotFound(err) || err == nil && live.UID != uid {
			continue
		}
		known := &objects.Meta{Namespace: scope.Namespace, Name: name, UID: uid}
		batches = append(batches, batch{r, scope.Namespace, objects.Selector{Name: name}, []*objects.Meta{known}})
	}
	if r.IsNamespace() || r.IsDefinition() {
		for i := range batches {
			batches[i].doomed = slices.DeleteFunc(batches[i].doomed, func(m *objects.Meta) bool { return slices.Contains(s.options.Spare, m.Name) })
		}
	}
	return batches, err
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
	problems := make([]error, len(b.doomed))
	var deletes errgroup.Group
	deletes.SetLimit(maxInFlight)
	for i, object := range b.doomed {
		deletes.Go(func() error {
			if problems[i] = s.lostWith(nil); problems[i] == nil {
				problems[i] = s.client.Delete(ctx, b.resource, object.Namespace, object.Name, objects.Deletion{UID: object.UID, Foreground: ownsPods(b.resource)})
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
		if problems[i] == nil {
			accepted = append(accepted, object)
		} else {
			refused = append(refused, fmt.Sprintf("%s: %v", b.resource.Describe(object.Namespace, object.Name), problems[i]))
		}
	}
	s.leave(abridge(refused, len(refused), b.resource)...)
	s.outcome.Deleted += len(accepted)
	b.doomed = accepted
	return b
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
	scopes := []Scope{{Resource: *objects.Namespaces}}
	for _, r := range resources {
		if r.IsNamespace() {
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
