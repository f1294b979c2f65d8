package processes_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework/processes"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/internal/kube"
)

// traffic is a process, with a client that sends its requests, one that goes past the proxy, and the log.
type traffic struct {
	*rig
	process       *processes.Process
	client, other corev1client.ConfigMapInterface

	mu  sync.Mutex
	log []processes.Request
}

func newTraffic(t *testing.T, encoding string) *traffic {
	t.Parallel()
	r := &traffic{rig: newRig(t)}
	r.Follow(func(request processes.Request) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.log = append(r.log, request)
	})
	r.process = r.start(toySpec())
	config := r.config(0)
	config.ContentType, config.AcceptContentTypes = encoding, encoding
	r.client, r.other = r.configMaps(config), r.configMaps(r.cluster.Config())
	return r
}

func inEachEncoding(t *testing.T, test func(*traffic)) {
	t.Parallel()
	for name, encoding := range map[string]string{"json": kube.JSON, "protobuf": kube.Protobuf} {
		t.Run(name, func(t *testing.T) { test(newTraffic(t, encoding)) })
	}
}

func (r *traffic) requests() []processes.Request {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.log)
}

func (r *traffic) set(client corev1client.ConfigMapInterface, name, value string) (*corev1.ConfigMap, error) {
	return client.Patch(r.Context(), name, types.MergePatchType, fmt.Appendf(nil, `{"data": {"a": %q}}`, value), metav1.PatchOptions{})
}

func (r *traffic) must(object *corev1.ConfigMap, err error) *corev1.ConfigMap {
	r.Helper()
	r.check(err)
	return object
}

// watch begins at the present.
func (r *traffic) watch() <-chan watch.Event {
	existing, err := r.client.List(r.Context(), ours())
	r.check(err)
	options := ours()
	options.ResourceVersion = existing.ResourceVersion
	events, err := r.client.Watch(r.Context(), options)
	r.check(err)
	r.Cleanup(events.Stop)
	return events.ResultChan()
}

func (r *traffic) awaitHit(fault *processes.Disturbance) (hit processes.Request) {
	testcluster.Eventually(r, func() error {
		var isHit bool
		hit, isHit = fault.Hit()
		if !isHit {
			return errors.New("the fault has hit nothing")
		}
		return nil
	})
	return hit
}

func isVerb(verb string) func(processes.Request) bool {
	return func(r processes.Request) bool { return r.Verb == verb }
}

