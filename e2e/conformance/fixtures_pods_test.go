package conformance

import (
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll/plimsoll/hack/testobjects"
)

func startPod(w *world) {
	pod := w.pod("web")
	w.apply(pod)
	w.apply(testobjects.Ready(pod))
}

func (fixtures) PodStartupLatency() fixture {
	return fixture{params: "namespace: $NS, threshold: 10m", healthy: startPod, breach: func(w *world) {
		pod := w.pod("doomed")
		w.apply(pod)
		pod.Status.Phase = corev1.PodFailed
		w.comeAndGo(pod)
	}}
}

func (fixtures) SchedulingThroughput() fixture {
	return fixture{params: "namespace: $NS", expect: []string{"scheduled <= 1"}, healthy: startPod, breach: func(w *world) { w.comeAndGo(w.pod("brief")) }}
}

func (fixtures) ConditionLatency() fixture {
	return fixture{params: "apiVersion: v1, kind: Pod, namespace: $NS, failedCondition: Broken=True, timeout: 1s", healthy: startPod, breach: func(w *world) {
		pod := w.pod("doomed")
		pod.Status.Conditions = []corev1.PodCondition{{Type: "Broken", Status: corev1.ConditionTrue}}
		w.comeAndGo(pod)
	}}
}

func (fixtures) WaitForRunningPods() fixture {
	return fixture{params: "namespace: $NS, desiredPodCount: 1, timeout: 1s", healthy: startPod, lasts: true, breach: func(w *world) { w.remove(w.pod("web")) }}
}

func (fixtures) WaitForGenericK8sObjects() fixture {
	return fixture{
		params: "objectVersion: v1, objectResource: nodes, labelSelector: generic=$NS, minDesiredObjectCount: 1, successfulConditions: [Ready=True], timeout: 1s",
		asks:   true, healthy: func(w *world) { w.apply(node(w, "generic", true)) }, lasts: true, breach: func(w *world) { w.remove(node(w, "generic", true)) },
	}
}

// workloadFixture is a ReplicaSet of one pod, which has a second one for a moment.
func workloadFixture(params string, expect ...string) fixture {
	var set *appsv1.ReplicaSet
	owned := func(w *world, name string) *corev1.Pod {
		pod := testobjects.Ready(w.pod(name))
		pod.Labels = set.Spec.Template.Labels
		testobjects.Own(set, "apps/v1", "ReplicaSet", pod)
		return pod
	}
	return fixture{params: params, expect: expect, breach: func(w *world) { w.comeAndGo(owned(w, "web-b")) }, before: func(w *world) {
		set = testobjects.ReplicaSet(w.namespace, "web", 1)
		set.Status = appsv1.ReplicaSetStatus{ObservedGeneration: 1, Replicas: 1, FullyLabeledReplicas: 1, ReadyReplicas: 1, AvailableReplicas: 1}
		w.apply(set)
		w.apply(owned(w, "web-a"))
	}}
}

func (fixtures) ReplicaExpectations() fixture {
	return workloadFixture("kind: ReplicaSet, namespace: $NS, name: web, maxPods: 1, timeout: 1s")
}

func (fixtures) WaitForControlledPodsRunning() fixture {
	return workloadFixture("apiVersion: apps/v1, kind: ReplicaSet, namespace: $NS", "pods.max <= 1")
}

func finishJob(w *world, name string, conditions ...batchv1.JobConditionType) *batchv1.Job {
	job, now := testobjects.Job(w.namespace, name, 1, 1), metav1.Now()
	w.apply(job)
	job.Status.StartTime = &now
	for _, condition := range conditions {
		job.Status.Conditions = append(job.Status.Conditions, batchv1.JobCondition{Type: condition, Status: corev1.ConditionTrue})
		if condition == batchv1.JobComplete {
			job.Status.CompletionTime, job.Status.Succeeded = &now, 1
		}
	}
	w.applyStatus(job)
	return job
}

func (fixtures) WaitForFinishedJobs() fixture {
	return fixture{
		params: "namespace: $NS, timeout: 1s", expect: []string{"failed == 0"},
		healthy: func(w *world) { finishJob(w, "good", batchv1.JobSuccessCriteriaMet, batchv1.JobComplete) },
		breach:  func(w *world) { w.remove(finishJob(w, "bad", batchv1.JobFailureTarget, batchv1.JobFailed)) },
	}
}

func (f fixtures) JobLifecycleLatency() fixture { return f.WaitForFinishedJobs() }

func systemPod(w *world, name string, restarts int32) *corev1.Pod {
	if w.fake == nil {
		w.ensureAccount(metav1.NamespaceSystem)
	}
	pod := testobjects.Ready(w.pod(w.namespace + "-" + name))
	pod.Namespace, pod.Status.ContainerStatuses = metav1.NamespaceSystem, []corev1.ContainerStatus{{Name: "main", RestartCount: restarts}}
	return pod
}

func (fixtures) SystemPodMetrics() fixture {
	return fixture{
		params: "systemPodMetricsEnabled: true, enableRestartCountCheck: true", contends: "kube-system",
		before: func(w *world) { w.apply(systemPod(w, "steady", 0)) },
		breach: func(w *world) { w.comeAndGo(systemPod(w, "crashing", 3)) },
	}
}

func (f fixtures) TestMetrics() fixture {
	whole := f.SystemPodMetrics()
	whole.asks, whole.selfFed = true, true
	return whole
}

func (fixtures) ResourceUsage() fixture {
	running := func(w *world, name string, restarts int32) *corev1.Pod {
		pod := testobjects.Ready(w.pod(name))
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
			Name: "main", RestartCount: restarts, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}},
		}}
		return pod
	}
	return fixture{
		params: "namespace: $NS, timeout: 1s", asks: true, atBest: "inconclusive",
		before: func(w *world) { w.apply(running(w, "web", 0)) },
		breach: func(w *world) { w.comeAndGo(running(w, "crashing", 3)) },
	}
}
