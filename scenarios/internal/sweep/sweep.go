// Package sweep removes what a run created, and nothing else.
// It leaves an object of the run's in place if deleting the object would also delete somebody else's.
package sweep

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/internal/kube"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/ownership"
)

const maxInFlight = 32

// Scope is a kind and a namespace in which a run created objects. Ledgers store it.
type Scope struct {
	Resource objects.Resource `json:"resource"`
	// Namespace is empty for a cluster-scoped kind, and to look in all namespaces.
	Namespace string `json:"namespace,omitempty"`
	// Made holds the UIDs of objects by name. These objects are removed even if they have lost the run's label.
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
	// Progress, if set, is told of a wait that takes long, and of what is left to another run.
	Progress func(line string)
}

// Result is what a sweep did.
type Result struct {
	// Deleted counts deletions. What a namespace took with it is not counted.
	Deleted int
	// Left names what is, or may be, still there, and says why.
	Left []string
}

type sweeper struct {
	client  *objects.Client
	options Options
	// spared names the Namespaces and definitions that the user wants kept.
	spared []string

	mu     sync.Mutex
	result Result
	// lost is set once the cluster has stopped answering, so that the sweep waits for the cluster only once.
	lost error
}

// Batch is objects that one watch can follow.
type Batch struct {
	Kind      *objects.Resource
	Namespace string
	// Selector matches all the Objects, and may match others too.
	Selector objects.Selector
	Objects  []*objects.Meta
}

// Run deletes the run's objects in the scopes, which are in the order of their creation, and waits until the objects are gone.
// Custom resources go first, while their operator still runs. The rest go in reverse order.
func Run(ctx context.Context, client *objects.Client, scopes []Scope, options Options) Result {
	if options.Progress == nil {
		options.Progress = func(string) {}
	}
	s := &sweeper{client: client.Within(options.Timeout), options: options, spared: slices.Clone(options.Spare), lost: options.Lost}
	var custom, builtIn []Scope
	for _, scope := range slices.Backward(scopes) {
		switch kind := &scope.Resource; {
		case slices.Contains(options.Spare, scope.Namespace):
			// Deleting its definition would delete a spared custom resource.
			s.spared = append(s.spared, kind.Plural+"."+kind.Group())
		case kind.IsCustom():
			custom = append(custom, scope)
		default:
			builtIn = append(builtIn, scope)
		}
	}

	deadline := time.Now().Add(options.Timeout)
	s.await(ctx, s.deleteScopes(ctx, custom), options.Timeout/2)
	s.await(ctx, s.deleteScopes(ctx, builtIn), max(time.Until(deadline), options.Timeout/2))
	slices.Sort(s.result.Left)
	return s.result
}

// deleteScopes returns the objects whose deletion the server has accepted.
func (s *sweeper) deleteScopes(ctx context.Context, scopes []Scope) []Batch {
	cascade := ownership.NewCascade(s.client)
	goingWhole := s.deletableNamespaces(ctx, cascade, scopes)
	var deleted []Batch
	for _, scope := range scopes {
		if goingWhole[scope.Namespace] {
			continue
		}
		batches, err := s.find(ctx, scope)
		if err != nil {
			s.nameAsLeft(fmt.Sprintf("%s: %v", s.describeUnseen(scope), err))
		}
		for _, batch := range batches {
			batch.Objects = s.withoutBlocked(ctx, cascade, batch)
			batch.Objects = s.deleteBatch(ctx, batch)
			if len(batch.Objects) > 0 {
				deleted = append(deleted, batch)
			}
		}
	}
	return deleted
}

// deletableNamespaces returns the run's Namespaces that the sweep will delete. Their contents need no deletion of their own.
func (s *sweeper) deletableNamespaces(ctx context.Context, cascade *ownership.Cascade, scopes []Scope) map[string]bool {
	deletable := map[string]bool{}
	for _, scope := range scopes {
		if !scope.Resource.IsNamespace() {
			continue
		}
		batches, _ := s.find(ctx, scope) // an error comes up again at their deletion
		for _, batch := range batches {
			for _, meta := range batch.Objects {
				namespace := ownership.Object{Kind: batch.Kind, Meta: meta}
				deletable[meta.Name] = s.client.Owns(batch.Kind, meta) && s.wouldDelete(namespace) && cascade.Check(ctx, namespace) == nil
			}
		}
	}
	return deletable
}

