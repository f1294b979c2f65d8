package replicas_test

import (
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework/frameworktest"
	objects "github.com/plimsoll/plimsoll/hack/testobjects"
	"github.com/plimsoll/plimsoll/measurements/internal/resulttest"
	"github.com/plimsoll/plimsoll/measurements/replicas"
	"github.com/plimsoll/plimsoll/reports"
)

func TestADeadlineOfAnEarlierSpecIsNoFailure(t *testing.T) {
	exceed := func(w *web, blamed string) {
		w.deployment.Status.ObservedGeneration = w.deployment.Generation
		w.deployment.Status.Conditions = []appsv1.DeploymentCondition{{
			Type: appsv1.DeploymentProgressing, Reason: "ProgressDeadlineExceeded", Message: blamed + " has timed out progressing.",
		}}
		w.Apply(w.deployment)
	}
	for name, c := range map[string]struct {
		change   func(*web)
		hopeless bool
	}{
		"of the present ReplicaSet": {func(w *web) { w.Delete(w.pods[0]); exceed(w, `ReplicaSet "web-a"`) }, true},
		"rolled back":               {func(w *web) { w.Delete(w.pods[0]); exceed(w, `ReplicaSet "web-b"`) }, false},
		"rolled on, by Recreate":    {func(w *web) { w.edit(); exceed(w, `ReplicaSet "web-a"`) }, false},
		"with no ReplicaSet yet":    {func(w *web) { w.edit(); exceed(w, `Deployment "web"`) }, true},
		"rolled back from that":     {func(w *web) { w.Delete(w.pods[0]); exceed(w, `Deployment "web"`) }, false},
		"scaled down to what fits": {func(w *web) {
			w.deployment.Spec.Replicas = ptr.To(int32(2))
			w.Delete(w.pods[0])
			exceed(w, `ReplicaSet "web-a"`)
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWeb(t)
			m := w.measure(replicas.Config{})
			if c.change(w); m.Peek().Hopeless != c.hopeless {
				t.Errorf("%+v", m.Peek())
			}
			w.Delete(w.set, w.pods[0], w.pods[1], w.pods[2], w.deployment)
			if result := w.Gather(m); c.hopeless {
				resulttest.Check(t, result, reports.Fail)
				resulttest.Says(t, result, "shop/web was deleted, but had failed: ProgressDeadlineExceeded")
			} else if name != "scaled down to what fits" {
				resulttest.Check(t, result, reports.Pass)
			}
		})
	}
}

func TestADeploymentWaitsForItsReplicaSetsController(t *testing.T) {
	w := newWeb(t)
	m := w.measure(replicas.Config{})
	w.set.Generation++
	w.Apply(w.set)
	resulttest.Check(t, w.Gather(m), reports.Fail, "ready == 3")
}

func TestStatefulSetIsComparedPodByPod(t *testing.T) {
	partition := func(at int32) func(*appsv1.StatefulSet) {
		return func(s *appsv1.StatefulSet) {
			s.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateStatefulSetStrategy{Partition: &at}
		}
	}
	from := func(first int32, then func(*appsv1.StatefulSet)) func(*appsv1.StatefulSet) {
		return func(s *appsv1.StatefulSet) { s.Spec.Ordinals = &appsv1.StatefulSetOrdinals{Start: first}; then(s) }
	}
	available := func(n int32) func(*appsv1.StatefulSet) {
		return func(s *appsv1.StatefulSet) { s.Spec.MinReadySeconds, s.Status.AvailableReplicas = 8, n }
	}
	for name, c := range map[string]struct {
		edit      func(*appsv1.StatefulSet)
		revisions map[int]string
		verdict   reports.Verdict
	}{
		"an old pod above the partition": {partition(1), map[int]string{0: "new", 1: "old"}, reports.Fail},
		"a partition beyond the last":    {partition(9), map[int]string{0: "old", 1: "old"}, reports.Pass},
		"a partition from the start":     {from(5, partition(1)), map[int]string{5: "old", 6: "new"}, reports.Pass},
		"pods of earlier ordinals":       {from(1, partition(0)), map[int]string{0: "new", 1: "new"}, reports.Fail},
		"ready, but not for long enough": {available(1), map[int]string{0: "new", 1: "new"}, reports.Fail},
		"available":                      {available(2), map[int]string{0: "new", 1: "new"}, reports.Pass},
	} {
		t.Run(name, func(t *testing.T) {
			cluster, set := frameworktest.New(t), objects.StatefulSet("shop", "db", 2)
			set.Status = appsv1.StatefulSetStatus{Replicas: 2, ReadyReplicas: 2, UpdatedReplicas: 2, UpdateRevision: "new"}
			cluster.Apply(set)
			for ordinal, revision := range c.revisions {
				cluster.Apply(ownedPod(set, "StatefulSet", fmt.Sprint(ordinal), revision))
			}
			m := replicas.New(replicas.Config{Kind: "StatefulSet"})
			cluster.Start(m)
			c.edit(set)
			cluster.Apply(set)
			resulttest.Check(t, cluster.Gather(m), c.verdict)
		})
	}
}

