package steps

import (
	"context"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/scenarios/internal/pacing"
)

// phaseState is what a run's earlier phases have left for later ones.
type phaseState struct {
	// copies tells a phase whether to create, update or delete.
	copies map[copiesKey]*copies
	// buckets has the token bucket of each globalQPSLoad, by the tuning set's name.
	buckets map[string]pacing.Pace
	// planned counts the phases so far.
	planned uint64
}

type copiesKey struct {
	cluster, namespace, basename string
	kind                         schema.GroupKind
}

func groupKindOf(kind metav1.TypeMeta) schema.GroupKind { return kind.GroupVersionKind().GroupKind() }

// copiesOf returns the copies of a bundle entry in a namespace. The first time, it adopts those that the entry selects.
func (s *phaseState) copiesOf(ctx context.Context, r *Run, entry *Entry, namespace string) (*copies, error) {
	key := copiesKey{r.Name, namespace, entry.Basename, groupKindOf(entry.Kinds[0])}
	if s.copies[key] != nil {
		return s.copies[key], nil
	}
	known := &copies{uids: map[schema.GroupKind][]types.UID{}, listItems: map[int][]listItem{}}
	if entry.Adopt != nil {
		if err := known.adopt(ctx, r, entry, namespace); err != nil {
			return nil, err
		}
	}
	s.copies[key] = known
	return known, nil
}

// copies are the objects BASENAME-0 to BASENAME-(count-1) of one namespace.
// Any of those names may belong to somebody else's object, so a phase writes only what it knows to be the run's.
type copies struct {
	count int

	mu sync.Mutex
	// uids has, by kind and index, the UID of each object that the run created or adopted. A UID that is not known is empty.
	uids map[schema.GroupKind][]types.UID
	// trusted marks the indices whose objects may be written by name alone: those that the scenario adopts,
	// and those that the run created on a cluster of its own.
	trusted []bool
	// listItems has, by index, the items of a List that have names of their own.
	listItems map[int][]listItem
}

type listItem struct {
	metav1.TypeMeta
	name string
}

// knownOwner is what a phase knows of whose an object is. With the zero value, the phase has to ask the cluster.
type knownOwner struct {
	uid     types.UID
	trusted bool
}

func (o knownOwner) known() bool { return o.uid != "" || o.trusted }

// adopt counts the objects that the entry's selector picks. Only those are adopted, whatever else has one of the names.
func (c *copies) adopt(ctx context.Context, r *Run, entry *Entry, namespace string) error {
	first := entry.Kinds[0]
	kind, err := r.Client.Kinds().Await(ctx, first.APIVersion, first.Kind, kindTimeout)
	if err != nil {
		return err
	}
	found, err := r.Client.List(ctx, kind, namespace, *entry.Adopt)
	if err != nil {
		return err
	}
	uids := make(map[string]types.UID, len(found))
	for _, object := range found {
		uids[object.Name] = object.UID
	}
	c.count = len(found)
	for index := range c.count {
		if uid, selected := uids[entry.nameOf(index)]; selected {
			c.trust(index)
			c.setUID(index, first, uid)
		}
	}
	return nil
}

func (c *copies) ownerOf(index int, kind metav1.TypeMeta) knownOwner {
	c.mu.Lock()
	defer c.mu.Unlock()
	known := knownOwner{trusted: index < len(c.trusted) && c.trusted[index]}
	if uids := c.uids[groupKindOf(kind)]; index < len(uids) {
		known.uid = uids[index]
	}
	return known
}

func (c *copies) trust(index int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.trusted = setAt(c.trusted, index, true)
}

func (c *copies) setUID(index int, kind metav1.TypeMeta, uid types.UID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := groupKindOf(kind)
	c.uids[key] = setAt(c.uids[key], index, uid)
}

// forget drops what is known of the ownership of an index's objects.
func (c *copies) forget(index int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.trusted = setAt(c.trusted, index, false)
	for kind, uids := range c.uids {
		c.uids[kind] = setAt(uids, index, "")
	}
}

func (c *copies) addListItem(index int, item listItem) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listItems[index] = append(c.listItems[index], item)
}

func (c *copies) takeListItems(index int) []listItem {
	c.mu.Lock()
	defer c.mu.Unlock()
	items := c.listItems[index]
	delete(c.listItems, index)
	return items
}

// setAt sets an element of a slice, which it first extends with zero values if it is too short.
func setAt[T any](values []T, index int, value T) []T {
	if missing := index + 1 - len(values); missing > 0 {
		values = append(values, make([]T, missing)...)
	}
	values[index] = value
	return values
}
