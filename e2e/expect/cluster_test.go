package expect_test

import (
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"go.uber.org/goleak"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/e2e/expect"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	objects "github.com/plimsoll/plimsoll/hack/testobjects"
	"github.com/plimsoll/plimsoll/internal/testing/faultproxy"
	"github.com/plimsoll/plimsoll/measurements/readiness"
	"github.com/plimsoll/plimsoll/measurements/replicas"
)

type fixture struct {
	*WithT
	config    *rest.Config
	client    *objects.Client
	namespace string
}

func onCluster(t *testing.T) fixture {
	cluster, g := testcluster.Shared(t), NewWithT(t)
	g.SetDefaultEventuallyTimeout(2 * time.Minute)
	return fixture{g, cluster.Config(), objects.NewClient(t, cluster.Config()), testcluster.Namespace(t, cluster)}
}

func TestEveryMatcherLeavesNoGoroutine(t *testing.T) {
	f := onCluster(t)
	f.client.Define("expect.example.com", "Cache")
	cache, servers := objects.Custom("expect.example.com", "Cache", f.namespace, "cache", 2), objects.StatefulSet(f.namespace, "cache", 2)
	f.client.Create(cache)
	objects.Own(cache, cache.GetAPIVersion(), cache.GetKind(), servers)
	f.client.Create(servers, objects.Deployment(f.namespace, "web", 3), objects.DaemonSet(f.namespace, "agent"), objects.Job(f.namespace, "import", 5, 2),
		service(f.namespace), lease(f.namespace, "a", time.Now()))

	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	t.Run("spec", func(t *testing.T) {
		g, k := NewWithT(t), expect.New(t, f.config)
		g.SetDefaultEventuallyTimeout(2 * time.Minute)
		g.Eventually(k).Should(expect.BeReady())
		g.Eventually(k.Deployment(f.namespace, "web")).Should(expect.HaveReadyReplicas(3))
		g.Eventually(k.DaemonSet(f.namespace, "agent")).Should(And(expect.MeetReplicaExpectations(), expect.HaveReadyReplicas(testcluster.SharedNodes)))
		g.Eventually(k.Job(f.namespace, "import")).Should(expect.HaveReadyReplicas(2))
		g.Eventually(k.StatefulSet(f.namespace, "cache")).Should(expect.HaveReadyReplicas(BeNumerically(">=", 1)))
		g.Eventually(k.Workload(cache.GetAPIVersion(), "Cache", f.namespace, "cache")).Should(expect.MeetReplicaExpectations())
		g.Eventually(k.Services(f.namespace, "")).Should(expect.HaveConsistentEndpoints())
		g.Eventually(k.Leases("kube-node-lease", "")).Should(expect.HaveValidLeases(testcluster.SharedNodes))
		g.Consistently(k.Lease(f.namespace, "leader")).Should(expect.HaveLeaderChanges(0))

		expect.New(t, f.config, expect.Beside(k, "edge"))
		both := k.Start(readiness.New(readiness.Config{Clusters: []string{"main", "edge"}}))
		g.Expect(both.Gather(t.Context())).To(expect.HaveMetric("transitions{cluster=edge} == 0"))
	})
}