// wouldDelete is false for a Namespace or a definition that the run only stops using.
func (s *sweeper) wouldDelete(object ownership.Object) bool {
	if !object.Kind.IsFoundation() {
		return true
	}
	return !s.isSpared(object.Meta) && s.client.Sharing().IsLastUser(object.Kind, object.Meta)
}

func (s *sweeper) isSpared(foundation *objects.Meta) bool {
	return slices.Contains(s.spared, foundation.Name)
}

// withoutBlocked drops the objects whose deletion would take somebody else's along, and names them as left.
func (s *sweeper) withoutBlocked(ctx context.Context, cascade *ownership.Cascade, batch Batch) []*objects.Meta {
	var free []*objects.Meta
	var blocked []string
	for _, meta := range batch.Objects {
		object := ownership.Object{Kind: batch.Kind, Meta: meta}
		var err error
		if s.lostCluster() == nil && s.wouldDelete(object) {
			err = cascade.Check(ctx, object)
		}
		if err != nil {
			blocked = append(blocked, fmt.Sprintf("%s: %v", object, err))
			continue
		}
		free = append(free, meta)
	}
	s.nameAsLeft(abridge(blocked, len(blocked), batch.Kind)...)
	return free
}

// deleteBatch deletes objects, the newest first. It returns those whose deletion was accepted, and names the others as left.
func (s *sweeper) deleteBatch(ctx context.Context, batch Batch) []*objects.Meta {
	slices.SortStableFunc(batch.Objects, func(a, b *objects.Meta) int {
		return b.CreationTimestamp.Compare(a.CreationTimestamp.Time)
	})
	deleted := make([]bool, len(batch.Objects))
	problems := make([]error, len(batch.Objects))
	var deletes errgroup.Group
	deletes.SetLimit(maxInFlight)
	for i, object := range batch.Objects {
		deletes.Go(func() error {
			deleted[i], problems[i] = s.deleteObject(ctx, batch.Kind, object)
			s.noteIfLost(problems[i])
			return nil
		})
	}
	_ = deletes.Wait() // each error is in problems

	var accepted []*objects.Meta
	var refused []string
	for i, object := range batch.Objects {
		switch {
		case deleted[i]:
			accepted = append(accepted, object)
		case problems[i] != nil:
			refused = append(refused, fmt.Sprintf("%s: %v", batch.Kind.Describe(object.Namespace, object.Name), problems[i]))
		}
	}
	s.nameAsLeft(abridge(refused, len(refused), batch.Kind)...)
	s.result.Deleted += len(accepted)
	return accepted
}

func (s *sweeper) deleteObject(ctx context.Context, kind *objects.Resource, object *objects.Meta) (deleted bool, err error) {
	if err := s.lostCluster(); err != nil {
		return false, err
	}
	wasRead := object.ResourceVersion != "" // otherwise its labels, which name the other runs that use it, are unknown
	if !kind.IsFoundation() || !wasRead {
		err = s.client.Delete(ctx, kind, object.Namespace, object.Name, objects.Deletion{UID: object.UID, Foreground: ownsPods(kind)})
		return err == nil, err
	}
	sharing := s.client.Sharing()
	deleted, err = sharing.Leave(ctx, kind, object, !s.isSpared(object))
	others := sharing.OtherUsers(object)
	if err == nil && !deleted && len(others) > 0 {
		s.options.Progress(fmt.Sprintf("%s stays until run %s has cleaned up, which uses it too",
			kind.Describe("", object.Name), strings.Join(others, ", ")))
	}
	return deleted, err
}

// ownsPods picks the kinds that are deleted in the foreground, so that their pods are gone when they are.
func ownsPods(kind *objects.Resource) bool {
	return kind.Group() == "apps" || kind.Group() == "batch" || kind.Kind == "ReplicationController"
}

// noteIfLost records the first error which says that the cluster has stopped answering.
func (s *sweeper) noteIfLost(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lost == nil && errors.Is(err, kube.ErrNoAnswer) {
		s.lost = err
	}
}

// lostCluster returns why the cluster is known not to answer, or nil.
func (s *sweeper) lostCluster() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lost
}

func (s *sweeper) nameAsLeft(lines ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.result.Left = append(s.result.Left, lines...)
}
