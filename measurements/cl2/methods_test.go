package cl2

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll/plimsoll/framework/frameworktest"
	"github.com/plimsoll/plimsoll/measurements/internal/resulttest"
	"github.com/plimsoll/plimsoll/reports"
)

func TestTheDocsListEveryMethodWithItsStatus(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/clusterloader2.md")
	check(t, err)
	status := map[string]string{}
	for line := range strings.Lines(string(page)) {
		if cells := strings.Split(line, " | "); len(cells) > 2 {
			for name := range strings.SplitSeq(strings.TrimPrefix(cells[0], "| "), ", ") {
				status[name] = cells[1]
			}
		}
	}
	measured := map[string]bool{"PodStartupLatency": true, "SchedulingThroughput": true, "SchedulingMetrics": true}
	for _, method := range Methods() {
		measured[method.Name] = method.Skip == ""
	}
	for name, is := range measured {
		if got := status["`"+name+"`"]; is && got != "same" && got != "different" || !is && got != "skipped" {
			t.Errorf("%s is listed as %q", name, got)
		}
	}
}

func TestBadParamsAreRefused(t *testing.T) {
	t.Parallel()
	for _, test := range [][3]string{
		{nodesName, "minDesiredNodeCount: 1", "maxDesiredNodeCount is required"},
		{nodesName, "minDesiredNodeCount: 2, maxDesiredNodeCount: 1", "is above"},
		{claimsName, "desiredPVCCount: -1", "negative"},
		{volumesName, "desiredPVCount: 1", "provisioner is required"},
		{genericObjectsName, "objectVersion: v1, objectResource: pods, minDesiredObjectCount: 1, failedConditions: [Ready]", "Type=Status"},
		{finishedJobsName, "labelSelector: a in", "labelSelector"},
		{nodeHealthName, "labelSelector: a in", "labelSelector"},
		{sleepName, "", "duration is required"},
		{execName, "command: []", "command is required"},
		{availabilityName, "threshold: 99", "pollFrequency"},
		{systemPodsName, `restartCountThresholdOverrides: "default: many"`, "restartCountThresholdOverrides:1"},
		{responsivenessName, `customThresholds: "- {verb: GET}"`, "threshold 1 needs"},
		{prometheusName, "metricName: a, metricVersion: v1, queries: [{name: a}]", "query 1 needs"},
	} {
		if _, err := methodNamed(test[0]).Bind(fromYAML(test[1])); err == nil || !strings.Contains(err.Error(), test[2]) {
			t.Errorf("%q: got %v", test, err)
		}
	}
}

func nodeThatIs(name string, ready corev1.ConditionStatus, taints ...corev1.Taint) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: named("", name), Spec: corev1.NodeSpec{Taints: taints},
		Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}}},
	}
}

func TestWaitForNodesCountsUsableOnes(t *testing.T) {
	t.Parallel()
	c, cordoned := frameworktest.New(t), nodeThatIs("cordoned", "True")
	cordoned.Spec.Unschedulable = true
	c.Apply(nodeThatIs("a", "True"), nodeThatIs("down", "Unknown"), cordoned,
		nodeThatIs("full", "True", corev1.Taint{Key: corev1.TaintNodeDiskPressure, Effect: corev1.TaintEffectNoSchedule}), nodeThatIs("master", "True", corev1.Taint{Key: "node-role.kubernetes.io/control-plane"}))
	beginOn(t, c, nodesName, "minDesiredNodeCount: 2, maxDesiredNodeCount: 2").gives(reports.Pass, "", values{"ready": 2, "unready": 3})
	beginOn(t, c, nodesName, "minDesiredNodeCount: 0, maxDesiredNodeCount: 1").gives(reports.Fail, "found 2 of 5 after 30m", nil)
	beginOn(t, c, nodesName, "minDesiredNodeCount: 3, maxDesiredNodeCount: 9").gives(reports.Fail, "down (not ready)", nil)
	stalled := beginOn(t, c, nodesName, "minDesiredNodeCount: 2, maxDesiredNodeCount: 2")
	c.Stall()
	stalled.gives(reports.Inconclusive, "", nil)
}

