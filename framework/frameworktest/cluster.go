// Package frameworktest runs measurements against a cluster in memory, on a clock that moves only when told to.
// Every call returns once the handlers have dealt with it, so tests need no waiting.
package frameworktest

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/internal/access"
	"github.com/plimsoll/plimsoll/framework/internal/hub"
	"github.com/plimsoll/plimsoll/reports"
)

// Object is a built-in object, or an unstructured one of any kind.
type Object interface {
	metav1.Object
	runtime.Object
}

type objectKey struct {
	kind            schema.GroupKind
	namespace, name string
}

// Cluster is a store of objects with no controllers. It serves watches, but no other request.
// Field selectors are ignored, and every namespace exists.
type Cluster struct {
	t         testing.TB
	env       *framework.Env
	hub       *hub.Hub
	scheduler *scheduler

	mu      sync.Mutex
	version int
	objects map[objectKey]Object
	feeds   []*feed
	outage  *outage
	// hidden are the changes that Hide holds back.
	hidden    *outage
	revealing sync.Mutex
}

// New returns an empty cluster, which the test's clean-up closes.
func New(t testing.TB) *Cluster {
	s := &scheduler{now: time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)}
	s.journal = hub.NewJournal(s)
	return newCluster(t, s, framework.EnvOptions{})
}

// Peer returns another cluster of the same run, on the same clock.
func (c *Cluster) Peer(name string) *Cluster {
	return newCluster(c.t, c.scheduler, framework.EnvOptions{Name: name, Beside: c.env})
}

func newCluster(t testing.TB, s *scheduler, options framework.EnvOptions) *Cluster {
	c := &Cluster{t: t, scheduler: s, objects: map[objectKey]Object{}}
	c.hub = hub.NewManual(s.journal, c.startFeed, s.wake)
	c.env = access.OfflineEnv(c.hub, options)
	access.Scope(c.env).Facts().AssumeNamespaces()
	t.Cleanup(c.env.Close)
	return c
}

// Env returns the environment to start measurements with.
func (c *Cluster) Env() *framework.Env { return c.env }

// Watching reports whether any measurement has a watch on the cluster.
func (c *Cluster) Watching() bool { return c.hub.Watching() }

// Now reads the clock.
func (c *Cluster) Now() time.Time { return c.scheduler.Now() }

// Advance moves the clock on, and fires each timer at its own time on the way.
func (c *Cluster) Advance(d time.Duration) { c.scheduler.advance(d) }

// Start starts a measurement, and fails the test if that fails.
func (c *Cluster) Start(m framework.Measurement) {
	c.t.Helper()
	var err error
	c.drive(false, func(ctx context.Context) { err = m.Start(ctx, c.env) })
	if err != nil {
		c.t.Fatalf("Start: %v", err)
	}
}

// Gather gathers a measurement. While it waits, the clock jumps from timer to timer, so a timeout costs no time.
func (c *Cluster) Gather(m framework.Measurement) (result reports.Result) {
	c.t.Helper()
	var err error
	c.Run(func(ctx context.Context) { result, err = m.Gather(ctx) })
	if err != nil {
		c.t.Fatalf("Gather: %v", err)
	}
	return result
}

// Run makes any call that may wait, with the clock jumping as in Gather.
func (c *Cluster) Run(call func(context.Context)) { c.drive(true, call) }

func (c *Cluster) drive(jump bool, call func(context.Context)) {
	ctx, cancel := context.WithTimeout(c.t.Context(), time.Minute)
	defer cancel()
	done := make(chan struct{})
	go func() {
		defer close(done)
		call(ctx)
	}()
	poll := time.NewTicker(100 * time.Microsecond)
	defer poll.Stop()
	for {
		select {
		case <-done:
			return
		case <-poll.C:
			c.scheduler.flush()
			if jump && c.scheduler.journal.Idle() && c.hub.Waiting() {
				c.scheduler.fireNext(c.Now().Add(1000 * time.Hour))
			}
		}
	}
}

// Apply creates or updates objects. It sets each one's resourceVersion, and gives one with
// no UID that of the object which it replaces, or a new one.
func (c *Cluster) Apply(objects ...Object) {
	c.t.Helper()
	c.Prepare(objects...)()
}

// Prepare is Apply in two halves, for benchmarks: it decodes the objects for the watches that
// exist now, and returns the function that delivers the events. That must be called once, in order.
func (c *Cluster) Prepare(objects ...Object) (deliver func()) {
	c.t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	var changes []change
	for _, object := range objects {
		key := c.keyOf(object)
		c.version++
		object.SetResourceVersion(strconv.Itoa(c.version))
		if object.GetUID() == "" {
			object.SetUID(types.UID("uid-" + object.GetResourceVersion()))
			if old, ok := c.objects[key]; ok {
				object.SetUID(old.GetUID())
			}
		}
		stored := object.DeepCopyObject().(Object)
		changes = c.appendChanges(changes, key, c.objects[key], stored)
		c.objects[key] = stored
	}
	return func() { c.deliver(changes) }
}

// Delete removes objects at once, by kind, namespace and name.
func (c *Cluster) Delete(objects ...Object) {
	c.t.Helper()
	c.mu.Lock()
	var changes []change
	for _, object := range objects {
		key := c.keyOf(object)
		c.version++
		changes = c.appendChanges(changes, key, c.objects[key], nil)
		delete(c.objects, key)
	}
	c.mu.Unlock()
	c.deliver(changes)
}

// Forget drops the cluster's own copies of its objects and tells no watch, so that a benchmark
// sees only the measurements' memory. To update a forgotten object, give it the UID that it had.
func (c *Cluster) Forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.objects)
}

func (c *Cluster) keyOf(object Object) objectKey {
	c.t.Helper()
	kinds, _, err := scheme.Scheme.ObjectKinds(object)
	if err != nil {
		c.t.Fatalf("%s: %v", object.GetName(), err)
	}
	return objectKey{kinds[0].GroupKind(), object.GetNamespace(), object.GetName()}
}

// selected decodes the objects that a feed selects, oldest change first.
func (c *Cluster) selected(f *feed) []hub.Record {
	keys := slices.DeleteFunc(slices.Collect(maps.Keys(c.objects)), func(key objectKey) bool { return !f.selects(key, c.objects[key]) })
	version := func(key objectKey) int {
		n, _ := strconv.Atoi(c.objects[key].GetResourceVersion())
		return n
	}
	slices.SortFunc(keys, func(a, b objectKey) int { return version(a) - version(b) })
	records := make([]hub.Record, len(keys))
	for i, key := range keys {
		records[i] = f.decode(c.objects[key])
	}
	return records
}
