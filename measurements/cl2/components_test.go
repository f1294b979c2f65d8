package cl2

import (
	"errors"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/frameworktest"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/reports"
)

func TestContainerRestartsByPod(t *testing.T) {
	t.Parallel()
	c := frameworktest.New(t)
	beginOn(t, c, "ContainerRestarts", "").gives(reports.Skipped, "no containers", nil)
	pod := func(restarts int32) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: named("kube-system", "dns-1"), Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{Name: "dns", RestartCount: restarts}}}}
	}
	c.Apply(pod(5))
	const on = "enableViolations: true, defaultAllowedRestarts: 1, "
	calls := map[*call]reports.Verdict{
		beginOn(t, c, "ContainerRestarts", on+`customAllowedRestarts: "[{pod: 'web-*', allowedRestarts: 9}]"`): reports.Fail,
		beginOn(t, c, "ContainerRestarts", on+`customAllowedRestarts: "[{pod: 'dns-*', allowedRestarts: 2}]"`): reports.Pass,
		beginOn(t, c, "ContainerRestarts", on+"failureEnabled: false"):                                         reports.Pass,
	}
	c.Apply(pod(7))
	for m, verdict := range calls {
		m.gives(verdict, "", values{"container_restarts{container=dns}": 2})
	}
}

func TestRealComponentMethods(t *testing.T) {
	env, core, ns := onShared(t)
	bare, err := framework.NewEnv(env.Config(), framework.EnvOptions{})
	check(t, err)
	t.Cleanup(bare.Close)
	etcd, latency := begin(t, env, "EtcdMetrics", ""), begin(t, env, "PrometheusSchedulingMetrics", "")
	slow := begin(t, env, "SchedulingThroughputPrometheus", "threshold: 1e9, enableViolations: true")
	cpu := begin(t, env, "CPUProfile", "componentName: etcd")
	for _, name := range []string{"a", "b"} {
		_, err = core.Pods(ns).Create(t.Context(), &corev1.Pod{ObjectMeta: named(ns, name), Spec: podOf("pause")}, metav1.CreateOptions{})
		check(t, err)
	}
	begin(t, env, "WaitForRunningPods", "desiredPodCount: 2, timeout: 2m, namespace: "+ns).gives(reports.Pass, "", nil)
	testcluster.Eventually(t, func() error {
		r, err := etcd.measurement.Gather(t.Context())
		if _, ok := r.Metric("etcd.commit.p99"); !ok {
			err = errors.Join(err, errors.New("nothing was committed"))
		}
		return err
	})
	if size, _ := etcd.gives(reports.Pass, "", nil).Metric("etcd.size.max"); size.Value < 1e4 {
		t.Errorf("got %+v", size)
	}
	latency.gives(reports.Pass, "", nil)
	if r, err := slow.measurement.Gather(t.Context()); err != nil || r.Verdict == reports.Pass || len(r.Metrics) == 0 {
		t.Errorf("got %+v, %v", r, err)
	}
	cpu.gives(reports.Pass, "", nil)
	begin(t, env, "MemoryProfile", "componentName: kube-scheduler").gives(reports.Pass, "", nil)
	begin(t, env, "BlockProfile", "componentName: kube-controller-manager").gives(reports.Pass, "", nil)
	if files, _ := filepath.Glob(filepath.Join(env.Options().OutputDir, "profiles-*", "*.pprof")); len(files) != 3 {
		t.Errorf("saved %q", files)
	}
	begin(t, env, "CPUProfile", "componentName: etcd-events").gives(reports.Skipped, "no component", nil)
	begin(t, bare, "MemoryProfile", "componentName: kube-scheduler").gives(reports.Skipped, "no profile", nil)
	begin(t, bare, "EtcdMetrics", "").gives(reports.Skipped, "no access", nil)

	begin(t, env, "ResourceUsageSummary", "constraints: {kube-scheduler: {memoryConstraint: 1e12, cpuConstraint: 999}}").gives(reports.Pass, "", nil)
	begin(t, env, "ResourceUsageSummary", "constraints: {kube-scheduler: {memoryConstraint: 1000}}").gives(reports.Fail, "memory.max{component=scheduler} <= 1000", nil)
	r := begin(t, bare, "ResourceUsageSummary", "constraints: {kube-scheduler: {memoryConstraint: 1000}}").gives(reports.Pass, "", nil)
	if last := r.Checks[len(r.Checks)-1]; last.Verdict != reports.Skipped || last.Metric == "" {
		t.Errorf("the constraint that could not be checked is %+v", last)
	}
}
