package framework_test

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/internal/times"
)

func TestStartWaitsForASlowHandlerToSeeEverything(t *testing.T) {
	r, g := newRig(t), NewWithT(t)
	var creates errgroup.Group
	creates.SetLimit(8)
	for i := range 1000 {
		creates.Go(func() error {
			_, err := r.maps.Create(r.ctx, configMap(fmt.Sprint("c", i), ""), metav1.CreateOptions{})
			return err
		})
	}
	r.must(creates.Wait())

	watcher, seen := observe(r.env, values, r.query()), 0
	watcher.onChange = func(c fold.Change[string]) {
		time.Sleep(100 * time.Microsecond)
		if c.Initial {
			seen++
		}
	}
	r.must(watcher.start(r.ctx))
	g.Expect(seen).To(Equal(1000))
}

func TestLateSubscriberSharesTheStream(t *testing.T) {
	r, g := newRig(t), NewWithT(t)
	first := r.watch()
	r.create("a", "1")
	r.must(first.catchUp(r.ctx))

	r.proxy.Refuse(http.StatusForbidden, 1000) // a stream of its own could not even list
	second := r.watch()
	g.Expect(second.last()).To(HaveField("Initial", true))
	r.proxy.Heal()

	first.measurement.Close()
	r.update("a", "2")
	r.must(second.catchUp(r.ctx))
	g.Expect(second.changes()).To(Equal([]string{"a=2"}))
}

func TestLeavingTheSelectorIsADeletion(t *testing.T) {
	r, g := newRig(t), NewWithT(t)
	created := r.create("a", "1")
	watcher := r.watch()
	created.Labels = nil
	_, err := r.maps.Update(r.ctx, created, metav1.UpdateOptions{})
	r.must(err)
	r.must(watcher.catchUp(r.ctx))
	g.Expect(watcher.changes()).To(Equal([]string{"-a"}))
}

func TestCutWatchResumesAndLosesNothing(t *testing.T) {
	r, g := newRig(t), NewWithT(t)
	watcher := r.watch()
	r.proxy.StallAllWatches()
	before := time.Now()
	r.create("a", "1")
	r.update("a", "2")
	r.remove("a")
	r.proxy.Heal()
	r.proxy.CutWatches()

	r.must(watcher.proveHistory(r.ctx))
	g.Expect(watcher.changes()).To(Equal([]string{"+a=1", "a=2", "-a"}))
	g.Expect(watcher.last().When.NotBefore()).To(BeTemporally("<=", before), "a replayed event is a range")
	g.Expect(watcher.health()).To(And(HaveField("Behind", false), HaveField("Spells", HaveEach(HaveField("Lossy", false)))))
	g.Expect(r.env.Trust().BlindSpells).To(ContainElement(HaveField("Stream", ContainSubstring("ConfigMap in "+r.namespace))))
}

func TestRelistYieldsTheRightChanges(t *testing.T) {
	r, g := newRig(t), NewWithT(t)
	for _, name := range []string{"deleted", "recreated", "changed", "same"} {
		r.create(name, "1")
	}
	watcher := r.watch()
	r.proxy.StallAllWatches()
	r.remove("deleted")
	r.remove("recreated")
	r.create("recreated", "2")
	r.update("changed", "2")
	r.proxy.Heal()
	r.proxy.ExpireWatches()

	r.must(watcher.catchUp(r.ctx))
	g.Expect(watcher.changes()).To(ConsistOf("-deleted", "-recreated", "+recreated=2", "changed=2"))
	g.Expect(watcher.last().Net).To(BeTrue())
	g.Expect(watcher.health().Spells).To(ContainElement(And(HaveField("Cause", "relist"), HaveField("Lossy", true))))
	watcher.peek(func() {
		g.Expect(watcher.state).To(Equal(map[string]string{"recreated": "2", "changed": "2", "same": "1"}))
		g.Expect(watcher.requests).To(ContainElement(And(HaveField("Verb", "watch"), HaveField("Code", 410), HaveField("Reason", "Expired"))))
	})
}

func TestCatchUpRevivesAStalledWatch(t *testing.T) {
	r, g := newRig(t), NewWithT(t)
	r.create("a", "1")
	watcher := r.watch()
	r.proxy.StallWatches()
	r.update("a", "2")
	r.must(watcher.catchUp(r.ctx))
	g.Expect(watcher.changes()).To(Equal([]string{"a=2"}))
	g.Expect(watcher.health().Spells).To(ContainElement(HaveField("Cause", "stall")))
}

func TestWaitOutlivesAStall(t *testing.T) {
	r, g := newRig(t), NewWithT(t)
	watcher := r.watch()
	r.proxy.StallWatches()
	before := time.Now()
	r.create("a", "1")
	r.must(watcher.await(r.ctx, func() bool { return watcher.state["a"] == "1" }))
	g.Expect(watcher.last().When.NotBefore()).To(BeTemporally("<=", before))
}

func TestHistoryFindsWhatCameAndWentInAStall(t *testing.T) {
	r, g := newRig(t), NewWithT(t)
	watcher := r.watch()
	r.proxy.StallWatches()
	r.create("brief", "1")
	r.remove("brief")
	r.must(watcher.proveHistory(r.ctx))
	g.Expect(watcher.changes()).To(Equal([]string{"+brief=1", "-brief"}))
}

