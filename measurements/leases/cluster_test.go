package leases_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	appsclient "k8s.io/client-go/kubernetes/typed/apps/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/engine"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/hack/testobjects"
	"github.com/plimsoll/plimsoll/internal/testing/faultproxy"
	"github.com/plimsoll/plimsoll/measurements/leases"
	"github.com/plimsoll/plimsoll/reports"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

// site is a namespace of the shared control plane.
type site struct {
	*testing.T
	config    *rest.Config
	namespace string
	client    coordinationclient.LeaseInterface
}

func newSite(t *testing.T) site {
	t.Parallel()
	cluster := testcluster.Shared(t)
	s := site{T: t, config: cluster.Config(), namespace: testcluster.Namespace(t, cluster)}
	s.config.QPS = -1
	s.client = coordinationclient.NewForConfigOrDie(s.config).Leases(s.namespace)
	return s
}

func (s site) start(config *rest.Config, m framework.Measurement) error {
	env, err := framework.NewEnv(config, framework.EnvOptions{})
	must(s, err)
	s.Cleanup(env.Close)
	return m.Start(s.Context(), env)
}

func (s site) gather(m framework.Measurement) reports.Result {
	s.Helper()
	result, err := engine.GatherProved(s.Context(), m)
	must(s, err)
	return result
}

// create makes a lease that was renewed that long ago.
func (s site) create(name string, age time.Duration) {
	s.Helper()
	lease := held(name, name, time.Now().Add(-age))
	lease.Namespace = s.namespace
	_, err := s.client.Create(s.Context(), lease, metav1.CreateOptions{})
	must(s, err)
}

// hold keeps five leases of four seconds renewed.
func (s site) hold() *testobjects.HeldLeases {
	return testobjects.NewClient(s, s.config).HoldLeases(s.namespace, 5, 4*time.Second, 400*time.Millisecond)
}

func (s site) wantLeft(want string) {
	s.Helper()
	list, err := s.client.List(s.Context(), metav1.ListOptions{})
	must(s, err)
	var names []string
	for _, lease := range list.Items {
		names = append(names, lease.Name)
	}
	if got := strings.Join(names, " "); got != want {
		s.Errorf("the leases left are %q, want %q", got, want)
	}
}

func TestTwoOfFiveAbandoned(t *testing.T) {
	s := newSite(t)
	fleet := s.hold()
	var fellAt atomic.Pointer[time.Time]
	counter := leases.New(leases.Config{Namespace: s.namespace, Count: leases.Exactly(3), OnChange: func(c leases.Counts) {
		if c.Valid == 3 {
			fellAt.CompareAndSwap(nil, ptr.To(time.Now()))
		}
	}})
	collector := leases.NewCollector(leases.CollectorConfig{Namespace: s.namespace, LabelSelector: "app=server", Period: 500 * time.Millisecond})
	must(t, s.start(s.config, counter))
	must(t, s.start(s.config, collector))

	fleet.Abandon(2)
	var expiry time.Time
	for _, name := range []string{"server-3", "server-4"} {
		lease, err := s.client.Get(t.Context(), name, metav1.GetOptions{})
		must(t, err)
		if at := lease.Spec.RenewTime.Add(4 * time.Second); at.After(expiry) {
			expiry = at
		}
	}
	counted := s.gather(counter)
	wantVerdict(t, counted, reports.Pass, "")
	wantVerdict(t, expecting(t, counted, "valid.min >= 5"), reports.Fail, "found 3")
	wantExactly(t, counted, figures{"valid": 3, "valid.max": 5})
	late := fellAt.Load().Sub(expiry)
	t.Logf("valid fell to 3 %s after the expiry", late)
	if late < 0 {
		t.Error("that is before the lease ran out")
	}

	collected := s.gather(collector)
	wantVerdict(t, collected, reports.Pass, "")
	wantExactly(t, collected, figures{"culled": 2, "conflicts": 0, "deletes{code=200,reason=}": 2})
	s.wantLeft("server-0 server-1 server-2")
}

