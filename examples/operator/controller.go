package main

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

const workers = 4

// readyStatus is the patch that marks a Widget Ready. It takes the generation and the time.
const readyStatus = `{"status": {
	"observedGeneration": %d,
	"conditions": [{"type": "Ready", "status": "True", "observedGeneration": %[1]d, "lastTransitionTime": %q}]
}}`

type controller struct {
	widgets, configMaps, events dynamic.ResourceInterface
	queue                       workqueue.TypedRateLimitingInterface[string]
	metrics                     *metrics
	bug                         bug
}

func newController(client dynamic.Interface, namespace string, metrics *metrics, bug bug) *controller {
	widgets := schema.GroupVersionResource{Group: "example.plimsoll.dev", Version: "v1", Resource: "widgets"}
	return &controller{
		widgets:    client.Resource(widgets).Namespace(namespace),
		configMaps: client.Resource(schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}).Namespace(namespace),
		events:     client.Resource(schema.GroupVersionResource{Version: "v1", Resource: "events"}).Namespace(namespace),
		metrics:    metrics,
		bug:        bug,
		queue:      workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[string]()),
	}
}

func (c *controller) run(ctx context.Context) {
	defer c.queue.ShutDown()
	enqueue := func(object any) {
		if key, err := cache.MetaNamespaceKeyFunc(object); err == nil {
			c.queue.Add(key)
			c.metrics.depth.Set(float64(c.queue.Len()))
		}
	}
	store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: &unstructured.Unstructured{},
		ListerWatcher: &cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
				return c.widgets.List(ctx, options)
			},
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
				return c.widgets.Watch(ctx, options)
			},
		},
		Handler: cache.ResourceEventHandlerFuncs{AddFunc: enqueue, UpdateFunc: func(_, object any) { enqueue(object) }},
	})
	for range workers {
		go c.work(ctx, store)
	}
	informer.RunWithContext(ctx)
}

func (c *controller) work(ctx context.Context, store cache.Store) {
	for {
		key, closed := c.queue.Get()
		if closed {
			return
		}
		c.metrics.depth.Set(float64(c.queue.Len()))
		object, exists, err := store.GetByKey(key)
		if err == nil && exists {
			err = c.reconcile(ctx, object.(*unstructured.Unstructured))
		}
		if err != nil {
			log.Printf("%s: %v", key, err)
			c.queue.AddRateLimited(key)
		} else {
			c.queue.Forget(key)
		}
		c.queue.Done(key)
	}
}

func (c *controller) reconcile(ctx context.Context, widget *unstructured.Unstructured) error {
	defer prometheus.NewTimer(c.metrics.reconciles).ObserveDuration()
	c.misbehave(ctx, widget)
	generation := widget.GetGeneration()
	observed, _, _ := unstructured.NestedInt64(widget.Object, "status", "observedGeneration")
	if observed == generation && c.bug != hotLoopBug {
		return nil
	}
	colour, _, _ := unstructured.NestedString(widget.Object, "spec", "colour")
	configMap := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1", "kind": "ConfigMap", "data": map[string]any{"colour": colour},
	}}
	configMap.SetOwnerReferences([]metav1.OwnerReference{{
		APIVersion: widget.GetAPIVersion(), Kind: widget.GetKind(), Name: widget.GetName(), UID: widget.GetUID(),
	}})
	if err := c.ensure(ctx, widget.GetName(), configMap); err != nil {
		return err
	}
	status := fmt.Appendf(nil, readyStatus, generation, time.Now().UTC().Format(time.RFC3339Nano))
	_, err := c.widgets.Patch(ctx, widget.GetName(), types.MergePatchType, status, metav1.PatchOptions{}, "status")
	return err
}

func (c *controller) ensure(ctx context.Context, name string, configMap *unstructured.Unstructured) (err error) {
	if c.bug == duplicateBug {
		configMap.SetGenerateName(name + "-")
		_, err = c.configMaps.Create(ctx, configMap, metav1.CreateOptions{})
		return err
	}
	configMap.SetName(name)
	_, err = c.configMaps.Apply(ctx, name, configMap, metav1.ApplyOptions{FieldManager: "widget-operator", Force: true})
	return err
}
