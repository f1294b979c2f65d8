package workers

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
)

// objectSet is objects that are created for the workers, and removed together.
// The run's record has them too, in case the run is killed.
type objectSet struct {
	client *objects.Client

	mu   sync.Mutex
	made []typedObject
}

type typedObject struct {
	kind   *objects.Resource
	object objects.Object
}

func (s *objectSet) create(ctx context.Context, wanted ...typedObject) error {
	for _, o := range wanted {
		made, err := s.client.Create(ctx, o.kind, o.object)
		if err != nil {
			return err
		}
		o.object.SetUID(made.UID)
		s.mu.Lock()
		s.made = append(s.made, o)
		s.mu.Unlock()
	}
	return nil
}

// remove deletes the objects. It may be called again.
func (s *objectSet) remove(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var deletes errgroup.Group
	deletes.SetLimit(parallelWrites)
	for _, o := range slices.Backward(s.made) {
		deletes.Go(func() error {
			return s.client.Delete(ctx, o.kind, o.object.GetNamespace(), o.object.GetName(), objects.Deletion{UID: o.object.GetUID()})
		})
	}
	err := deletes.Wait()
	if err == nil {
		s.made = nil
	}
	return err
}