func TestADaemonSetsStatusMayCountATaintedNode(t *testing.T) {
	for name, c := range map[string]struct {
		ready, available, minReadySeconds int32
		verdict                           reports.Verdict
	}{
		"whose pod runs":              {3, 3, 0, reports.Pass},
		"whose pod is not ready":      {2, 2, 0, reports.Pass},
		"within minReadySeconds":      {3, 2, 8, reports.Fail},
		"but must count all that are": {1, 1, 0, reports.Fail},
	} {
		t.Run(name, func(t *testing.T) {
			cluster, set := frameworktest.New(t), objects.DaemonSet("shop", "agent")
			set.Spec.MinReadySeconds = c.minReadySeconds
			set.Status = appsv1.DaemonSetStatus{DesiredNumberScheduled: 3, UpdatedNumberScheduled: 3, NumberReady: c.ready, NumberAvailable: c.available}
			cluster.Apply(node("a", noSchedule("late")), node("b"), node("c"), set)
			cluster.Apply(ownedPod(set, "DaemonSet", "a", ""), ownedPod(set, "DaemonSet", "b", ""), ownedPod(set, "DaemonSet", "c", ""))
			m := replicas.New(replicas.Config{Kind: "DaemonSet"})
			cluster.Start(m)
			resulttest.Check(t, cluster.Gather(m), c.verdict, "expected == 2", "ready == 2", "misscheduled == 1")
		})
	}
}

func ended(job *batchv1.Job, how batchv1.JobConditionType) *batchv1.Job {
	job.Status.Conditions = []batchv1.JobCondition{{Type: how, Status: corev1.ConditionTrue, Reason: "AsPlanted"}}
	return job
}

func TestDeletionDoesNotEraseAJobsFailure(t *testing.T) {
	type cluster = *frameworktest.Cluster
	fresh := func() *batchv1.Job { return objects.Job("shop", "import", 1, 1) }
	endAndGo := func(how batchv1.JobConditionType) func(cluster) {
		return func(c cluster) {
			c.Apply(fresh(), ended(fresh(), how))
			c.Delete(fresh())
			c.Advance(time.Hour)
		}
	}
	replace := func(c cluster) { c.Delete(fresh()); c.Apply(ended(fresh(), batchv1.JobComplete)) }
	for name, c := range map[string]struct {
		failedBefore bool
		change       func(cluster)
		verdict      reports.Verdict
	}{
		"complete":       {false, endAndGo(batchv1.JobComplete), reports.Pass},
		"failed":         {false, endAndGo(batchv1.JobFailed), reports.Fail},
		"about to fail":  {false, endAndGo(batchv1.JobFailureTarget), reports.Fail},
		"tried again":    {false, func(c cluster) { endAndGo(batchv1.JobFailed)(c); replace(c) }, reports.Fail},
		"failed before":  {true, func(c cluster) { c.Delete(fresh()) }, reports.Fail},
		"a leftover":     {true, replace, reports.Pass},
		"gone in a gap":  {false, func(c cluster) { c.Apply(fresh()); c.Disconnect(); endAndGo(batchv1.JobFailed)(c); c.Relist() }, reports.Inconclusive},
		"there after it": {false, func(c cluster) { c.Apply(ended(fresh(), batchv1.JobComplete)); c.Disconnect(); c.Relist() }, reports.Pass},
		"failed by its deletion": {false, func(c cluster) {
			job := fresh()
			c.Apply(job)
			job.DeletionTimestamp = ptr.To(metav1.Now())
			c.Apply(job)
			c.Apply(ended(job, batchv1.JobFailed))
		}, reports.Pass},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := frameworktest.New(t)
			if c.failedBefore {
				cluster.Apply(ended(fresh(), batchv1.JobFailed))
			}
			m := replicas.New(replicas.Config{Kind: "Job", Namespace: "shop", Name: "import"})
			cluster.Start(m)
			c.change(cluster)
			result := cluster.Gather(m)
			if resulttest.Check(t, result, c.verdict); c.verdict == reports.Fail {
				resulttest.Says(t, result, "Job shop/import was deleted, but had failed: AsPlanted")
			}
		})
	}
}

func TestAJobWithFailedIndexes(t *testing.T) {
	for verdict, policy := range map[reports.Verdict]*batchv1.SuccessPolicy{reports.Fail: nil, reports.Pass: {}} {
		c, job := frameworktest.New(t), objects.Job("shop", "import", 9, 6)
		job.Spec.SuccessPolicy, job.Status = policy, batchv1.JobStatus{Active: 1, Succeeded: 1, FailedIndexes: ptr.To("0,2-4")}
		c.Apply(job)
		c.Apply(ownedPod(job, "Job", "5", ""))
		m := replicas.New(replicas.Config{Kind: "Job"})
		c.Start(m)
		began := c.Now()
		resulttest.Check(t, c.Gather(m), verdict, "expected == 1", "ready == 1")
		if waited := c.Now().Sub(began); waited > 0 {
			t.Errorf("the verdict %s took %v", verdict, waited)
		}
	}
}