func TestAReadyNodeCanBeUnusable(t *testing.T) {
	t.Parallel()
	c, offline := frameworktest.New(t), nodeThatIs("offline", "True")
	offline.Status.Conditions = append(offline.Status.Conditions, corev1.NodeCondition{Type: corev1.NodeNetworkUnavailable, Status: "True"})
	c.Apply(offline, nodeThatIs("discouraged", "True", corev1.Taint{Key: corev1.TaintNodeMemoryPressure, Effect: corev1.TaintEffectPreferNoSchedule}))
	for i, key := range []string{corev1.TaintNodeOutOfService, "node.cloudprovider.kubernetes.io/uninitialized", "node.cloudprovider.kubernetes.io/shutdown"} {
		c.Apply(nodeThatIs(fmt.Sprint(i), "True", corev1.Taint{Key: key, Effect: corev1.TaintEffectNoExecute}))
	}
	beginOn(t, c, nodesName, "minDesiredNodeCount: 2, maxDesiredNodeCount: 9").gives(reports.Fail, "found 1 of 5", nil)
}

func TestNodeHealthTrackerJudgesTheSelectedNodes(t *testing.T) {
	t.Parallel()
	c, down := frameworktest.New(t), nodeThatIs("down", "False")
	down.Labels = map[string]string{"pool": "small"}
	c.Apply(down, nodeThatIs("a", "True"), nodeThatIs("b", "True"))
	const half = "threshold: 0, ratio: 0.5"
	beginOn(t, c, nodeHealthName, half).gives(reports.Pass, "", nil)
	beginOn(t, c, nodeHealthName, half+", labelSelector: pool=small").gives(reports.Fail, "1 of 1", nil)
}

func TestNodeHealthTrackerRemembersTheWorst(t *testing.T) {
	t.Parallel()
	c := frameworktest.New(t)
	for i := range 10 {
		c.Apply(nodeThatIs(fmt.Sprint(i), "True"))
	}
	c.Apply(nodeThatIs("0", "False"))
	none, one, fifth := beginOn(t, c, nodeHealthName, "threshold: 0"), beginOn(t, c, nodeHealthName, "threshold: 1"), beginOn(t, c, nodeHealthName, "threshold: 0, ratio: 0.2")
	none.gives(reports.Fail, "1 of 10", nil)
	one.gives(reports.Pass, "", nil)
	c.Apply(nodeThatIs("1", "Unknown"), nodeThatIs("1", "True"))
	one.gives(reports.Fail, "2 of 10", values{"unhealthy.max": 2})
	fifth.gives(reports.Pass, "", nil)
	c.Disconnect()
	c.Advance(time.Minute)
	c.Relist()
	fifth.gives(reports.Inconclusive, "unseen", nil)
	c.Disconnect()
	c.Apply(nodeThatIs("1", "False"), nodeThatIs("2", "False"))
	c.Relist()
	fifth.gives(reports.Fail, "3 of 10", nil)
}

func TestWaitsForStorage(t *testing.T) {
	t.Parallel()
	c := frameworktest.New(t)
	claim := func(name string, phase corev1.PersistentVolumeClaimPhase) *corev1.PersistentVolumeClaim {
		return &corev1.PersistentVolumeClaim{ObjectMeta: named("n", name), Status: corev1.PersistentVolumeClaimStatus{Phase: phase}}
	}
	c.Apply(claim("a", corev1.ClaimBound), claim("b", corev1.ClaimPending))
	beginOn(t, c, claimsName, "desiredPVCCount: 1").gives(reports.Pass, "", nil)
	beginOn(t, c, claimsName, "desiredPVCCount: 0").gives(reports.Fail, "found 1", nil)
	beginOn(t, c, claimsName, "desiredPVCCount: 0, namespace: other").gives(reports.Pass, "", nil)
	c.Apply(claim("b", corev1.ClaimLost))
	beginOn(t, c, claimsName, "desiredPVCCount: 1").gives(reports.Fail, "n/b (Lost)", nil)

	for i, phase := range []corev1.PersistentVolumePhase{corev1.VolumeAvailable, corev1.VolumeBound, corev1.VolumeFailed} {
		v := &corev1.PersistentVolume{ObjectMeta: named("", fmt.Sprint(i)), Status: corev1.PersistentVolumeStatus{Phase: phase}}
		v.Annotations = map[string]string{"pv.kubernetes.io/provisioned-by": []string{"good", "good", "bad"}[i]}
		c.Apply(v)
	}
	beginOn(t, c, volumesName, "desiredPVCount: 2, provisioner: good").gives(reports.Pass, "", nil)
	beginOn(t, c, volumesName, "desiredPVCount: 0, provisioner: bad").gives(reports.Fail, "2 (Failed)", nil)
	beginOn(t, c, volumesName, `desiredPVCount: 0, provisioner: ""`).gives(reports.Fail, "found 2 of 3", nil)
}