func TestTheLogHasEachWriteAndRefusal(t *testing.T) {
	inEachEncoding(t, func(r *traffic) {
		ctx := r.Context()
		namespace, err := corev1client.NewForConfigOrDie(r.cluster.Config()).Namespaces().Get(ctx, r.namespace, metav1.GetOptions{})
		r.check(err)
		made := r.must(r.client.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
			GenerateName: "a-", Labels: map[string]string{"test": "yes"}, Finalizers: []string{"example.com/hold"},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Namespace", Name: r.namespace, UID: namespace.UID}},
		}}, metav1.CreateOptions{}))
		r.must(r.client.Update(ctx, made, metav1.UpdateOptions{}))
		r.must(r.set(r.client, made.Name, "1"))
		r.must(r.set(r.client, made.Name, "1"))
		_, _ = r.client.Update(ctx, made, metav1.UpdateOptions{})
		events := r.watch()
		r.must(r.set(r.other, made.Name, "2"))
		<-events
		r.must(r.set(r.client, made.Name, "2"))
		r.check(r.client.Delete(ctx, made.Name, metav1.DeleteOptions{DryRun: []string{"All"}}))
		r.check(r.client.Delete(ctx, made.Name, metav1.DeleteOptions{}))
		r.check(r.client.Delete(ctx, made.Name, metav1.DeleteOptions{}))
		going := r.must(r.client.Get(ctx, made.Name, metav1.GetOptions{}))
		going.Finalizers = nil
		r.must(r.client.Update(ctx, going, metav1.UpdateOptions{}))
		_, _ = r.client.Get(ctx, made.Name, metav1.GetOptions{})
		_ = create(ctx, r.client, "-bad")
		r.check(r.client.DeleteCollection(ctx, metav1.DeleteOptions{}, ours()))

		var got []string
		short := strings.NewReplacer(r.namespace, "ns", made.Name, "a")
		for _, request := range r.requests() {
			got = append(got, short.Replace(request.String()+": "+request.Outcome()))
		}
		want := []string{
			"create configmaps ns/a: 201", "update configmaps ns/a: 200, no change",
			"patch configmaps ns/a: 200", "patch configmaps ns/a: 200, no change", "update configmaps ns/a: 409 Conflict",
			"patch configmaps ns/a: 200, no change", "delete configmaps ns/a: 200", "delete configmaps ns/a: 200, no change",
			"update configmaps ns/a: 200", "get configmaps ns/a: 404 NotFound", "create configmaps ns/-bad: 422 Invalid",
			"deletecollection configmaps in ns: 200, no change",
		}
		if diff := cmp.Diff(want, got); diff != "" {
			r.Fatal(diff)
		}
		log := r.requests()
		if first := log[0]; first.Kind != "ConfigMap" || first.GenerateName != "a-" || first.UID != made.UID || first.Owner.UID != namespace.UID {
			r.Errorf("the create is %+v", first)
		}
		if !log[1].Conditional || log[2].Conditional || log[2].Watched || !log[5].Watched || log[10].Message != "" {
			r.Errorf("the log is %+v", log)
		}
		if watched := r.process.Watched(); !slices.Equal(watched, []string{"configmaps"}) {
			r.Errorf("it watches %q", watched)
		}
	})
}

func TestOnlyTheNthReplyIsLost(t *testing.T) {
	r := newTraffic(t, kube.JSON)
	const nth, writers = 7, 20
	fault := r.process.Disturb(processes.Traffic{Name: "lost", Match: isVerb("create"), Nth: nth, LoseReply: true})
	var lost atomic.Int32
	var writing sync.WaitGroup
	for i := range writers {
		writing.Go(func() { _ = create(r.Context(), r.client, fmt.Sprint("-refused-", i)) })
		writing.Go(func() {
			if apierrors.IsTimeout(create(r.Context(), r.client, fmt.Sprint("child-", i))) {
				lost.Add(1)
			}
		})
	}
	writing.Wait()
	<-fault.Reached()

	// The server's own order is the oracle.
	made, err := r.other.List(r.Context(), ours())
	r.check(err)
	slices.SortFunc(made.Items, func(a, b corev1.ConfigMap) int {
		return strings.Compare(fmt.Sprintf("%20s", a.ResourceVersion), fmt.Sprintf("%20s", b.ResourceVersion))
	})
	hit, _ := fault.Hit()
	if lost.Load() != 1 || len(made.Items) != writers || hit.Name != made.Items[nth-1].Name || !hit.Taken || hit.Fault != "lost" {
		t.Errorf("%d replies were lost, %d objects made, and the fault hit %+v", lost.Load(), len(made.Items), hit)
	}
	if sent := len(r.requests()); sent != 2*writers {
		t.Errorf("%d requests were sent, so one was repeated", sent)
	}
}