func TestTheChangeLogProvesAStalledWatchOnlyIfItMissedNothing(t *testing.T) {
	r, g := newRig(t), NewWithT(t)
	env, err := framework.NewEnv(r.proxy.Config(), framework.EnvOptions{Cluster: testcluster.Shared(t)})
	r.must(err)
	t.Cleanup(env.Close)
	watcher := observe(env, values, r.query())
	r.must(watcher.start(r.ctx))

	r.proxy.StallAllWatches() // so no bookmark can come
	other := configMap("other", "")
	other.Labels = nil
	_, err = r.maps.Create(r.ctx, other, metav1.CreateOptions{})
	r.must(err)
	r.must(watcher.proveHistory(r.ctx))

	r.proxy.Heal()
	r.proxy.StallWatches()
	r.create("brief", "1")
	r.remove("brief")
	r.must(watcher.proveHistory(r.ctx))
	g.Expect(watcher.changes()).To(Equal([]string{"+brief=1", "-brief"}))
}

func TestQuietWatchIsVouchedForWithNoBlindSpell(t *testing.T) {
	r, g := newRig(t), NewWithT(t)
	watcher := r.watch()
	other := configMap("other", "")
	other.Labels = nil
	_, err := r.maps.Create(r.ctx, other, metav1.CreateOptions{})
	r.must(err)
	r.must(watcher.proveHistory(r.ctx))
	g.Expect(watcher.health().Spells).To(BeEmpty())
}

func TestKindWithNoBookmarksCanProveItsHistory(t *testing.T) {
	r, g := newRig(t), NewWithT(t)
	reasons := framework.NewView(func(e *corev1.Event) string { return e.Reason }, "reason")
	watcher := observe(r.env, reasons, framework.Query{Namespace: r.namespace})
	r.must(watcher.start(r.ctx))
	r.create("moves-the-version-on", "")
	g.Expect(watcher.proveHistory(r.ctx)).To(Succeed())
}

func TestProofsOfOneStreamDoNotStarveEachOther(t *testing.T) {
	r := newRig(t)
	reasons := framework.NewView(func(e *corev1.Event) string { return e.Reason }, "reason")
	watcher := observe(r.env, reasons, framework.Query{Namespace: r.namespace})
	r.must(watcher.start(r.ctx))
	var later sync.WaitGroup
	defer later.Wait()
	ctx, stop := context.WithCancel(r.ctx)
	defer stop()
	later.Go(func() {
		for times.Sleep(ctx, time.Second) {
			later.Go(func() { _ = watcher.proveHistory(ctx) })
		}
	})
	r.create("moves-the-version-on", "")
	NewWithT(t).Expect(watcher.proveHistory(r.ctx)).To(Succeed())
}

func TestOwnWriteIsOwedEvenWhenTheObjectIsGone(t *testing.T) {
	r, g := newRig(t), NewWithT(t)
	watcher := r.watch()
	r.proxy.DelayWatches(time.Second)
	created := r.create("brief", "1")
	r.env.Wrote(framework.Write{
		APIVersion: "v1", Kind: "ConfigMap", Namespace: r.namespace, Name: "brief",
		ResourceVersion: created.ResourceVersion, Labels: created.Labels,
	})
	r.remove("brief")
	r.must(watcher.catchUp(r.ctx))
	g.Expect(watcher.changes()).To(Equal([]string{"+brief=1", "-brief"}))
	g.Expect(r.env.Trust().WatchLagSeconds).To(BeNumerically(">", 0))
}

func TestAWaitIsNotFooledByADelayedWatch(t *testing.T) {
	r, g := newRig(t), NewWithT(t)
	r.create("a", "done")
	watcher := r.watch()
	r.proxy.DelayWatches(time.Second)
	r.update("a", "undone")
	var found string
	r.must(watcher.wait(r.ctx, fold.Wait{
		Timeout: time.Millisecond,
		Done:    func() bool { return watcher.state["a"] == "done" },
		Write:   func(*fold.Sheet) { found = watcher.state["a"] },
	}))
	g.Expect(found).To(Equal("undone"))
}

func TestCatchUpFailsWhileWatchesAreSilent(t *testing.T) {
	r, g := newRig(t), NewWithT(t)
	watcher := r.watch()
	r.proxy.StallAllWatches()
	r.create("a", "1")
	ctx, cancel := context.WithTimeout(r.ctx, 2*time.Second)
	defer cancel()
	g.Expect(watcher.catchUp(ctx)).To(MatchError(ContainSubstring("catching up with ConfigMap")))
}

func TestPassingRefusalsAreRiddenOutAndCounted(t *testing.T) {
	for _, code := range []int{http.StatusUnauthorized, http.StatusTooManyRequests, http.StatusInternalServerError} {
		t.Run(fmt.Sprint(code), func(t *testing.T) {
			r, g := newRig(t), NewWithT(t)
			r.create("a", "1")
			r.proxy.Refuse(code, 3)
			watcher := r.watch()
			watcher.peek(func() {
				g.Expect(watcher.state).To(HaveLen(1))
				g.Expect(slices.DeleteFunc(watcher.requests, func(c framework.WatchRequest) bool { return c.Code != code })).To(HaveLen(3))
			})
		})
	}
}

