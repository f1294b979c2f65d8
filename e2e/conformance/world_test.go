package conformance

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/frameworktest"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/hack/testobjects"
)

// world is where a fixture plays: a cluster in memory, or a real API server with no controllers.
type world struct {
	*testing.T
	namespace string
	env       *framework.Env
	// fake is nil on a real server.
	fake    *frameworktest.Cluster
	cluster clusters.Cluster
	client  *testobjects.Client
}

func fakeWorld(t *testing.T) *world {
	fake := frameworktest.New(t)
	fake.Apply(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop"}})
	return &world{T: t, namespace: "shop", fake: fake, env: fake.Env()}
}

var stopControllers sync.Once

// realWorld has no environment yet.
func realWorld(t *testing.T) *world {
	w := &world{T: t, cluster: testcluster.Shared(t)}
	stopControllers.Do(func() {
		w.must(w.cluster.(clusters.ComponentStopper).StopComponent(t.Context(), clusters.ControllerManager))
	})
	w.namespace, w.client = testcluster.Namespace(t, w.cluster), testobjects.NewClient(t, w.cluster.Config())
	return w
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) play(part func(*world)) {
	if part != nil {
		part(w)
	}
}

// run makes a call that may wait.
func (w *world) run(call func(context.Context)) {
	if w.fake != nil {
		w.fake.Run(call)
		return
	}
	ctx, cancel := context.WithTimeout(w.Context(), 3*time.Minute)
	defer cancel()
	if call(ctx); ctx.Err() != nil {
		w.Error("a call hung")
	}
}

// pass lets time pass.
func (w *world) pass(d time.Duration) {
	if w.fake != nil {
		w.fake.Advance(d)
	} else {
		time.Sleep(d)
	}
}

// apply creates objects, or changes those that it has created. On a real server a field cannot be unset, and a pod's spec stays.
func (w *world) apply(objects ...testobjects.Object) {
	w.Helper()
	for _, object := range objects {
		_, isPod := object.(*corev1.Pod)
		switch {
		case w.fake != nil:
			object.SetGeneration(max(object.GetGeneration(), 1))
		case object.GetUID() == "":
			w.client.Create(object)
			w.Cleanup(func() { w.remove(object) })
		case !isPod:
			w.patch(object, func(key string) bool { return key != "status" })
		}
		w.applyStatus(object)
	}
}

// applyStatus changes the status alone.
func (w *world) applyStatus(object testobjects.Object) {
	w.Helper()
	if w.fake != nil {
		w.fake.Apply(object)
	} else {
		w.patch(object, func(key string) bool { return key == "status" }, "status")
	}
}

func (w *world) patch(object testobjects.Object, includes func(key string) bool, subresource ...string) {
	w.Helper()
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object.DeepCopyObject())
	w.must(err)
	if maps.DeleteFunc(fields, func(key string, _ any) bool { return !includes(key) }); len(fields) > 0 {
		data, err := json.Marshal(fields)
		w.must(err)
		w.client.Patch(object, string(data), subresource...)
	}
}

// ensureAccount makes what pods need in a namespace, as no controller does.
func (w *world) ensureAccount(namespace string) {
	if account := (&corev1.ServiceAccount{ObjectMeta: testobjects.Meta(namespace, "default")}); !slices.ContainsFunc(w.client.List(account, ""),
		func(found unstructured.Unstructured) bool { return found.GetName() == account.Name }) {
		w.client.Create(account)
	}
}

// remove deletes objects at once. One that is gone already is no error.
func (w *world) remove(objects ...testobjects.Object) {
	for _, object := range objects {
		if w.fake != nil {
			w.fake.Delete(object)
			continue
		}
		resource, ctx := w.client.Resource(object), context.WithoutCancel(w.Context())
		_, err := resource.Patch(ctx, object.GetName(), types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
		if err == nil {
			err = resource.Delete(ctx, object.GetName(), metav1.DeleteOptions{GracePeriodSeconds: new(int64), PropagationPolicy: ptr.To(metav1.DeletePropagationBackground)})
		}
		if !apierrors.IsNotFound(err) {
			w.must(err)
		}
	}
}

// comeAndGo creates an object, and deletes it again.
func (w *world) comeAndGo(object testobjects.Object) {
	w.apply(object)
	w.remove(object)
}

// pod is bound to a node that does not exist, so that nothing else writes its status.
func (w *world) pod(name string) *corev1.Pod {
	pod := testobjects.Pod(w.namespace, name)
	pod.Spec.NodeName = "nowhere"
	return pod
}
