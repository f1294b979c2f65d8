// Package ownership tells a run's objects from other people's, and finds out what a deletion would take along.
//
// An object is the run's if one of these holds:
//
//   - The run's client created it.
//   - A controller created it for an object that is the run's.
//   - It is in a Namespace that the run created, and something that the run set going can have made it.
//
// The API server does not record who created an object. So the last two rules go by the object's creation time,
// owner references and field managers.
package ownership

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/plimsoll/plimsoll/internal/kube"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
)

const (
	// timestampSlack covers creation timestamps, which are whole seconds, and the error in the server's clock offset.
	timestampSlack = 2 * time.Second
	// addOnDelay is how soon an add-on is expected to put its objects into a new Namespace.
	addOnDelay = time.Minute
	// readPatience is how long a read is retried that the server fails to answer.
	readPatience = 5 * time.Second
	// longestOwnerChain bounds the walk from an object to its owners. Owner references can form a cycle.
	longestOwnerChain = 8
)

// Object is an object's metadata, with its kind.
type Object struct {
	Kind *objects.Resource
	*objects.Meta
}

// String names the object for people.
func (o Object) String() string { return o.Kind.Describe(o.Namespace, o.Name) }

func (o Object) olderThan(other Object) bool {
	return o.CreationTimestamp.Before(&other.CreationTimestamp)
}

// Checker says whose objects are. It keeps what it has read, so use one for no longer than a step.
// It is safe for concurrent use.
type Checker struct {
	client *objects.Client
	// reading is shared by first attempts, and held alone by a read that the server has throttled.
	reading sync.RWMutex

	// createdNamespaces says by name whether the run created a Namespace.
	createdNamespaces cache[string, bool]
	owners            cache[types.UID, *Object]
	clusterLists      cache[objectName, []*objects.Meta]
	orphans           cache[objectName, []*objects.Meta]
}

// objectName is a kind with the name of an object, or of a namespace.
type objectName struct{ group, plural, name string }

// NewChecker returns a checker. It sends no request.
func NewChecker(client *objects.Client) *Checker { return &Checker{client: client.Quiet()} }

// BelongsToRun reports whether an object is the run's.
func (c *Checker) BelongsToRun(ctx context.Context, object Object) (bool, error) {
	for range longestOwnerChain {
		if c.client.Owns(object.Kind, object.Meta) {
			return true, nil
		}
		inRunsNamespace, err := c.createdNamespace(ctx, object.Namespace)
		if err != nil {
			return false, err
		}
		if inRunsNamespace {
			return c.belongsInNamespace(ctx, object), nil
		}
		owner, err := c.controllerOf(ctx, object)
		if owner == nil || !c.madeFor(object, *owner) {
			return false, err
		}
		object = *owner
	}
	return false, nil
}

// WatchedBelongsToRun is BelongsToRun for an object from a watch, which leaves out the field managers.
// It reads the object only if they can decide, so that other people's objects cost no request each.
func (c *Checker) WatchedBelongsToRun(ctx context.Context, object Object) (bool, error) {
	if c.client.Owns(object.Kind, object.Meta) {
		return true, nil
	}
	mayBelong, err := c.createdNamespace(ctx, object.Namespace)
	if !mayBelong && err == nil {
		// With no field manager it would count as somebody else's. It is read only if it would be the run's with a program's.
		byProgram := *object.Meta
		byProgram.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "some-program"}}
		mayBelong, err = c.BelongsToRun(ctx, Object{object.Kind, &byProgram})
	}
	if !mayBelong {
		return false, err
	}
	live, err := c.get(ctx, object.Kind, object.Namespace, object.Name)
	if live == nil || live.UID != object.UID {
		return false, err
	}
	return c.BelongsToRun(ctx, Object{object.Kind, live})
}

// createdNamespace reports whether the run created the Namespace of that name.
func (c *Checker) createdNamespace(ctx context.Context, name string) (bool, error) {
	if name == "" {
		return false, nil
	}
	return c.createdNamespaces.get(name, func() (bool, error) {
		namespace, err := c.get(ctx, objects.Namespaces, "", name)
		return namespace != nil && c.client.Owns(objects.Namespaces, namespace), err
	})
}

// belongsInNamespace reports whether an object in a Namespace that a run created is this run's.
func (c *Checker) belongsInNamespace(ctx context.Context, object Object) bool {
	switch {
	case c.client.Owns(object.Kind, object.Meta), c.client.MadeByProcess(object.Meta):
		return true
	case metav1.GetControllerOfNoCopy(object.Meta) != nil && !createdByHand(object.Meta):
		return true // if its controller is somebody else's, that controller is found in its turn
	case c.client.LabelledByAnotherRun(object.Meta):
		return false
	}
	activity := c.client.Activity()
	switch {
	case createdDuring(object.Meta, activity.Commands):
		return true
	case createdByHand(object.Meta):
		return false
	case activity.Programs && !isAnonymous(object.Meta), createdByControlPlane(object):
		return true
	}
	return c.isFromAddOn(ctx, object)
}

