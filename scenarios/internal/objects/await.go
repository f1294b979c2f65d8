package objects

import (
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	watchtools "k8s.io/client-go/tools/watch"
	"k8s.io/klog/v2"

	"github.com/plimsoll/plimsoll/internal/kube"
	"github.com/plimsoll/plimsoll/internal/times"
)

// stallTimeout is how long a watch may be silent before Await lists again. A stalled watch looks like a quiet one.
const stallTimeout = 10 * time.Second

// Present holds the objects that a selector matches.
type Present map[types.UID]*Meta

// Await watches the selected objects until done holds.
// With an error, it returns the objects as last seen, or nil if it never saw them.
//
// It does not use an informer, which would retry a list that is refused, and would never notice a stalled watch.
func (c *Client) Await(
	ctx context.Context, r *Resource, namespace string, selector Selector, done func(Present) bool,
) (Present, error) {
	var present Present
	var backoff kube.Backoff
	for {
		items, version, err := listAll(ctx, c.api, r, namespace, selector, nil)
		if err != nil {
			return present, err
		}
		present = make(Present, len(items))
		for _, item := range items {
			present[item.UID] = item
		}
		if done(present) {
			return present, nil
		}

		collection, err := metadataClient(c.api, r, namespace)
		if err != nil {
			return present, err
		}
		options := metav1.ListOptions{
			FieldSelector:   selector.fieldSelector(),
			LabelSelector:   selector.Labels,
			ResourceVersion: version,
		}
		if present.watchUntil(ctx, collection, options, done) {
			return present, nil
		}
		if err := times.Wait(ctx, backoff.Next(nil)); err != nil {
			return present, err
		}
	}
}

func metadataClient(api *kube.Client, r *Resource, namespace string) (metadata.ResourceInterface, error) {
	client, err := kube.Typed(api, metadata.NewForConfigAndClient)
	if err != nil {
		return nil, err
	}
	collection := client.Resource(schema.FromAPIVersionAndKind(r.APIVersion, r.Kind).GroupVersion().WithResource(r.Plural))
	if !r.Namespaced {
		return collection, nil
	}
	return collection.Namespace(namespace), nil
}

// watchUntil keeps the objects up to date until done holds. It returns false if the watch fails, ends or stalls first.
func (p Present) watchUntil(
	ctx context.Context, collection metadata.ResourceInterface, options metav1.ListOptions, done func(Present) bool,
) bool {
	// The silent logger keeps client-go from reporting a watch that is cut off.
	ctx, cancel := context.WithCancel(klog.NewContext(ctx, klog.Logger{}))
	defer cancel()
	stall := time.AfterFunc(stallTimeout, cancel)
	defer stall.Stop()

	watcher, err := collection.Watch(ctx, options)
	if err != nil {
		return false
	}
	_, err = watchtools.UntilWithoutRetry(ctx, watcher, func(event watch.Event) (bool, error) {
		stall.Reset(stallTimeout)
		object, ok := event.Object.(*metav1.PartialObjectMetadata)
		if !ok {
			return false, errors.New("the watch failed")
		}
		if event.Type == watch.Deleted {
			delete(p, object.UID)
		} else {
			p[object.UID] = slim(object.ObjectMeta)
		}
		return done(p), nil
	})
	return err == nil
}
