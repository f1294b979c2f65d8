package replicas_test

import (
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll/plimsoll/framework/frameworktest"
	objects "github.com/plimsoll/plimsoll/hack/testobjects"
	"github.com/plimsoll/plimsoll/measurements/replicas"
)

func TestALaggingStatusDoesNotMakeANewlyReadyPodAvailable(t *testing.T) {
	const minReadySeconds = 8
	type cluster = *frameworktest.Cluster
	// Each plants a workload whose status calls all pods available, and returns one of them.
	for kind, plant := range map[string]func(cluster) *corev1.Pod{
		"Deployment": func(c cluster) *corev1.Pod {
			d := objects.Deployment("shop", "web", 1)
			set, pods := objects.Revision(d, "a")
			d.Spec.MinReadySeconds, set.Spec.MinReadySeconds = minReadySeconds, minReadySeconds
			c.Apply(objects.Complete(d), set, pods[0])
			return pods[0]
		},
		"StatefulSet": func(c cluster) *corev1.Pod {
			set := objects.StatefulSet("shop", "db", 1)
			set.Spec.MinReadySeconds = minReadySeconds
			set.Status = appsv1.StatefulSetStatus{Replicas: 1, ReadyReplicas: 1, AvailableReplicas: 1, UpdatedReplicas: 1, UpdateRevision: "a"}
			c.Apply(set)
			pod := ownedPod(set, "StatefulSet", "0", "a")
			c.Apply(pod)
			return pod
		},
		"DaemonSet": func(c cluster) *corev1.Pod {
			set := objects.DaemonSet("shop", "agent")
			set.Spec.MinReadySeconds = minReadySeconds
			set.Status = appsv1.DaemonSetStatus{DesiredNumberScheduled: 1, UpdatedNumberScheduled: 1, NumberReady: 1, NumberAvailable: 1}
			c.Apply(node("a"), set)
			pod := ownedPod(set, "DaemonSet", "a", "")
			c.Apply(pod)
			return pod
		},
	} {
		t.Run(kind, func(t *testing.T) {
			c, m := frameworktest.New(t), replicas.New(replicas.Config{Kind: kind})
			pod := plant(c)
			c.Start(m)
			met := func(want bool, when string) {
				t.Helper()
				if status := m.Peek(); status.Met != want {
					t.Errorf("%s: %+v", when, status)
				}
			}
			flap := func() {
				pod.Status.Conditions[0].Status = corev1.ConditionFalse
				c.Apply(pod)
				c.Apply(objects.Ready(pod))
			}
			met(true, "at the start")
			flap()
			met(false, "just ready")
			c.Advance(5 * time.Second)
			flap()
			c.Advance(5 * time.Second)
			met(false, "5 s after it was ready again")
			pod.Labels["other"] = "change"
			c.Apply(pod)
			c.Advance(3 * time.Second)
			met(true, "after minReadySeconds")
		})
	}
}

func TestANewlyReadyPodHoldsNothingUpOnceItIsExcused(t *testing.T) {
	for name, excuse := range map[string]func(*web){
		"scaled away": func(w *web) {
			*w.deployment.Spec.Replicas = 2
			w.Delete(w.pods[0])
			w.Apply(objects.Complete(w.deployment))
		},
		"minReadySeconds dropped": func(w *web) {
			w.set.Spec.MinReadySeconds = 0
			w.Apply(w.set)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWeb(t)
			w.set.Spec.MinReadySeconds = 600
			w.Apply(w.set)
			m := w.measure(replicas.Config{})
			w.flap(w.pods[0], time.Second)
			if status := m.Peek(); status.Met || !slices.Contains(status.Problems, "Deployment shop/web: 3 of 3 ready, 1 ready for less than minReadySeconds") {
				t.Errorf("just ready: %+v", status)
			}
			if excuse(w); !m.Peek().Met {
				t.Errorf("excused: %+v", m.Peek())
			}
		})
	}
}

func TestAnAdoptedPodIsNotNewlyReady(t *testing.T) {
	w := newWeb(t)
	w.set.Spec.MinReadySeconds = 600
	w.Apply(w.set)
	m, pod := w.measure(replicas.Config{}), w.pods[0]
	owners := pod.OwnerReferences
	pod.OwnerReferences = nil
	w.Apply(pod)
	pod.OwnerReferences = owners
	if w.Apply(pod); !m.Peek().Met {
		t.Errorf("adopted: %+v", m.Peek())
	}
}