// madeFor reports whether a program made a dependent for its owner.
// Otherwise a person has attached the dependent to the owner, or a controller has adopted it.
func (c *Checker) madeFor(dependent, owner Object) bool {
	// An owner reference is content, so it came later. But some clusters strip the field managers from every object.
	attachedLater := isAnonymous(dependent.Meta) && !isAnonymous(owner.Meta)
	if attachedLater || createdByHand(dependent.Meta) || dependent.olderThan(owner) {
		return false
	}
	return metav1.GetControllerOfNoCopy(dependent.Meta) != nil || c.client.Activity().Programs
}

// controllerOf returns nil if an object has no controller, or none that the run can read.
func (c *Checker) controllerOf(ctx context.Context, object Object) (*Object, error) {
	reference := metav1.GetControllerOfNoCopy(object.Meta)
	if reference == nil {
		return nil, nil
	}
	return c.owners.get(reference.UID, func() (*Object, error) {
		kind, err := c.client.Kinds().Find(ctx, reference.APIVersion, reference.Kind)
		if err != nil {
			return nil, unlessInvisible(err)
		}
		owner, err := c.get(ctx, kind, object.Namespace, reference.Name)
		if owner == nil || owner.UID != reference.UID {
			return nil, err
		}
		return &Object{kind, owner}, nil
	})
}

// isFromAddOn recognises what a cluster's add-on puts into each new namespace, such as a mesh's CA certificate.
// Such an object appears soon after its Namespace, and most other namespaces have one of the same name from the same writers.
// If the run cannot read enough to tell, the object counts as somebody else's.
func (c *Checker) isFromAddOn(ctx context.Context, object Object) bool {
	namesakes := c.listAcrossCluster(ctx, object.Kind, object.Name)
	hasNamesake := sets.New[string]()
	for _, other := range namesakes {
		if slices.Equal(writersOf(other), writersOf(object.Meta)) {
			hasNamesake.Insert(other.Namespace)
		}
	}
	var appearedSoon bool
	var with, without int
	for _, namespace := range c.listAcrossCluster(ctx, objects.Namespaces, "") {
		switch {
		case namespace.Name == object.Namespace:
			appearedSoon = object.CreationTimestamp.Sub(namespace.CreationTimestamp.Time) < addOnDelay
		case namespace.DeletionTimestamp != nil, strings.HasPrefix(namespace.Name, "kube-"): // add-ons leave those out
		case hasNamesake.Has(namespace.Name):
			with++
		default:
			without++
		}
	}
	return appearedSoon && with > without
}

// listAcrossCluster returns the objects of that name, or with no name all objects. After an error it returns none.
func (c *Checker) listAcrossCluster(ctx context.Context, kind *objects.Resource, name string) []*objects.Meta {
	found, _ := c.clusterLists.get(objectName{kind.Group(), kind.Plural, name}, func() ([]*objects.Meta, error) {
		return c.list(ctx, kind, "", objects.Selector{Name: name})
	})
	return found
}

// get returns nil for an object that is not there, or that the run has no right to read.
func (c *Checker) get(ctx context.Context, kind *objects.Resource, namespace, name string) (*objects.Meta, error) {
	found, err := read(c, func(client *objects.Client) (*objects.Meta, error) {
		return client.Get(ctx, kind, namespace, name)
	})
	return found, unlessInvisible(err)
}

func (c *Checker) list(ctx context.Context, kind *objects.Resource, namespace string, selector objects.Selector) ([]*objects.Meta, error) {
	return read(c, func(client *objects.Client) ([]*objects.Meta, error) {
		return client.List(ctx, kind, namespace, selector)
	})
}

// read retries a request for a short time, but takes a denial at once: a run needs no right to make these reads.
func read[T any](c *Checker, request func(*objects.Client) (T, error)) (T, error) {
	c.reading.RLock()
	result, err := request(c.client.Within(0))
	c.reading.RUnlock()
	if unlessInvisible(err) == nil {
		return result, err
	}
	if apierrors.IsTooManyRequests(err) { // under a narrow priority level, reads side by side crowd each other out
		c.reading.Lock()
		defer c.reading.Unlock()
	}
	return request(c.client.Within(readPatience))
}

// unlessInvisible drops an error which says that something is not there, or that the run has no right to see it.
func unlessInvisible(err error) error {
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || errors.Is(err, kube.ErrNotServed) {
		return nil
	}
	return err
}

// cache computes the value of each key once. The zero value is ready for concurrent use.
type cache[K comparable, V any] struct{ entries sync.Map }

func (c *cache[K, V]) get(key K, compute func() (V, error)) (V, error) {
	entry, found := c.entries.Load(key)
	if !found {
		entry, _ = c.entries.LoadOrStore(key, sync.OnceValues(compute))
	}
	return entry.(func() (V, error))()
}
