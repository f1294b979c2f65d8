package resilience

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/engine"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/hack/testobjects"
	"github.com/plimsoll/plimsoll/internal/testing/faultproxy"
	"github.com/plimsoll/plimsoll/measurements/endpoints"
	"github.com/plimsoll/plimsoll/measurements/leases"
	"github.com/plimsoll/plimsoll/measurements/pods"
	"github.com/plimsoll/plimsoll/measurements/replicas"
	"github.com/plimsoll/plimsoll/reports"
)

const usual, floor, ceiling = 4, 3, 5

// count is a number that the test steers, with its true extremes.
type count struct{ now, least, most, additions int }

func (c *count) move(to int) {
	c.additions += max(to-c.now, 0)
	c.now, c.least, c.most = to, min(c.least, to), max(c.most, to)
}

// world changes the cluster directly, and sees each change through before the next, so that it knows the true history.
type world struct {
	t            *testing.T
	client       *testobjects.Client
	web          *appsv1.ReplicaSet
	pods, leases count
}

func (w *world) scale(to int) {
	w.client.Patch(w.web, fmt.Sprintf("spec: {replicas: %d}", to))
	testcluster.Eventually(w.t, func() error {
		all := w.client.List(testobjects.Pod(w.web.Namespace, ""), "app=web")
		if len(all) != to || slices.ContainsFunc(all, notReady) {
			return fmt.Errorf("%d pods, not %d ready ones", len(all), to)
		}
		return nil
	})
	w.pods.move(to)
}

func notReady(pod unstructured.Unstructured) bool {
	conditions, _, _ := unstructured.NestedSlice(pod.Object, "status", "conditions")
	return pod.GetDeletionTimestamp() != nil || !slices.ContainsFunc(conditions, func(c any) bool {
		condition := c.(map[string]any)
		return condition["type"] == "Ready" && condition["status"] == "True"
	})
}

func (w *world) hold(to int) {
	lease := func(i int) *coordinationv1.Lease {
		return &coordinationv1.Lease{
			ObjectMeta: testobjects.Meta(w.web.Namespace, fmt.Sprint("lease-", i)),
			Spec:       coordinationv1.LeaseSpec{HolderIdentity: ptr.To("test"), LeaseDurationSeconds: ptr.To(int32(3600)), RenewTime: ptr.To(metav1.NowMicro())},
		}
	}
	for i := w.leases.now; i < to; i++ {
		w.client.Create(lease(i))
	}
	for i := to; i < w.leases.now; i++ {
		w.client.Delete(lease(i))
	}
	w.leases.move(to)
}

func watchThroughFaults(t *testing.T, random *rand.Rand) {
	g := NewWithT(t)
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	cluster := testcluster.Shared(t)
	namespace := testcluster.Namespace(t, cluster)
	w := &world{t: t, client: testobjects.NewClient(t, cluster.Config()), web: testobjects.ReplicaSet(namespace, "web", 0)}
	w.client.Create(w.web, &corev1.Service{
		ObjectMeta: testobjects.Meta(namespace, "web"),
		Spec:       corev1.ServiceSpec{Selector: map[string]string{"app": "web"}, Ports: []corev1.ServicePort{{Port: 80}}},
	})
	w.scale(usual)
	w.hold(usual)
	w.pods = count{now: usual, least: usual, most: usual}
	w.leases = w.pods

	proxy := faultproxy.New(t, cluster.Config())
	env, err := framework.NewEnv(proxy.Config(), framework.EnvOptions{})
	g.Expect(err).NotTo(HaveOccurred())
	defer env.Close()
	measurements := []framework.Measurement{
		replicas.New(replicas.Config{Kind: "ReplicaSet", Namespace: namespace, Name: "web", MinReady: floor, MaxPods: ceiling}),
		leases.New(leases.Config{Namespace: namespace}),
		pods.NewStartupLatency(pods.StartupConfig{Namespace: namespace, Threshold: 10 * time.Minute}),
		endpoints.New(endpoints.Config{Namespace: namespace, Grace: 10 * time.Minute}),
	}
	for _, m := range measurements {
		g.Expect(m.Start(ctx, env)).To(Succeed())
	}

	// Half of the schedules keep within the limits, so that passes are tested as well as failures.
	sizes := []int{floor, usual, ceiling}
	if random.IntN(2) == 0 {
		sizes = append(sizes, floor-1, ceiling+1)
	}
	for range 6 {
		t.Log(proxy.Plant(random))
		w.scale(sizes[random.IntN(len(sizes))])
		w.hold(sizes[random.IntN(len(sizes))])
	}
	proxy.Heal()

	results := make([]reports.Result, len(measurements))
	var gathers sync.WaitGroup
	for i, m := range measurements {
		gathers.Go(func() {
			var err error
			if results[i], err = engine.GatherProved(ctx, m); err != nil {
				t.Error(err)
			}
		})
	}
	gathers.Wait()
	g.Expect(ctx.Err()).NotTo(HaveOccurred(), "a gather hung")
	w.judge(g, env.Trust(), results[0], results[1], results[2], results[3])
}

func (w *world) judge(g *WithT, trust reports.Trust, workload, held, startup, consistency reports.Result) {
	lossy := slices.ContainsFunc(trust.BlindSpells, func(s reports.BlindSpell) bool { return s.Lossy })
	bounds := func(result reports.Result, name string) (low, high float64) {
		m, ok := result.Metric(name)
		g.Expect(ok).To(BeTrue(), "%s is absent: %s", name, result.Reason)
		return m.Bounds()
	}
	exactly := func(result reports.Result, name string, truth int) {
		low, high := bounds(result, name)
		g.Expect([]float64{low, high}).To(HaveEach(BeEquivalentTo(truth)), name)
	}
	covers := func(result reports.Result, name string, truth int) {
		if !lossy {
			exactly(result, name, truth)
		}
		low, high := bounds(result, name)
		g.Expect(truth).To(And(BeNumerically(">=", low), BeNumerically("<=", high)), name)
	}
	verdict := func(result reports.Result, holds bool) {
		allowed := []reports.Verdict{reports.Fail}
		if holds {
			allowed[0] = reports.Pass
		}
		if lossy {
			allowed = append(allowed, reports.Inconclusive)
		}
		g.Expect(result.Verdict).To(BeElementOf(allowed), "%s: %s", result.Method, result.Reason)
		w.t.Logf("outcome: %s holds=%t lossy=%t %s", result.Method, holds, lossy, result.Verdict)
	}

	exactly(workload, "ready", w.pods.now)
	covers(workload, "ready.min", w.pods.least)
	covers(workload, "pods.max", w.pods.most)
	verdict(workload, w.pods.least >= floor && w.pods.most <= ceiling)

	exactly(held, "valid", w.leases.now)
	covers(held, "valid.min", w.leases.least)
	covers(held, "valid.max", w.leases.most)
	rule, err := reports.ParseExpectation(fmt.Sprint("valid.min >= ", floor))
	g.Expect(err).NotTo(HaveOccurred())
	held.Expect(rule)
	verdict(held, w.leases.least >= floor)

	exactly(startup, "unfinished", 0)
	if w.pods.additions == 0 {
		g.Expect(startup.Verdict).To(Equal(reports.Inconclusive), "no pod started")
	} else {
		covers(startup, "started", w.pods.additions)
		verdict(startup, true)
	}

	// No spell here is as long as the grace, so none could hide a violation.
	g.Expect(consistency.Verdict).To(Equal(reports.Pass), consistency.Reason)
}
