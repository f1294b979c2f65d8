package local

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/internal/etcd"
	"github.com/plimsoll/plimsoll/internal/times"
)

const (
	// restTime is how long nothing may change before a mark, and restLimit how long that is waited for.
	restTime, restLimit = 300 * time.Millisecond, 10 * time.Second
	// reactionTime is how long the controllers get to react to a reset, on top of the garbage collector's own round trip.
	reactionTime = 100 * time.Millisecond
	// maxRounds is how often a reset undoes what the controllers did in reaction to it.
	maxRounds    = 10
	eventsPrefix = registry + "events/"
)

// mark is a state to return to.
type mark struct {
	entries map[string]etcd.Entry
	// revision is the last at which the cluster was in that state.
	revision int64
	// disturbed is set once a component or a node has been stopped. The controllers remember that, whatever etcd holds.
	disturbed atomic.Bool
}

func (c *cluster) StopNodes(ctx context.Context, names []string) error {
	c.mark.disturbed.Store(true)
	return c.Nodes.StopNodes(ctx, names)
}

func (c *cluster) Mark(ctx context.Context) (revision int64, err error) {
	store, err := c.etcd()
	if err != nil {
		return 0, err
	}
	if err := errors.Join(c.LearnKinds(ctx), c.awaitCollector(ctx), c.awaitRest(ctx)); err != nil {
		return 0, err
	}
	entries, revision, err := store.List(ctx, registry)
	c.mark.entries, c.mark.revision = map[string]etcd.Entry{}, revision
	c.mark.disturbed.Store(false)
	for _, entry := range entries {
		// Events expire, and so cannot be put back. A reset removes them all.
		if !isOwnLease(entry.Key) && !strings.HasPrefix(entry.Key, eventsPrefix) {
			c.mark.entries[entry.Key] = entry
		}
	}
	return revision, err
}

// awaitRest gives up on a cluster that never rests. A reset will not be able to return to its state.
func (c *cluster) awaitRest(ctx context.Context) error {
	revision, err := c.Revision(ctx)
	for deadline := time.Now().Add(restLimit); err == nil && time.Now().Before(deadline); {
		times.Sleep(ctx, restTime)
		var changes []clusters.Change
		changes, revision, err = c.Changes(ctx, revision)
		if len(changes) == 0 {
			break
		}
	}
	return err
}

func (c *cluster) Reset(ctx context.Context) (revision int64, err error) {
	store, err := c.etcd()
	if err != nil {
		return 0, err
	}
	if err := c.checkResettable(ctx); err != nil {
		return 0, err
	}
	for round := 0; ; round++ {
		entries, revision, err := store.List(ctx, registry)
		if err != nil {
			return 0, err
		}
		writes := c.mark.writesToRestore(entries)
		switch {
		case len(writes) == 0:
			c.mark.revision = revision
			return revision, nil
		case round == maxRounds:
			return 0, fmt.Errorf("the cluster's controllers keep changing %s", strings.TrimPrefix(writes[0].Key, registry))
		}
		if err := c.restore(ctx, store, writes); err != nil {
			return 0, err
		}
	}
}

// writesToRestore returns the entries to write, with no value for a key to delete.
// The oldest come first, so that an owner has gone before its controller could miss the children.
func (m *mark) writesToRestore(current []etcd.Entry) (writes []etcd.Entry) {
	unchanged := sets.New[string]()
	for _, entry := range current {
		marked, isMarked := m.entries[entry.Key]
		switch {
		case isOwnLease(entry.Key):
		case !isMarked:
			writes = append(writes, etcd.Entry{Key: entry.Key, Created: entry.Created})
		case bytes.Equal(entry.Value, marked.Value):
			unchanged.Insert(entry.Key)
		}
	}
	for key, marked := range m.entries {
		if !unchanged.Has(key) {
			writes = append(writes, marked)
		}
	}
	slices.SortFunc(writes, func(a, b etcd.Entry) int { return cmp.Compare(a.Created, b.Created) })
	return writes
}

// restore makes the writes, and lets the controllers react to them.
// It uses no transaction, since the API server expects each change to have a revision of its own.
func (c *cluster) restore(ctx context.Context, store *etcd.Client, writes []etcd.Entry) (err error) {
	for _, entry := range writes {
		if entry.Value == nil {
			err = store.Delete(ctx, entry.Key)
		} else {
			err = store.Put(ctx, entry.Key, entry.Value)
		}
		if err != nil {
			return err
		}
	}
	return errors.Join(c.awaitCollector(ctx), times.Wait(ctx, reactionTime))
}

// checkResettable refuses if the control plane's programs hold something in memory that a reset would leave as it is.
func (c *cluster) checkResettable(ctx context.Context) error {
	switch {
	case c.mark.entries == nil:
		return errors.New("the cluster has no mark to return to")
	case c.mark.disturbed.Load():
		return errors.New("a component or a node was stopped")
	}
	for _, name := range c.group.Programs() {
		if !c.group.Running(name) {
			return fmt.Errorf("%s has ended", name)
		}
	}
	changes, _, err := c.Changes(ctx, c.mark.revision)
	if err != nil {
		return err
	}
	return checkUndoable(changes)
}

func checkUndoable(changes []clusters.Change) error {
	created, owners := sets.New[types.UID](), sets.New[types.UID]()
	latest := map[types.UID]clusters.Change{}
	for _, change := range changes {
		latest[change.Meta.UID] = change
		if change.Type == clusters.Created {
			created.Insert(change.Meta.UID)
		}
		for _, owner := range change.Meta.OwnerReferences {
			owners.Insert(owner.UID)
		}
	}
	for uid, last := range latest {
		if err := checkObject(last, created.Has(uid), owners.Has(uid)); err != nil {
			return err
		}
	}
	return nil
}

// checkObject takes the last change of an object.
func checkObject(last clusters.Change, isNew, isOwner bool) error {
	isGone, isGoing := last.Type == clusters.Deleted, last.Meta.DeletionTimestamp != nil
	isCore := last.Group == ""
	switch {
	case isCore && last.Kind == "Node" && (isGone || isNew): // the node controller follows nodes by its own clock
		return fmt.Errorf("%s was added or removed", last.ObjectRef)
	case isCore && last.Kind == "Namespace" && isGoing && !isGone: // its controller would go on to empty one of that name
		return fmt.Errorf("%s is being deleted", last.ObjectRef)
	case (isGone || isGoing) && isOwner && !isNew: // the garbage collector remembers that an owner has gone
		return fmt.Errorf("%s was deleted, and owned other objects", last.ObjectRef)
	}
	return nil
}