func TestAConflictIsAsTheServerWouldGiveIt(t *testing.T) {
	r, ctx := newTraffic(t, kube.Protobuf), t.Context()
	r.check(create(ctx, r.client, "a"))
	stale := r.must(r.set(r.client, "a", "0"))
	current := r.must(r.set(r.client, "a", "1"))
	events := r.watch()
	fault := r.process.Disturb(processes.Traffic{
		Match: isVerb("update"), Nth: 1, OnlyChanges: true, FailRate: 1, Code: 409, Before: r.process.Overtake,
	})
	r.must(r.client.Update(ctx, current, metav1.UpdateOptions{}))
	_, actual := r.client.Update(ctx, stale, metav1.UpdateOptions{})
	if hit, isHit := fault.Hit(); isHit {
		t.Fatalf("the fault was spent on %+v, which changes nothing", hit)
	}

	current.Data["a"] = "2"
	_, injected := r.client.Update(ctx, current, metav1.UpdateOptions{})
	if _, isHit := fault.Hit(); !isHit || !apierrors.IsConflict(injected) || injected.Error() != actual.Error() {
		t.Fatalf("got %v, and the server says %v", injected, actual)
	}
	overtaken := (<-events).Object.(*corev1.ConfigMap)
	if overtaken.Data["a"] != "1" || len(overtaken.Annotations) > 0 {
		t.Errorf("the object has become %+v", overtaken)
	}
	overtaken.Data["a"] = "2"
	r.must(r.client.Update(ctx, overtaken, metav1.UpdateOptions{}))
}

func TestWatchesAreHeldFromAWriteAndThenReleasedOrExpired(t *testing.T) {
	inEachEncoding(t, func(r *traffic) {
		value := func(event watch.Event) string { return event.Object.(*corev1.ConfigMap).Data["a"][:1] }
		large := func(digit string) string { return strings.Repeat(digit, 200_000) } // an event in many reads
		r.check(create(r.Context(), r.client, "a"))
		events := r.watch()
		hold := processes.Traffic{Match: isVerb("patch"), Nth: 2, OnlyChanges: true, WatchDelay: processes.Forever}

		fault := r.process.Disturb(hold)
		r.must(r.set(r.client, "a", large("1")))
		first := value(<-events)
		r.must(r.set(r.client, "a", large("1")))
		r.must(r.set(r.other, "a", large("2")))
		second := value(<-events)
		written := r.must(r.set(r.client, "a", large("3")))
		if hit := r.awaitHit(fault); hit.ResourceVersion != written.ResourceVersion {
			r.Errorf("the fault hit %+v", hit)
		}
		select {
		case event := <-events:
			r.Fatalf("the process saw its own write: %s", event.Type)
		default:
		}
		fault.Undo()
		if got := first + second + value(<-events); got != "123" {
			r.Errorf("the process saw %s", got)
		}

		hold.Nth = 1
		fault = r.process.Disturb(hold)
		r.must(r.set(r.client, "a", large("4")))
		r.awaitHit(fault)
		fault.Expire()
		if last := <-events; last.Type != watch.Error || !apierrors.IsResourceExpired(apierrors.FromObject(last.Object)) {
			r.Errorf("the watch went on with %s, %v", last.Type, apierrors.FromObject(last.Object).Error()[:100])
		}
		if event, isOpen := <-events; isOpen {
			r.Errorf("after its end the watch gave %s", event.Type)
		}
	})
}

func (r *traffic) lead() coordinationv1client.LeaseInterface {
	_, err := coordinationv1client.NewForConfigOrDie(r.config(0)).Leases(r.namespace).Create(r.Context(), &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: "leader"},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: ptr.To("first"), LeaseDurationSeconds: ptr.To[int32](3600)},
	}, metav1.CreateOptions{})
	r.check(err)
	return coordinationv1client.NewForConfigOrDie(r.cluster.Config()).Leases(r.namespace)
}

func TestOnlyTheLeasesOfTheDeadAreFreed(t *testing.T) {
	r := newTraffic(t, kube.JSON)
	leases := r.lead()
	holder := func() string {
		r.check(r.process.FreeLeases(t.Context()))
		lease, err := leases.Get(t.Context(), "leader", metav1.GetOptions{})
		r.check(err)
		return *lease.Spec.HolderIdentity
	}
	alive := holder()
	_, err := r.process.Kill(0)
	r.check(err)
	if dead, again := holder(), holder(); alive != "first" || dead != "" || again != "" {
		t.Errorf("the holders are %q, %q and %q", alive, dead, again)
	}
}