func jobThatIs(name string, started bool, conditions ...batchv1.JobConditionType) *batchv1.Job {
	j := &batchv1.Job{ObjectMeta: named("n", name)}
	if started {
		j.Status.StartTime = &metav1.Time{Time: time.Unix(1, 0)}
	}
	for _, condition := range conditions {
		j.Status.Conditions = append(j.Status.Conditions, batchv1.JobCondition{Type: condition, Status: corev1.ConditionTrue})
	}
	return j
}

func TestJobThatIsDeletedEarlyInTheWait(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		c := frameworktest.New(t)
		wait := beginOn(t, c, finishedJobsName, "")
		c.Apply(jobThatIs("done", true, batchv1.JobComplete), jobThatIs("lost", true))
		var result reports.Result
		var err error
		var gather sync.WaitGroup
		gather.Go(func() { result, err = wait.measurement.Gather(t.Context()) })
		synctest.Wait() // the gather has caught up, and waits for the Job
		c.Advance(time.Millisecond)
		c.Delete(jobThatIs("lost", true))
		gather.Wait()
		check(t, err)
		resulttest.Check(t, result, reports.Inconclusive)
		resulttest.Says(t, result, "n/lost was deleted unfinished during the wait")
		wait.gives(reports.Pass, "", values{"abandoned": 1})
	})
}

func TestJobs(t *testing.T) {
	t.Parallel()
	c := frameworktest.New(t)
	wait := beginOn(t, c, finishedJobsName, "")
	wait.gives(reports.Inconclusive, "no Job", nil)
	c.Apply(jobThatIs("old", true))
	latency := beginOn(t, c, jobLatencyName, "timeout: 1m")
	c.Apply(jobThatIs("old", true, batchv1.JobFailed))
	latency.gives(reports.Inconclusive, "no Job", nil)

	c.Apply(jobThatIs("a", false))
	c.Advance(time.Second)
	c.Apply(jobThatIs("a", true))
	c.Advance(3 * time.Second)
	c.Apply(jobThatIs("a", true, batchv1.JobComplete))
	c.Delete(jobThatIs("a", true))
	began := c.Now()
	wait.gives(reports.Pass, "", values{"complete": 1, "failed": 1, "abandoned": 0})
	latency.gives(reports.Pass, "", values{"create_to_start.max": 1, "start_to_complete.max": 3})
	if !c.Now().Equal(began) {
		t.Error("waited for a Job that had finished and was deleted")
	}

	c.Apply(jobThatIs("stuck", true, batchv1.JobSuccessCriteriaMet))
	if slowest, _ := latency.gives(reports.Pass, "", values{"unfinished": 1}).Metric("start_to_complete.max"); slowest.Text() != "60s or more" {
		t.Errorf("got %s", slowest.Text())
	}
	wait.gives(reports.Fail, "n/stuck", nil)
	c.Delete(jobThatIs("stuck", true))
	wait.gives(reports.Pass, "", values{"abandoned": 1})
}

func TestServiceCreationLatency(t *testing.T) {
	t.Parallel()
	c := frameworktest.New(t)
	m := beginOn(t, c, serviceLatencyName, "")
	slice := func(service string, ready bool) *discoveryv1.EndpointSlice {
		s := &discoveryv1.EndpointSlice{ObjectMeta: named("n", service), Endpoints: []discoveryv1.Endpoint{{Conditions: discoveryv1.EndpointConditions{Ready: &ready}}}}
		s.Labels = map[string]string{discoveryv1.LabelServiceName: service}
		return s
	}
	c.Apply(&corev1.Service{ObjectMeta: named("n", "a")}, slice("a", false))
	c.Advance(2 * time.Second)
	m.gives(reports.Inconclusive, "ready endpoint", values{"unfinished": 1})
	c.Apply(slice("a", true), slice("b", true), &corev1.Service{ObjectMeta: named("n", "b"), Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeNodePort}})
	check(t, m.act("waitForReady", ""))
	m.gives(reports.Pass, "", values{"create_to_available.max{type=clusterip}": 2, "create_to_available.max{type=nodeport}": 0})
}

