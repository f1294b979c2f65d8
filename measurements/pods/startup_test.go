package pods_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll/plimsoll/framework/frameworktest"
	objects "github.com/plimsoll/plimsoll/hack/testobjects"
	"github.com/plimsoll/plimsoll/measurements/internal/resulttest"
	"github.com/plimsoll/plimsoll/measurements/pods"
	"github.com/plimsoll/plimsoll/reports"
)

func watchStartup(t *testing.T, config pods.StartupConfig) (*frameworktest.Cluster, *resulttest.Call) {
	c, m := frameworktest.New(t), resulttest.NewCall(t, pods.Methods()[0], config)
	c.Start(m)
	return c, m
}

func startIn(c *frameworktest.Cluster, pod *corev1.Pod, d time.Duration) {
	c.Apply(pod)
	c.Advance(d)
	c.Apply(objects.Ready(pod))
}

func TestStretchesOfAStart(t *testing.T) {
	c, m := watchStartup(t, pods.StartupConfig{Threshold: time.Minute})
	pod := objects.Pod("shop", "web")
	for _, step := range []func(){
		func() {},
		func() { c.Advance(time.Second); pod.Spec.NodeName = "a" },
		func() { c.Advance(2 * time.Second); pod.Status.Phase = corev1.PodRunning },
		func() { c.Advance(4 * time.Second); objects.Ready(pod) },
		func() { c.Advance(time.Hour); pod.Status.Conditions = nil },
		func() { objects.Ready(pod) },
	} {
		step()
		c.Apply(pod)
	}
	result := c.Gather(m)
	resulttest.Check(t, result, reports.Pass, "schedule.max == 1s", "schedule_to_run.max == 2s", "create_to_run.max == 3s", "startup.max == 7s", "started == 1")
	resulttest.Says(t, result, "slowest: shop/web (7s)")
}

func TestPercentilesAndThresholds(t *testing.T) {
	c, m := watchStartup(t, pods.StartupConfig{})
	for i := range 100 {
		startIn(c, objects.Pod("shop", fmt.Sprint("p", i)), time.Duration(i+1)*100*time.Millisecond)
	}
	result := c.Gather(m)
	resulttest.Check(t, result, reports.Fail, "startup.p50 == 5s", "startup.p90 == 9s", "startup.p99 == 9.9s")
	resulttest.Says(t, result, "expected startup.p99 <= 5s, found 9.9s", "slowest: shop/p99 (10s), shop/p98 (9.9s)")
	expectation, _ := reports.ParseExpectation("startup.p99 < 1m")
	result.Expect(expectation)
	resulttest.Check(t, result, reports.Pass)

	for config, verdict := range map[pods.StartupConfig]reports.Verdict{
		{Threshold: 10 * time.Second}:                                     reports.Pass,
		{Threshold: 10 * time.Second, Perc50Threshold: 4 * time.Second}:   reports.Fail,
		{Perc99Threshold: 10 * time.Second}:                               reports.Fail,
		{Perc99Threshold: 10 * time.Second, Perc90Threshold: time.Minute}: reports.Pass,
	} {
		if result, err := m.GatherWith(t.Context(), config); err != nil || result.Verdict != verdict {
			t.Errorf("%+v: got %s, %v", config, result.Verdict, err)
		}
	}
}

func TestPodsThatGiveNoSample(t *testing.T) {
	c, m := frameworktest.New(t), pods.NewStartupLatency(pods.StartupConfig{LabelSelector: "app"})
	earlier, relabelled, deleted, failed := objects.Pod("a", "earlier"), objects.Ready(objects.Pod("a", "relabelled")), objects.Pod("a", "deleted"), objects.Pod("a", "failed")
	c.Apply(earlier)
	c.Start(m)
	c.Apply(objects.Ready(earlier), relabelled, deleted, failed)
	failed.Status.Phase = corev1.PodFailed
	c.Apply(failed)
	c.Delete(deleted)
	result := c.Gather(m)
	resulttest.Check(t, result, reports.Fail, "started == 0", "abandoned == 1", "failed == 1", "unfinished == 0")
	resulttest.Text(t, result, "startup.p99", "")
}

func TestAReusedNameIsANewPod(t *testing.T) {
	c, m := watchStartup(t, pods.StartupConfig{})
	for range 2 {
		pod := objects.Pod("shop", "db-0")
		startIn(c, pod, time.Second)
		c.Delete(pod)
	}
	resulttest.Check(t, c.Gather(m), reports.Pass, "started == 2")
}

func TestAnUnfinishedPodCountsFromItsAge(t *testing.T) {
	c, m := watchStartup(t, pods.StartupConfig{})
	c.Apply(objects.Pod("shop", "stuck"))
	startIn(c, objects.Pod("shop", "quick"), time.Second)
	result := c.Gather(m)
	resulttest.Check(t, result, reports.Inconclusive, "unfinished == 1")
	resulttest.Text(t, result, "startup.p99", "1s or more")
	c.Advance(5 * time.Second)
	result = c.Gather(m)
	resulttest.Check(t, result, reports.Fail)
	resulttest.Says(t, result, "pod shop/stuck: not scheduled yet")
}

