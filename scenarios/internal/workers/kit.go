package workers

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
)

// kit is objects that are made for the workers, and removed together. The run's ledger knows them too, in case it is killed.
type kit struct {
	client *objects.Client

	mu   sync.Mutex
	made []piece
}

type piece struct {
	kind   *objects.Resource
	object objects.Object
}

func (k *kit) create(ctx context.Context, pieces ...piece) error {
	for _, p := range pieces {
		made, err := k.client.Create(ctx, p.kind, p.object)
		if err != nil {
			return err
		}
		p.object.SetUID(made.UID)
		k.mu.Lock()
		k.made = append(k.made, p)
		k.mu.Unlock()
	}
	return nil
}

// remove may be repeated.
func (k *kit) remove(ctx context.Context) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	var deletes errgroup.Group
	deletes.SetLimit(sideBySide)
	for _, p := range slices.Backward(k.made) {
		deletes.Go(func() error {
			return k.client.Delete(ctx, p.kind, p.object.GetNamespace(), p.object.GetName(), objects.Deletion{UID: p.object.GetUID()})
		})
	}
	err := deletes.Wait()
	if err == nil {
		k.made = nil
	}
	return err
}