func TestTimerAndSleep(t *testing.T) {
	t.Parallel()
	c := frameworktest.New(t)
	m := beginOn(t, c, timerName, "")
	m.gives(reports.Inconclusive, "nothing", nil)
	check(t, m.act("start", "label: all"))
	beginOn(t, c, sleepName, "duration: 5s").gives(reports.Pass, "", nil)
	check(t, m.act("start", "label: part"))
	c.Advance(2 * time.Second)
	check(t, m.act("stop", "label: all"))
	check(t, m.act("stop", "label: part"))
	if m.act("stop", "label: other") == nil || m.act("start", "") == nil {
		t.Error("a stop with no start, or no label, was taken")
	}
	m.gives(reports.Pass, "", values{"elapsed{label=all}": 7, "elapsed{label=part}": 2})
}

func TestSystemPodRestarts(t *testing.T) {
	t.Parallel()
	const on = "systemPodMetricsEnabled: true, enableRestartCountCheck: true"
	c := frameworktest.New(t)
	beginOn(t, c, systemPodsName, "").gives(reports.Skipped, "not set", nil)
	beginOn(t, c, systemPodsName, on).gives(reports.Skipped, "no containers", nil)
	pod := func(restarts int32) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: named("kube-system", "dns-1"), Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{Name: "dns", RestartCount: restarts}}}}
	}
	c.Apply(pod(5))
	strict := beginOn(t, c, systemPodsName, on+`, restartCountThresholdOverrides: "{default: 9, dns: 1}"`)
	lenient, unchecked := beginOn(t, c, systemPodsName, on+`, restartCountThresholdOverrides: "default: 2"`), beginOn(t, c, systemPodsName, "systemPodMetricsEnabled: true")
	c.Apply(pod(6), pod(7))
	c.Delete(pod(7))
	strict.gives(reports.Fail, "dns-1/dns restarted 2 times with 1 allowed", values{"container_restarts{container=dns}": 2})
	lenient.gives(reports.Pass, "", nil)
	unchecked.gives(reports.Pass, "", nil)
	check(t, strict.act("unpause", ""))
	strict.gives(reports.Pass, "", values{"container_restarts{container=dns}": 0})
}

func oomEvent(namespace, name, process string, count int32) *corev1.Event {
	return &corev1.Event{
		ObjectMeta: named(namespace, name), Reason: "OOMKilling", Count: count, InvolvedObject: corev1.ObjectReference{Kind: "Node", Name: "node-0"},
		Message: "Killed process 77 (" + process + ") total-vm:100kB",
	}
}

func TestOOMs(t *testing.T) {
	t.Parallel()
	const on = "clusterOOMsTrackerEnabled: true, clusterOOMsIgnoredProcesses: 'a,memhog'"
	c := frameworktest.New(t)
	beginOn(t, c, oomsName, "").gives(reports.Skipped, "not set", nil)
	beginOn(t, c, oomsName, on).gives(reports.Skipped, "node-problem-detector", nil)
	c.Apply(&corev1.Node{ObjectMeta: named("", "a"), Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: "KernelDeadlock"}}}})
	beginOn(t, c, oomsName, on).gives(reports.Pass, "", values{"ooms": 0})

	c.Apply(oomEvent("default", "old", "etcd", 1))
	m, lenient := beginOn(t, c, oomsName, on), beginOn(t, c, oomsName, on+", clusterOOMsFailureEnabled: false")
	c.Apply(oomEvent("default", "hog", "memhog", 1))
	m.gives(reports.Pass, "", values{"ooms": 0, "ooms_ignored": 1, "ooms_past": 1})
	c.Apply(oomEvent("default", "old", "etcd", 2))
	m.gives(reports.Fail, "etcd was killed on node-0", values{"ooms": 1})
	lenient.gives(reports.Pass, "", values{"ooms": 1})
}