func TestForbiddenListIsAnErrorAndNotAnEmptySelection(t *testing.T) {
	r, g := newRig(t), NewWithT(t)
	r.direct.Impersonate.UserName = "nobody"
	watcher := observe(r.newEnv(r.direct), values, r.query())
	g.Expect(watcher.start(r.ctx)).To(MatchError(And(ContainSubstring("403"), ContainSubstring("nobody"))))
	g.Expect(watcher.catchUp(r.ctx)).To(MatchError(fold.ErrNotStarted))
}

func TestBadQueriesAndViewsAreErrors(t *testing.T) {
	r, g := newRig(t), NewWithT(t)
	misspelt := framework.NewView(func(*corev1.Pod) string { return "" }, "spec.nodName")
	g.Expect(observe(r.env, misspelt, r.query()).start(r.ctx)).To(MatchError(ContainSubstring(`has no "nodName"`)))
	g.Expect(observe(r.env, values, framework.Query{LabelSelector: "a in"}).start(r.ctx)).To(MatchError(ContainSubstring("label selector")))
	g.Expect(observe(r.env, values, framework.Query{FieldSelector: "no.such=field"}).start(r.ctx)).To(MatchError(ContainSubstring("400")))
}

func TestKindIsWatchedFromWhenItIsServedUntilItIsGone(t *testing.T) {
	r, g := newRig(t), NewWithT(t)
	group := r.namespace + ".plimsoll.test"
	kinds := framework.NewView(func(u *unstructured.Unstructured) string { return u.GetKind() })
	watcher := observe(r.env, kinds, framework.Query{APIVersion: group + "/v1", Kind: "Mouse", Namespace: r.namespace})
	r.must(watcher.start(r.ctx))
	r.must(watcher.proveHistory(r.ctx))
	g.Expect(watcher.health()).To(And(HaveField("Synced", true), HaveField("Served", false)))

	client := dynamic.NewForConfigOrDie(r.direct)
	create := func(resource dynamic.ResourceInterface, manifest string) error {
		object := &unstructured.Unstructured{}
		r.must(yaml.Unmarshal([]byte(manifest), object))
		_, err := resource.Create(r.ctx, object, metav1.CreateOptions{})
		return err
	}
	definitions := client.Resource(schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"})
	r.must(create(definitions, fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: mice.%[1]s},
 spec: {group: %[1]s, scope: Namespaced, names: {kind: Mouse, plural: mice},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`, group)))
	mice := client.Resource(schema.GroupVersionResource{Group: group, Version: "v1", Resource: "mice"}).Namespace(r.namespace)
	g.Eventually(func() error {
		return create(mice, fmt.Sprintf("{apiVersion: %s/v1, kind: Mouse, metadata: {name: jerry}}", group))
	}).WithContext(r.ctx).Should(Succeed())

	r.must(watcher.await(r.ctx, func() bool { return len(watcher.state) == 1 }))
	r.must(watcher.catchUp(r.ctx))
	g.Expect(watcher.changes()).To(Equal([]string{"+jerry=Mouse"}), "it was made after the start, so it is not initial")

	r.must(definitions.Delete(r.ctx, "mice."+group, metav1.DeleteOptions{}))
	r.must(watcher.await(r.ctx, func() bool { return len(watcher.state) == 0 && !watcher.source.Served() }))
}

func TestLookOutForAKindGoesBlindWhenRefusalsLast(t *testing.T) {
	r, g := newRig(t), NewWithT(t)
	kinds := framework.NewView(func(u *unstructured.Unstructured) string { return u.GetKind() })
	watcher := observe(r.env, kinds, framework.Query{APIVersion: "absent.plimsoll.test/v1", Kind: "Mouse"})
	r.must(watcher.start(r.ctx))
	r.proxy.Refuse(http.StatusTooManyRequests, math.MaxInt)
	g.Eventually(watcher.health).WithContext(r.ctx).Should(HaveField("Behind", true))
}

func TestCloseLeavesNoGoroutine(t *testing.T) {
	g := NewWithT(t)
	config := testcluster.Shared(t).Config()
	before := goleak.IgnoreCurrent()
	env, err := framework.NewEnv(config, framework.EnvOptions{})
	g.Expect(err).NotTo(HaveOccurred())
	watcher := observe(env, values, framework.Query{})
	g.Expect(watcher.start(t.Context())).To(Succeed())
	g.Expect(watcher.catchUp(t.Context())).To(Succeed())
	g.Expect(fold.New("Timers", []time.Duration{time.Hour}, &timers{}).Start(t.Context(), env)).To(Succeed())
	env.Go(func(ctx context.Context) { <-ctx.Done() })
	env.Close()
	goleak.VerifyNone(t, before)
	g.Expect(watcher.catchUp(t.Context())).To(MatchError(ContainSubstring("closed")))
}
