package cl2

import (
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/plimsoll/plimsoll/framework/frameworktest"
	"github.com/plimsoll/plimsoll/reports"
)

func reads(t *testing.T, r reports.Result, want map[string]string) {
	t.Helper()
	for id, text := range want {
		if m, ok := r.Metric(id); !ok || m.Text() != text {
			t.Errorf("%s: %s is %q (present: %t), want %q", r.Method, id, m.Text(), ok, text)
		}
	}
}

func systemPod(name string, restarts int32) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: named("kube-system", name), Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{Name: "dns", RestartCount: restarts}}}}
}

func TestCountsAreNotExactAcrossARelist(t *testing.T) {
	t.Parallel()
	c := frameworktest.New(t)
	c.Apply(systemPod("stays", 0))
	jobs, services := beginOn(t, c, jobLatencyName, ""), beginOn(t, c, serviceLatencyName, "")
	restarts := beginOn(t, c, systemPodsName, "systemPodMetricsEnabled: true, enableRestartCountCheck: true")
	c.Apply(jobThatIs("a", false), jobThatIs("a", true, batchv1.JobComplete))
	c.Disconnect()
	unseen := []frameworktest.Object{jobThatIs("b", true, batchv1.JobFailed), &corev1.Service{ObjectMeta: named("n", "b")}, systemPod("goes", 3)}
	c.Apply(unseen...)
	c.Delete(unseen...)
	c.Relist()
	reads(t, jobs.gives(reports.Pass, "", nil), map[string]string{"failed": "0 or more", "complete": "1 or more", "unfinished": "0"})
	reads(t, services.gives(reports.Inconclusive, "", nil), map[string]string{"abandoned": "0 or more"})
	reads(t, restarts.gives(reports.Inconclusive, "unseen", nil), map[string]string{"container_restarts{container=dns}": "0 or more"})

	check(t, restarts.act("unpause", ""))
	restarts.gives(reports.Pass, "", nil)
}

func TestAJobThatFailsOrIsDeletedStillCounts(t *testing.T) {
	t.Parallel()
	c := frameworktest.New(t)
	m := beginOn(t, c, jobLatencyName, "")
	c.Apply(jobThatIs("quick", false), jobThatIs("quick", true, batchv1.JobComplete), jobThatIs("doomed", true), jobThatIs("slow", true), jobThatIs("queued", false))
	c.Advance(5 * time.Second)
	c.Apply(jobThatIs("doomed", true, batchv1.JobFailureTarget), jobThatIs("slow", true, batchv1.JobFailureTarget))
	c.Advance(2 * time.Second)
	c.Apply(jobThatIs("slow", true, batchv1.JobFailureTarget, batchv1.JobFailed))
	c.Delete(jobThatIs("doomed", true), jobThatIs("slow", true), jobThatIs("queued", false))
	r := m.gives(reports.Pass, "", values{"complete": 1, "failed": 2, "abandoned": 1, "unfinished": 0, "start_to_complete.max": 5, "create_to_start.max": 7})
	if !slices.ContainsFunc(r.Notes, func(note string) bool { return strings.HasPrefix(note, "not sampled: 3 of 4 Jobs") }) {
		t.Errorf("notes: %q", r.Notes)
	}
}

func TestAServiceThatIsDeletedUnreadyStillCounts(t *testing.T) {
	t.Parallel()
	c := frameworktest.New(t)
	m := beginOn(t, c, serviceLatencyName, "")
	balancer := func(name string, addresses int) *corev1.Service {
		s := &corev1.Service{ObjectMeta: named("n", name), Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer}}
		s.Status.LoadBalancer.Ingress = make([]corev1.LoadBalancerIngress, addresses)
		return s
	}
	slice := &discoveryv1.EndpointSlice{ObjectMeta: named("n", "quick"), Endpoints: make([]discoveryv1.Endpoint, 1)}
	slice.Labels = map[string]string{discoveryv1.LabelServiceName: "quick"}
	c.Apply(balancer("stuck", 0), balancer("quick", 0), balancer("quick", 1), slice)
	c.Advance(6 * time.Second)
	c.Delete(balancer("stuck", 0))
	m.gives(reports.Pass, "", values{"abandoned": 1, "create_to_available.max{type=loadbalancer}": 6, "create_to_assigned.max": 6})
}
