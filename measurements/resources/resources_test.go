package resources_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/measurements/resources"
	"github.com/plimsoll/plimsoll/reports"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

// site is a namespace and a node on a real API server. The test plays that node's kubelet,
// and answers every request for a node's proxy before it leaves the process.
type site struct {
	t         *testing.T
	core      corev1client.CoreV1Interface
	env       *framework.Env
	namespace string

	mu      sync.Mutex
	usage   map[string][3]float64 // by pod: MiB, CPU seconds and start time
	stamp   int64
	frozen  bool
	status  int
	proxied int
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func newSite(t *testing.T) *site {
	t.Parallel()
	cluster := testcluster.Shared(t)
	s := &site{t: t, namespace: testcluster.Namespace(t, cluster), usage: map[string][3]float64{}, status: http.StatusOK, stamp: 1}
	config := cluster.Config()
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if strings.Contains(r.URL.Path, "/proxy") {
				return s.kubelet(), nil
			}
			return next.RoundTrip(r)
		})
	})
	var err error
	s.core, err = corev1client.NewForConfig(config)
	s.check(err)
	s.env, err = framework.NewEnv(config, framework.EnvOptions{})
	s.check(err)
	t.Cleanup(s.env.Close)
	_, err = s.core.Nodes().Create(t.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: s.namespace},
		Status: corev1.NodeStatus{
			NodeInfo:   corev1.NodeSystemInfo{ContainerRuntimeVersion: "containerd://2.0.0"},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}, metav1.CreateOptions{})
	s.check(err)
	return s
}

func (s *site) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) change(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func (s *site) kubelet() *http.Response {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.proxied++; !s.frozen {
		s.stamp++
	}
	var text strings.Builder
	for pod, usage := range s.usage {
		labels := fmt.Sprintf(`{container="main",namespace=%q,pod=%q}`, s.namespace, pod)
		fmt.Fprintf(&text, "container_memory_working_set_bytes%s %g %d\n", labels, usage[0]*(1<<20), s.stamp)
		fmt.Fprintf(&text, "container_cpu_usage_seconds_total%s %g %d\n", labels, usage[1], s.stamp)
		fmt.Fprintf(&text, "container_start_time_seconds%s %g\n", labels, usage[2])
	}
	return &http.Response{StatusCode: s.status, Body: io.NopCloser(strings.NewReader(text.String()))}
}

func (s *site) use(pod string, mebibytes, cpuSeconds, started float64) {
	s.change(func() { s.usage[pod] = [3]float64{mebibytes, cpuSeconds, started} })
}

func (s *site) create(name, node string) {
	s.t.Helper()
	_, err := s.core.Pods(s.namespace).Create(s.t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "main", Image: "pause"}}},
	}, metav1.CreateOptions{})
	s.check(err)
}

func (s *site) run(name string, restarts int) {
	s.t.Helper()
	s.create(name, s.namespace)
	s.setRestarts(name, restarts)
}

func (s *site) setRestarts(name string, restarts int) {
	s.t.Helper()
	patch := fmt.Appendf(nil, `{"status":{"phase":"Running","containerStatuses":[{"name":"main","restartCount":%d,"state":{"running":{}}}]}}`, restarts)
	_, err := s.core.Pods(s.namespace).Patch(s.t.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	s.check(err)
}

func (s *site) remove(name string) {
	s.t.Helper()
	s.check(s.core.Pods(s.namespace).Delete(s.t.Context(), name, *metav1.NewDeleteOptions(0)))
}

func (s *site) start(config resources.Config) framework.Measurement {
	s.t.Helper()
	config.Namespace, config.Period = s.namespace, 50*time.Millisecond
	m := resources.New(config)
	s.check(m.Start(s.t.Context(), s.env))
	return m
}

// gather checks the verdict, a part of the reason, and the metrics as they are shown.
func (s *site) gather(m framework.Measurement, verdict reports.Verdict, reason, metrics string) {
	s.t.Helper()
	result, err := m.Gather(s.t.Context())
	s.check(err)
	var shown []string
	for _, metric := range result.Metrics {
		shown = append(shown, metric.Name+"="+metric.Text())
	}
	if got := strings.Join(shown, ", "); result.Verdict != verdict || !strings.Contains(result.Reason, reason) || got != metrics {
		s.t.Fatalf("got %s (%s) with %s\nwant %s (%s) with %s", result.Verdict, result.Reason, got, verdict, reason, metrics)
	}
}

func TestCountsFromStart(t *testing.T) {
	s := newSite(t)
	s.run("old", 4)
	s.use("old", 10, 100, 1)
	s.use("unselected", 900, 900, 1)
	m := s.start(resources.Config{})
	s.run("new", 0)
	s.use("old", 50, 102, 1)
	s.use("new", 30, 3, 2)
	s.gather(m, reports.Pass, "", "memory.max=50MiB, cpu.seconds=5s, restarts=0")

	s.remove("old")
	s.use("new", 20, 4, 2)
	s.gather(m, reports.Pass, "", "memory.max=50MiB, cpu.seconds=6s, restarts=0")
}

func TestRestartFails(t *testing.T) {
	s := newSite(t)
	s.run("app", 0)
	s.use("app", 10, 7, 1)
	m := s.start(resources.Config{})
	s.use("app", 12, 9, 2)
	s.setRestarts("app", 1)
	s.gather(m, reports.Fail, "restarts", "memory.max=12MiB, cpu.seconds=9s, restarts=1")
}

func TestSimulatedNodeIsNeverAsked(t *testing.T) {
	s := newSite(t)
	m := s.start(resources.Config{})
	s.create("app", "node-0")
	testcluster.Eventually(t, func() error {
		pod, err := s.core.Pods(s.namespace).Get(t.Context(), "app", metav1.GetOptions{})
		if err == nil && pod.Status.Phase != corev1.PodRunning {
			err = fmt.Errorf("the pod is %s", pod.Status.Phase)
		}
		return err
	})
	s.gather(m, reports.Inconclusive, "simulated nodes, such as node-0", "")
	s.change(func() {
		if s.proxied > 0 {
			t.Errorf("%d requests went to a simulated node", s.proxied)
		}
	})
}

func TestNothingSelected(t *testing.T) {
	s := newSite(t)
	s.run("app", 0)
	s.use("app", 10, 1, 1)
	s.gather(s.start(resources.Config{Container: "sidecar"}), reports.Inconclusive, `no container "sidecar"`, "")
}

func TestOldReadingDoesNotPass(t *testing.T) {
	s := newSite(t)
	s.run("app", 0)
	s.use("app", 10, 1, 1)
	s.change(func() { s.frozen = true })
	m := s.start(resources.Config{Timeout: time.Second})
	s.gather(m, reports.Inconclusive, "app/main has no new reading", "memory.max=10MiB or more, cpu.seconds=0s or more, restarts=0")
}

func TestContainerThatWentUnread(t *testing.T) {
	s := newSite(t)
	s.run("app", 0)
	s.use("app", 10, 1, 1)
	m := s.start(resources.Config{})
	s.run("brief", 0)
	s.use("brief", 0, 0, 2)
	s.remove("brief")
	s.gather(m, reports.Inconclusive, "brief/main went unread", "memory.max=10MiB or more, cpu.seconds=0s or more, restarts=0")
}

func TestForbiddenEndsTheWait(t *testing.T) {
	s := newSite(t)
	s.run("app", 0)
	s.change(func() { s.status = http.StatusForbidden })
	s.gather(s.start(resources.Config{Timeout: time.Hour}), reports.Inconclusive, "went unread (node ", "restarts=0")
}
