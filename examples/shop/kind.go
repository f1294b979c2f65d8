package shop

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// resyncPeriod makes up for a child that came and went while no watch was open.
const resyncPeriod = 10 * time.Minute

type object interface {
	metav1.Object
	runtime.Object
}

// kind reads and writes the objects of one kind in one namespace, and keeps a cache of them.
type kind[T object] struct {
	client              rest.Interface
	namespace, resource string
	example             T
	// cache is set by newInformer.
	cache cache.Store
}

func newKind[T object](client rest.Interface, namespace, resource string, example T) kind[T] {
	return kind[T]{client: client, namespace: namespace, resource: resource, example: example}
}

// newInformer returns what fills the cache and keeps it up to date. It calls changed for each event.
// An object whose deletion was missed comes as a [cache.DeletedFinalStateUnknown].
func (k *kind[T]) newInformer(changed func(event any)) (informer cache.Controller) {
	k.cache, informer = cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(k.client, k.resource, k.namespace, fields.Everything()),
		ObjectType:    k.example,
		ResyncPeriod:  resyncPeriod,
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    changed,
			UpdateFunc: func(_, updated any) { changed(updated) },
			DeleteFunc: changed,
		},
	})
	return informer
}

// cached returns a copy of an object in the cache.
func (k *kind[T]) cached(name string) (found T, exists bool) {
	item, exists, _ := k.cache.GetByKey(k.namespace + "/" + name) // a store in memory has no errors
	if exists {
		found = item.(T).DeepCopyObject().(T)
	}
	return found, exists
}

// cachedWith returns the objects in the cache that have some labels. They must not be changed.
func (k *kind[T]) cachedWith(set labels.Set) (found []T) {
	_ = cache.ListAll(k.cache, set.AsSelector(), func(item any) { found = append(found, item.(T)) }) // all items have metadata
	return found
}

// liveWith is cachedWith, but asks the server.
func (k *kind[T]) liveWith(ctx context.Context, set labels.Set) (found []T, err error) {
	list, err := k.request("GET").Param("labelSelector", set.String()).Do(ctx).Get()
	if err != nil {
		return nil, err
	}
	err = meta.EachListItem(list, func(item runtime.Object) error {
		found = append(found, item.(T))
		return nil
	})
	return found, err
}

// refresh reads an object again from the server. Like the writes below, it leaves the server's version in its argument.
func (k *kind[T]) refresh(ctx context.Context, o T) error {
	return k.request("GET").Name(o.GetName()).Do(ctx).Into(o)
}

func (k *kind[T]) create(ctx context.Context, o T) error {
	return k.request("POST").Body(o).Do(ctx).Into(o)
}

func (k *kind[T]) update(ctx context.Context, o T, subresource ...string) error {
	return k.request("PUT").Name(o.GetName()).SubResource(subresource...).Body(o).Do(ctx).Into(o)
}

// ensure creates an object unless it exists. The cache may not know yet that it does.
func (k *kind[T]) ensure(ctx context.Context, o T) error {
	if _, exists := k.cached(o.GetName()); exists {
		return nil
	}
	return unless(apierrors.IsAlreadyExists, k.create(ctx, o))
}

// remove deletes an object if it exists.
func (k *kind[T]) remove(ctx context.Context, o T) error {
	return unless(apierrors.IsNotFound, k.request("DELETE").Name(o.GetName()).Do(ctx).Error())
}

func (k *kind[T]) request(method string) *rest.Request {
	return k.client.Verb(method).Namespace(k.namespace).Resource(k.resource)
}

// unless drops an error that is expected.
func unless(isExpected func(error) bool, err error) error {
	if isExpected(err) {
		return nil
	}
	return err
}
