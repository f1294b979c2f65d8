package shop

import (
	"context"
	"log"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

// controller reconciles the Shops of one namespace, one at a time.
type controller struct {
	shops      kind[*shop]
	pods       kind[*corev1.Pod]
	services   kind[*corev1.Service]
	secrets    kind[*corev1.Secret]
	configMaps kind[*corev1.ConfigMap]
	// queue holds the names of Shops.
	queue workqueue.TypedRateLimitingInterface[string]

	bug bug
	// listed and hasFailed are by the name of a Shop. Only bugs read them.
	listed, hasFailed map[string]bool
}

func newController(config *rest.Config, namespace string, bug bug) (*controller, error) {
	shops, err := newShopClient(*config)
	if err != nil {
		return nil, err
	}
	coreClient, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	core := coreClient.RESTClient()
	return &controller{
		shops:      newKind(shops, namespace, "shops", &shop{}),
		pods:       newKind(core, namespace, "pods", &corev1.Pod{}),
		services:   newKind(core, namespace, "services", &corev1.Service{}),
		secrets:    newKind(core, namespace, "secrets", &corev1.Secret{}),
		configMaps: newKind(core, namespace, "configmaps", &corev1.ConfigMap{}),
		queue:      workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[string]()),
		bug:        bug,
		listed:     map[string]bool{},
		hasFailed:  map[string]bool{},
	}, nil
}

func newShopClient(config rest.Config) (rest.Interface, error) {
	version, scheme := groupVersion(), runtime.NewScheme()
	scheme.AddKnownTypeWithName(version.WithKind("Shop"), &shop{})
	scheme.AddKnownTypeWithName(version.WithKind("ShopList"), &shopList{})
	metav1.AddToGroupVersion(scheme, version)
	config.APIPath, config.GroupVersion = "/apis", &version
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	return rest.RESTClientFor(&config)
}

// run works until the process ends.
func (c *controller) run(ctx context.Context) {
	changed := func(event any) {
		c.actOnEvent(ctx, event)
		c.enqueue(event)
	}
	informers := []cache.Controller{
		c.shops.newInformer(changed), c.pods.newInformer(changed), c.services.newInformer(changed),
		c.secrets.newInformer(changed), c.configMaps.newInformer(changed),
	}
	for _, informer := range informers {
		go informer.RunWithContext(ctx)
	}
	for _, informer := range informers {
		for !informer.HasSynced() {
			time.Sleep(5 * time.Millisecond)
		}
	}
	if c.bug == crashLoop {
		c.announceShops()
	}
	for {
		c.reconcileNext(ctx)
	}
}

// enqueue has the Shop reconciled that an event is about, or whose child it is about.
func (c *controller) enqueue(event any) {
	if missed, wasMissed := event.(cache.DeletedFinalStateUnknown); wasMissed {
		event = missed.Obj
	}
	if s, isShop := event.(*shop); isShop {
		c.queue.Add(s.Name)
	} else if name := event.(object).GetLabels()[shopLabel]; name != "" {
		c.queue.Add(name)
	}
}

func (c *controller) reconcileNext(ctx context.Context) {
	name, _ := c.queue.Get() // the queue is never shut down
	defer c.queue.Done(name)
	s, exists := c.shops.cached(name)
	if !exists {
		c.queue.Forget(name)
		return
	}
	err := c.reconcile(ctx, s)
	if err == nil {
		c.queue.Forget(name)
		return
	}
	log.Printf("Shop %s: %v", name, err)
	c.queue.AddRateLimited(name)
	if !apierrors.IsConflict(err) {
		c.hasFailed[name] = true
	}
}