func TestNoneOfFiveAbandoned(t *testing.T) {
	s := newSite(t)
	s.hold()
	counter := leases.New(leases.Config{Namespace: s.namespace, Count: leases.Exactly(5)})
	collector := leases.NewCollector(leases.CollectorConfig{Namespace: s.namespace, LabelSelector: "app=server", Period: 500 * time.Millisecond})
	must(t, s.start(s.config, counter))
	must(t, s.start(s.config, collector))
	time.Sleep(4500 * time.Millisecond)

	counted := s.gather(counter)
	wantVerdict(t, expecting(t, counted, "valid.min >= 5"), reports.Pass, "")
	metric(t, counted, "watches{code=200,reason=}")
	metric(t, counted, "list_latency.p99{code=200}")
	wantExactly(t, s.gather(collector), figures{"culled": 0})
}

func TestInvariantAcrossAnOutage(t *testing.T) {
	for name, tc := range map[string]struct {
		abandon int
		lossy   bool
		verdict reports.Verdict
	}{
		"the resumed watch proves it":  {0, false, reports.Pass},
		"the resumed watch refutes it": {1, false, reports.Fail},
		"the watch cannot be resumed":  {0, true, reports.Inconclusive},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			fleet, proxy := s.hold(), faultproxy.New(t, s.config)
			counter := leases.New(leases.Config{Namespace: s.namespace})
			must(t, s.start(proxy.Config(), counter))
			proxy.Refuse(http.StatusServiceUnavailable, 1<<30)
			if tc.lossy {
				proxy.ExpireWatches()
			} else {
				proxy.CutWatches()
			}
			if tc.abandon > 0 {
				fleet.Abandon(tc.abandon)
			}
			time.Sleep(4500 * time.Millisecond) // longer than a lease lasts
			if got := counter.Counts(); !got.Stale || got.Effective != 5 {
				t.Errorf("during the outage the counts are %+v, want a stale 5", got)
			}
			proxy.Refuse(0, 0)

			result := s.gather(counter)
			wantVerdict(t, expecting(t, result, "valid.min >= 5"), tc.verdict, "")
			wantExactly(t, result, figures{"valid": float64(5 - tc.abandon)})
			metric(t, result, "lists{code=503,reason=ServiceUnavailable}")
		})
	}
}

func TestForbiddenIsAnErrorNotZero(t *testing.T) {
	s := newSite(t)
	config := rest.CopyConfig(s.config)
	config.Impersonate.UserName = "nobody"
	for _, m := range []framework.Measurement{leases.New(leases.Config{}), leases.NewCollector(leases.CollectorConfig{LabelSelector: "app"})} {
		if err := s.start(config, m); err == nil || !strings.Contains(err.Error(), "forbidden") {
			t.Errorf("%T started with %v", m, err)
		}
	}
}

func TestOneLeaseForEachReadyReplica(t *testing.T) {
	s := newSite(t)
	s.hold()
	for replicas, verdict := range map[int32]reports.Verdict{5: reports.Pass, 4: reports.Fail} {
		name := fmt.Sprint("web-", replicas)
		labels := map[string]string{"app": name}
		_, err := appsclient.NewForConfigOrDie(s.config).Deployments(s.namespace).Create(t.Context(), &appsv1.Deployment{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec: appsv1.DeploymentSpec{Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "pause", Image: "pause"}}},
			}},
		}, metav1.CreateOptions{})
		must(t, err)
		config := leases.Config{Namespace: s.namespace, Count: readyReplicasOf(t, "Deployment", name)}
		if verdict == reports.Fail {
			config.Timeout = time.Second
		}
		counter := leases.New(config)
		must(t, s.start(s.config, counter))
		result, err := counter.Gather(t.Context())
		must(t, err)
		wantVerdict(t, result, verdict, "")
	}
}
