package processes_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/processes"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/internal/kube"
	"github.com/plimsoll/plimsoll/internal/times"
)

// repeat calls f, with a number that grows, until stop.
func repeat(f func(int)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var repeating sync.WaitGroup
	repeating.Go(func() {
		for i := 0; times.Sleep(ctx, 30*time.Millisecond); i++ {
			f(i)
		}
	})
	return sync.OnceFunc(func() {
		cancel()
		repeating.Wait()
	})
}

func (r *traffic) settles() {
	r.Helper()
	r.check(r.process.Settle(r.Context(), processes.SettleOptions{Quiet: 300 * time.Millisecond, Shared: true}))
}

// isBusy is for what happens again and again.
func (r *traffic) isBusy(reason string) {
	r.Helper()
	options := processes.SettleOptions{Quiet: 2 * time.Second, Timeout: 2*time.Second + time.Millisecond, Shared: true}
	r.wants(r.process.Settle(r.Context(), options), reason)
}

// awaits is for what is still to happen.
func (r *traffic) awaits(reason string) {
	r.Helper()
	options := processes.SettleOptions{Quiet: time.Millisecond, Timeout: 50 * time.Millisecond, Shared: true}
	r.wants(r.process.Settle(r.Context(), options), reason)
}

func TestHousekeepingAndIdleWritesDoNotKeepAProcessFromSettling(t *testing.T) {
	r, ctx := newTraffic(t, kube.JSON), t.Context()
	r.lead()
	r.check(create(ctx, r.client, "a"))
	leases := coordinationv1client.NewForConfigOrDie(r.config(0)).Leases(r.namespace)
	events := corev1client.NewForConfigOrDie(r.config(0)).Events(r.namespace)
	strangers := corev1client.NewForConfigOrDie(r.cluster.Config()).ConfigMaps(testcluster.Namespace(t, r.cluster))
	r.check(create(ctx, r.client, "lock"))
	defer repeat(func(i int) {
		record := map[string]string{"control-plane.alpha.kubernetes.io/leader": fmt.Sprintf(`{"leaderTransitions": %d}`, i)}
		_, _ = r.client.Update(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "lock", Annotations: record}}, metav1.UpdateOptions{})
		renewal := fmt.Appendf(nil, `{"spec": {"leaseTransitions": %d}}`, i)
		_, _ = leases.Patch(ctx, "leader", types.MergePatchType, renewal, metav1.PatchOptions{})
		event := &corev1.Event{ObjectMeta: metav1.ObjectMeta{GenerateName: "e-"}, InvolvedObject: corev1.ObjectReference{Namespace: r.namespace}}
		_, _ = events.Create(ctx, event, metav1.CreateOptions{})
		_, _ = r.client.List(ctx, ours())
		_, _ = r.set(r.client, "a", "the same")
		_ = create(ctx, r.client, "a")
		_ = r.client.Delete(ctx, "gone", metav1.DeleteOptions{})
		_ = create(ctx, strangers, fmt.Sprint("other-", i))
	})()
	r.settles()
}

func TestAProcessThatKeepsWritingIsNamed(t *testing.T) {
	r := newTraffic(t, kube.JSON)
	r.check(create(t.Context(), r.client, "a"))
	stop := repeat(func(i int) { _, _ = r.set(r.client, "a", fmt.Sprint(i)) })
	defer stop()
	r.isBusy("it keeps writing: patch configmaps " + r.namespace + "/a")
	stop()
	r.settles()
}

func TestAProcessThatKeepsBeingRefusedIsNamed(t *testing.T) {
	r := newTraffic(t, kube.JSON)
	defer repeat(func(int) { _ = create(t.Context(), r.client, "-a") })()
	r.isBusy("/-a, answered 422 Invalid")
}

func TestOthersChangesCountOnAnyCluster(t *testing.T) {
	t.Parallel()
	t.Run("read from storage", func(t *testing.T) { othersChangesCount(newTraffic(t, kube.JSON)) })
	t.Run("watched", func(t *testing.T) {
		r := newTraffic(t, kube.JSON)
		r.check(r.Close(t.Context()))
		onlyAPI := struct{ clusters.Cluster }{r.cluster}
		r.logs = t.TempDir()
		r.Set = processes.NewSet(onlyAPI, processes.Options{LogDir: r.logs})
		r.process = r.start(toySpec())
		r.client = r.configMaps(r.config(0))
		othersChangesCount(r)
	})
}

func othersChangesCount(r *traffic) {
	r.check(create(r.Context(), r.client, "a"))
	stop := repeat(func(i int) { _, _ = r.set(r.other, "a", fmt.Sprint(i)) })
	defer stop()
	r.isBusy("the cluster keeps changing: ConfigMap " + r.namespace + "/a")
	stop()
	r.settles()
}

func TestSettleWaitsForWhatFaultsHoldUp(t *testing.T) {
	r, ctx := newTraffic(t, kube.JSON), t.Context()
	events := r.watch()
	delay := r.process.Disturb(processes.Traffic{Match: isVerb("create"), Delay: processes.Forever})
	hold := r.process.Disturb(processes.Traffic{WatchDelay: processes.Forever})
	created := make(chan error, 1)
	go func() { created <- create(ctx, r.client, "a") }()
	r.awaitHit(delay)
	r.awaits("/a is in flight")
	delay.Undo()
	r.check(<-created)

	r.awaitHit(hold)
	r.awaits("a fault holds back events of configmaps")
	r.check(r.process.Settle(ctx, processes.SettleOptions{Quiet: time.Millisecond, Shared: true, DespiteHeldWatches: true}))
	hold.Expire()
	for range events {
	}
	r.awaits("it has not replaced its watch of configmaps")
	r.watch()
	r.settles()
}

// A replica with no probe is ready at once, long before it has reached the API server.
func TestSettleWaitsForAFirstRequest(t *testing.T) {
	r := newTraffic(t, kube.JSON)
	r.awaits("it has never sent a request")
	r.check(create(t.Context(), r.client, "a"))
	r.settles()
}

func TestSettleWaitsForARestartAndAnElection(t *testing.T) {
	r, ctx := newTraffic(t, kube.JSON), t.Context()
	r.lead()
	restart, err := r.process.Kill(0)
	r.check(err)
	r.awaits("a fault keeps it from running")
	r.check(restart(ctx))
	r.awaits("no replica has taken Lease " + r.namespace + "/leader over")
	takeover := []byte(`{"spec": {"holderIdentity": "second"}}`)
	_, err = coordinationv1client.NewForConfigOrDie(r.config(0)).Leases(r.namespace).Patch(ctx, "leader", types.MergePatchType, takeover, metav1.PatchOptions{})
	r.check(err)
	r.settles()
}