func TestBlindSpellsMakeRanges(t *testing.T) {
	for name, c := range map[string]struct {
		end     func(*frameworktest.Cluster)
		spell   time.Duration
		verdict reports.Verdict
		max     string
	}{
		"short stall": {(*frameworktest.Cluster).Resume, 2 * time.Second, reports.Pass, "1s to 3s"},
		"long stall":  {(*frameworktest.Cluster).Resume, 9 * time.Second, reports.Inconclusive, "1s to 10s"},
		"long relist": {(*frameworktest.Cluster).Relist, 9 * time.Second, reports.Inconclusive, "1s to 10s"},
		"no end":      {func(*frameworktest.Cluster) {}, time.Second, reports.Inconclusive, ""},
	} {
		t.Run(name, func(t *testing.T) {
			cluster, m := watchStartup(t, pods.StartupConfig{})
			pod := objects.Pod("shop", "web")
			cluster.Apply(pod)
			cluster.Advance(time.Second)
			cluster.Stall()
			cluster.Apply(objects.Ready(pod))
			cluster.Advance(c.spell)
			c.end(cluster)
			result := cluster.Gather(m)
			resulttest.Check(t, result, c.verdict)
			resulttest.Text(t, result, "startup.max", c.max)
		})
	}
}

func TestASlowPodThatCameAndWentUnseen(t *testing.T) {
	c, m := watchStartup(t, pods.StartupConfig{})
	startIn(c, objects.Pod("shop", "quick"), time.Second)
	c.Disconnect()
	slow := objects.Pod("shop", "slow")
	startIn(c, slow, time.Minute)
	c.Delete(slow)
	c.Relist()
	result := c.Gather(m)
	resulttest.Check(t, result, reports.Inconclusive)
	resulttest.Text(t, result, "started", "1 or more")
	resulttest.Text(t, result, "failed", "0 or more")
	resulttest.Text(t, result, "abandoned", "0 or more")
}

func expecting(t *testing.T, result reports.Result, line string) reports.Result {
	t.Helper()
	expectation, err := reports.ParseExpectation(line)
	if err != nil {
		t.Fatal(err)
	}
	result.Expect(expectation)
	return result
}

func TestAQuickPodDoesNotHideAFailedOne(t *testing.T) {
	c, m := watchStartup(t, pods.StartupConfig{})
	startIn(c, objects.Pod("shop", "quick"), time.Second)
	rejected := objects.Pod("shop", "rejected")
	c.Apply(rejected)
	rejected.Status = corev1.PodStatus{Phase: corev1.PodFailed, Reason: "OutOfcpu"}
	c.Apply(rejected)
	result := c.Gather(m)
	resulttest.Check(t, result, reports.Fail)
	resulttest.Says(t, result, "pod shop/rejected: failed: OutOfcpu")
	resulttest.Check(t, expecting(t, result, "failed <= 1"), reports.Pass)
}

func TestAnExpectationLeavesAnotherPercentilesThreshold(t *testing.T) {
	c, m := watchStartup(t, pods.StartupConfig{Perc50Threshold: 10 * time.Second})
	startIn(c, objects.Pod("shop", "slow"), 20*time.Second)
	result := expecting(t, c.Gather(m), "startup.p99 < 1m")
	resulttest.Check(t, result, reports.Fail)
	resulttest.Says(t, result, "startup.p50 <= 10s")
}

func TestStatefulPodsAreJudgedApart(t *testing.T) {
	c, m := watchStartup(t, pods.StartupConfig{})
	for i := range 200 {
		startIn(c, objects.Pod("shop", fmt.Sprint("p", i)), time.Second)
	}
	resulttest.Text(t, c.Gather(m), "stateless.startup.p99", "")
	db := objects.Pod("shop", "db")
	db.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{}}}}
	startIn(c, db, time.Minute)
	result := c.Gather(m)
	resulttest.Check(t, result, reports.Fail, "startup.p99 == 1s", "stateless.startup.max == 1s", "stateful.startup.p50 == 60s")
	resulttest.Declared(t, pods.Methods()[0], result)
}

// BenchmarkPodEvent is the cost, after decoding, of one of the three events of a start to both measurements.
func BenchmarkPodEvent(b *testing.B) {
	c := frameworktest.New(b)
	c.Start(pods.NewStartupLatency(pods.StartupConfig{}))
	c.Start(pods.NewSchedulingThroughput(pods.ThroughputConfig{}))
	b.ReportAllocs()
	const batch = 1000
	for done := 0; done < b.N; done += 3 * batch {
		b.StopTimer()
		var events []frameworktest.Object
		for i := range batch {
			pod := objects.Pod("shop", fmt.Sprint("p", i))
			bound := pod.DeepCopy()
			bound.Spec.NodeName = "a"
			events = append(events, pod, bound, objects.Ready(bound.DeepCopy()))
		}
		deliver := c.Prepare(events...)
		b.StartTimer()
		deliver()
		b.StopTimer()
		c.Delete(events...)
	}
}