// Each negative check here would pass on what the delayed watch still shows.
func TestNoMatcherSucceedsOnTheStateBeforeAWrite(t *testing.T) {
	t.Parallel()
	f := onCluster(t)
	proxy := faultproxy.New(t, f.config)
	k, d, leader := expect.New(t, proxy.Config()), objects.Deployment(f.namespace, "web", 2), lease(f.namespace, "a", time.Now())
	f.client.Create(d, leader, service(f.namespace))
	web, held, services := k.Deployment(f.namespace, "web"), k.Lease(f.namespace, "leader"), k.Services(f.namespace, "")
	// The matchers are used twice, so that nothing that they remember can stand in for a confirmation.
	complete, changed, consistent := expect.MeetReplicaExpectations(), expect.HaveLeaderChanges(1), expect.HaveConsistentEndpoints()
	f.Eventually(web).Should(complete)
	f.Eventually(held).ShouldNot(changed)
	f.Eventually(services).Should(consistent)
	proxy.DelayWatches(time.Second)
	fails := func(assert func(g Gomega)) { t.Helper(); f.Expect(failureOf(assert)).NotTo(BeEmpty()) }

	f.client.Patch(leader, "spec: {holderIdentity: b}")
	fails(func(g Gomega) { g.Eventually(held, time.Millisecond).ShouldNot(changed) })

	stray := &discoveryv1.EndpointSlice{ObjectMeta: objects.Meta(f.namespace, "stray"), AddressType: discoveryv1.AddressTypeIPv4, Endpoints: []discoveryv1.Endpoint{{Addresses: []string{"10.9.9.9"}}}}
	stray.Labels[discoveryv1.LabelServiceName] = "web"
	f.client.Create(stray)
	fails(func(g Gomega) { g.Eventually(services, time.Millisecond).Should(consistent) })

	f.client.Patch(d, "spec: {template: {spec: {nodeSelector: {disk: none}}}}")
	fails(func(g Gomega) { g.Eventually(web, time.Millisecond).Should(complete) })

	f.client.Delete(d)
	fails(func(g Gomega) { g.Expect(web).NotTo(complete) })
}

type roundTripper func(*http.Request) (*http.Response, error)

func (r roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return r(request) }

func TestPollingSendsNoRequests(t *testing.T) {
	t.Parallel()
	f := onCluster(t)
	var requests atomic.Int64
	f.config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			requests.Add(1)
			return next.RoundTrip(r)
		})
	})
	f.client.Create(objects.Deployment(f.namespace, "web", 1))
	web := expect.New(t, f.config).Deployment(f.namespace, "web")
	f.Eventually(web).Should(expect.MeetReplicaExpectations())

	const polls = 200
	requests.Store(0)
	looks := 0
	f.Eventually(web).WithPolling(time.Millisecond).Should(expect.HaveReadyReplicas(Satisfy(func(int) bool { looks++; return looks >= polls })))
	f.Expect(requests.Load()).To(And(BeNumerically(">", 0), BeNumerically("<", polls/4)))
}

func TestAStartedMeasurementCatchesABriefDip(t *testing.T) {
	t.Parallel()
	f := onCluster(t)
	k := expect.New(t, f.config)
	f.client.Create(objects.Deployment(f.namespace, "web", 2))
	web := k.Deployment(f.namespace, "web")
	f.Eventually(web).Should(expect.MeetReplicaExpectations())
	started := k.Start(replicas.New(replicas.Config{Kind: "Deployment", Namespace: f.namespace, Name: "web", MinReady: 2}))

	pod := &f.client.List(objects.Pod(f.namespace, ""), "")[0]
	f.client.Patch(pod, `status: {conditions: [{type: Ready, status: "False"}]}`, "status")
	f.client.Patch(pod, `status: {conditions: [{type: Ready, status: "True"}]}`, "status")
	f.Consistently(web).Should(expect.HaveReadyReplicas(2))
	f.Expect(started.Gather(t.Context())).To(And(Not(expect.Pass()), expect.HaveMetric("ready.min == 1")))
}

func TestForbiddenSatisfiesNothing(t *testing.T) {
	t.Parallel()
	f := onCluster(t)
	f.config.Impersonate.UserName = "nobody"
	k := expect.New(t, f.config)
	f.Expect(expect.HaveReadyReplicas(0).Match(k.Deployment(f.namespace, "web"))).Error().To(MatchError(ContainSubstring("403")))
	f.Expect(expect.HaveValidLeases(0).Match(k.Leases(f.namespace, ""))).Error().To(MatchError(ContainSubstring("403")))
	f.Expect(expect.HaveConsistentEndpoints().Match(k.Services(f.namespace, ""))).Error().To(MatchError(ContainSubstring("403")))
}
