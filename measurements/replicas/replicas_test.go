package replicas_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework/frameworktest"
	objects "github.com/plimsoll/plimsoll/hack/testobjects"
	"github.com/plimsoll/plimsoll/measurements/internal/resulttest"
	"github.com/plimsoll/plimsoll/measurements/replicas"
	"github.com/plimsoll/plimsoll/reports"
)

// web is a complete Deployment of three pods in a fake cluster.
type web struct {
	*frameworktest.Cluster
	deployment *appsv1.Deployment
	set        *appsv1.ReplicaSet
	pods       []*corev1.Pod
}

func newWeb(t *testing.T) *web {
	w := &web{Cluster: frameworktest.New(t), deployment: objects.Deployment("shop", "web", 3)}
	w.deployment.Generation = 1
	w.set, w.pods = objects.Revision(w.deployment, "a")
	w.Apply(objects.Complete(w.deployment), w.set, w.pods[0], w.pods[1], w.pods[2])
	return w
}

func (w *web) measure(config replicas.Config) *replicas.Measurement {
	config.Kind, config.Namespace = "Deployment", "shop"
	if config.LabelSelector == "" {
		config.Name = "web"
	}
	m := replicas.New(config)
	w.Start(m)
	return m
}

// edit changes the template, and returns what the controller would make of it.
func (w *web) edit() (*appsv1.ReplicaSet, []*corev1.Pod) {
	w.deployment.Generation++
	w.deployment.Spec.Template.Spec.Containers[0].Image += "-next"
	w.Apply(w.deployment)
	return objects.Revision(w.deployment, "b")
}

func (w *web) flap(pod *corev1.Pod, d time.Duration) {
	pod.Status.Conditions[0].Status = corev1.ConditionFalse
	w.Apply(pod)
	w.Advance(d)
	w.Apply(objects.Ready(pod))
}

func TestVerdictOnADeployment(t *testing.T) {
	for name, c := range map[string]struct {
		change  func(*web)
		config  replicas.Config
		verdict reports.Verdict
		expect  []string
		says    []string
	}{
		"complete": {change: func(*web) {}, verdict: reports.Pass, expect: []string{"expected == 3", "ready == 3", "ready.min == 3", "pods.max == 3", "rollouts == 0"}},
		"beside two Failed pods": {change: func(w *web) {
			for i := range 2 {
				pod := w.pods[0].DeepCopy()
				pod.Name, pod.UID, pod.Status = fmt.Sprint("evicted-", i), "", corev1.PodStatus{Phase: corev1.PodFailed}
				w.Apply(pod)
			}
		}, verdict: reports.Pass, expect: []string{"ready == 3", "pods.max == 3"}},
		"image rewritten at admission": {change: func(w *web) {
			w.pods[0].Spec.Containers[0].Image = "mirror.example/pause"
			w.Apply(w.pods[0])
		}, verdict: reports.Pass, expect: []string{"ready == 3"}},
		"status claims a pod that is not there": {change: func(w *web) { w.Delete(w.pods[0]) }, verdict: reports.Fail, says: []string{"2 of 3 pods are ready after 5m", "1 not created"}},
		"a stranger with the same labels": {change: func(w *web) {
			w.pods[0].OwnerReferences = nil
			w.Apply(w.pods[0])
		}, verdict: reports.Fail, expect: []string{"ready == 2"}},
		"a terminating pod is not ready": {change: func(w *web) {
			w.pods[0].DeletionTimestamp = ptr.To(metav1.Now())
			w.Apply(w.pods[0])
		}, verdict: reports.Fail, says: []string{"shop/web-a-0: terminating"}},
		"stale generation": {change: func(w *web) {
			w.deployment.Generation++
			w.Apply(w.deployment)
		}, verdict: reports.Fail, says: []string{"has not seen the latest generation"}},
		"old revision under a complete status": {change: func(w *web) {
			w.edit()
			w.Apply(objects.Complete(w.deployment))
		}, verdict: reports.Fail, expect: []string{"ready == 0", "ready.min == 3", "rollouts == 1"}, says: []string{"3 more of an old revision"}},
		"crash": {change: func(w *web) {
			w.pods[1].Status.Conditions = nil
			w.pods[1].Status.ContainerStatuses = []corev1.ContainerStatus{{RestartCount: 4, State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}}}
			w.Apply(w.pods[1])
		}, verdict: reports.Fail, says: []string{"pod shop/web-a-1: CrashLoopBackOff (restarts: 4)"}},
		"image": {change: func(w *web) {
			w.pods[1].Status = corev1.PodStatus{InitContainerStatuses: []corev1.ContainerStatus{{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ErrImagePull", Message: "not found"}}}}}
			w.Apply(w.pods[1])
		}, verdict: reports.Fail, says: []string{"ErrImagePull: not found"}},
		"another count asked for": {change: func(*web) {}, config: replicas.Config{Replicas: ptr.To(4)}, verdict: reports.Fail, expect: []string{"expected == 4", "ready == 3"}},
		"deleted, with pods left": {change: func(w *web) { w.Delete(w.deployment, w.set, w.pods[0]) }, verdict: reports.Fail, says: []string{"pods left: 2"}},
		"deleted, and pods gone":  {change: func(w *web) { w.Delete(w.deployment, w.set, w.pods[0], w.pods[1], w.pods[2]) }, verdict: reports.Pass, expect: []string{"ready == 0", "expected == 0"}},
		"deleted long ago": {change: func(w *web) {
			w.Delete(w.deployment, w.set, w.pods[0], w.pods[1], w.pods[2])
			w.Advance(time.Hour)
		}, verdict: reports.Pass, expect: []string{"workloads == 0"}},
		"a dip of a millisecond": {change: func(w *web) { w.flap(w.pods[0], time.Millisecond) }, config: replicas.Config{MinReady: 3}, verdict: reports.Fail, expect: []string{"ready == 3", "ready.min == 2"}, says: []string{"lasted 1ms", "web-a-0"}},
		"a dip within minReady":  {change: func(w *web) { w.flap(w.pods[0], time.Second) }, config: replicas.Config{MinReady: 2}, verdict: reports.Pass},
		"minReady never met":     {change: func(*web) {}, config: replicas.Config{MinReady: 4}, verdict: reports.Fail, says: []string{"never met"}},
		"a dip seen late": {change: func(w *web) {
			w.Stall()
			w.flap(w.pods[0], time.Second)
			w.Resume()
		}, config: replicas.Config{MinReady: 3}, verdict: reports.Fail},
		"a dip lost in a relist": {change: func(w *web) {
			w.Disconnect()
			w.flap(w.pods[0], time.Second)
			w.Relist()
		}, config: replicas.Config{MinReady: 3}, verdict: reports.Inconclusive, expect: []string{"ready == 3"}, says: []string{"found 0 to 3"}},
		"a peak that a relist could hide": {change: func(w *web) { w.Disconnect(); w.Relist() }, config: replicas.Config{MaxPods: 9}, verdict: reports.Inconclusive, says: []string{"3 or more"}},
		"a relist with no limit to hide":  {change: func(w *web) { w.Disconnect(); w.Relist() }, verdict: reports.Pass},
		"an unreadable cluster":           {change: func(w *web) { w.Stall() }, verdict: reports.Inconclusive},
	} {
		for _, selector := range []string{"", "app=web"} {
			t.Run(name+"/"+selector, func(t *testing.T) {
				w := newWeb(t)
				c.config.LabelSelector = selector
				m := w.measure(c.config)
				c.change(w)
				result := w.Gather(m)
				resulttest.Check(t, result, c.verdict, c.expect...)
				resulttest.Says(t, result, c.says...)
				resulttest.Declared(t, replicas.Methods()[0], result)
			})
		}
	}
}

func TestRolloutWhosePodsOutrunTheirReplicaSet(t *testing.T) {
	w := newWeb(t)
	m := w.measure(replicas.Config{MinReady: 3, MaxPods: 4})
	set, pods := w.edit()
	for i := range pods {
		w.Advance(time.Second)
		w.Apply(pods[i])
		w.Delete(w.pods[i])
	}
	w.Apply(set, objects.Complete(w.deployment))
	resulttest.Check(t, w.Gather(m), reports.Pass, "ready == 3", "ready.min == 3", "pods.max == 4", "rollouts == 1", "converge.max == 3s")
}

func TestSurgeBeyondMaxPods(t *testing.T) {
	w := newWeb(t)
	m := w.measure(replicas.Config{MaxPods: 4})
	set, pods := w.edit()
	w.Apply(set, pods[0], pods[1], pods[2])
	w.Advance(2 * time.Second)
	w.Delete(w.pods[0], w.pods[1], w.pods[2])
	w.Apply(objects.Complete(w.deployment))
	result := w.Gather(m)
	resulttest.Check(t, result, reports.Fail, "pods.max == 6", "ready == 3")
	if v := result.Violations; len(v) != 1 || v[0].Kind != "maxPods" || v[0].Seconds != 2 || !v[0].Healed {
		t.Errorf("violations: %+v", v)
	}
}

func TestLateEventsMakeConvergenceARange(t *testing.T) {
	w := newWeb(t)
	m := w.measure(replicas.Config{})
	set, pods := w.edit()
	w.Advance(time.Second)
	w.Stall()
	w.Apply(set, pods[0], pods[1], pods[2], objects.Complete(w.deployment))
	w.Delete(w.pods[0], w.pods[1], w.pods[2])
	w.Advance(4 * time.Second)
	w.Resume()
	resulttest.Text(t, w.Gather(m), "converge.p99", "1s to 5s")
}

func TestCountsDoNotDependOnTheOrderOfStreams(t *testing.T) {
	for seed := range uint64(100) {
		c := frameworktest.New(t)
		m := replicas.New(replicas.Config{Kind: "Deployment", LabelSelector: "app"})
		c.Start(m)
		var all []frameworktest.Object
		for i := range 3 {
			d := objects.Complete(objects.Deployment("shop", fmt.Sprint("web", i), 2))
			set, pods := objects.Revision(d, "a")
			all = append(all, d, set, pods[0], pods[1])
		}
		random := rand.New(rand.NewPCG(seed, 0))
		shuffle := func() { random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] }) }
		shuffle()
		c.Apply(all...)
		resulttest.Check(t, c.Gather(m), reports.Pass, "ready == 6", "workloads == 3", "pods.max == 6")
		shuffle()
		c.Delete(all...)
		resulttest.Check(t, c.Gather(m), reports.Pass, "ready == 0", "workloads == 0")
	}
}

// The minReady of a gather is checked against a plain replay of the counts.
func TestMinReadyGivenAtGather(t *testing.T) {
	for seed := range uint64(30) {
		c := frameworktest.New(t)
		d := objects.Deployment("shop", "web", 8)
		set, pods := objects.Revision(d, "a")
		c.Apply(objects.Complete(d), set)
		config := replicas.Config{Kind: "Deployment", Namespace: "shop", Name: "web"}
		m := resulttest.NewCall(t, replicas.Methods()[0], config)
		c.Start(m)
		random, ready := rand.New(rand.NewPCG(seed, 1)), 0
		var counts []int
		for ready < len(pods) {
			if ready > 0 && random.IntN(5) < 2 {
				ready--
				c.Delete(pods[ready])
			} else {
				c.Apply(pods[ready])
				ready++
			}
			counts = append(counts, ready)
		}
		for config.MinReady = 1; config.MinReady <= len(pods); config.MinReady++ {
			want := -1
			for _, count := range counts {
				if want < 0 && count >= config.MinReady || count < want {
					want = count
				}
			}
			result, err := m.GatherWith(t.Context(), config)
			if err != nil {
				t.Fatal(err)
			}
			resulttest.Text(t, result, "ready.min", fmt.Sprint(want))
		}
	}
}

func TestNothingSelected(t *testing.T) {
	for name, c := range map[string]struct {
		config  replicas.Config
		verdict reports.Verdict
	}{
		"name":                     {replicas.Config{Namespace: "shop", Name: "web"}, reports.Fail},
		"name, zero asked for":     {replicas.Config{Namespace: "shop", Name: "web", Replicas: ptr.To(0)}, reports.Fail},
		"selector":                 {replicas.Config{LabelSelector: "app=web"}, reports.Inconclusive},
		"selector, zero asked for": {replicas.Config{LabelSelector: "app=web", Replicas: ptr.To(0)}, reports.Pass},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := frameworktest.New(t)
			c.config.Kind = "Deployment"
			m := replicas.New(c.config)
			cluster.Start(m)
			result := cluster.Gather(m)
			resulttest.Check(t, result, c.verdict)
			if c.verdict != reports.Pass {
				resulttest.Text(t, result, "ready", "")
			}
		})
	}
}

func TestExceededProgressDeadlineEndsTheWait(t *testing.T) {
	w := newWeb(t)
	m := w.measure(replicas.Config{})
	w.edit()
	w.deployment.Status.Conditions = []appsv1.DeploymentCondition{{Type: appsv1.DeploymentProgressing, Reason: "ProgressDeadlineExceeded"}}
	if w.Apply(w.deployment); m.Peek().Hopeless {
		t.Error("a condition of an earlier generation made the wait hopeless")
	}
	w.deployment.Status.ObservedGeneration = w.deployment.Generation
	w.Apply(w.deployment)
	began := w.Now()
	result := w.Gather(m)
	resulttest.Check(t, result, reports.Fail)
	resulttest.Says(t, result, "ProgressDeadlineExceeded")
	if w.Now() != began {
		t.Errorf("waited %v", w.Now().Sub(began))
	}
}

func TestACountThatIsNotAskedForIsJudgedAtTheTimeout(t *testing.T) {
	w := newWeb(t)
	m := w.measure(replicas.Config{Replicas: ptr.To(2), Timeout: time.Minute})
	w.Delete(w.pods[0])
	began := w.Now()
	resulttest.Check(t, w.Gather(m), reports.Pass, "ready == 2")
	if waited := w.Now().Sub(began); waited != time.Minute {
		t.Errorf("waited %v", waited)
	}
}

func TestExpectationOnReadyCannotExcuseAStaleGeneration(t *testing.T) {
	w := newWeb(t)
	m := w.measure(replicas.Config{})
	w.deployment.Generation, w.deployment.Spec.Replicas = 2, ptr.To[int32](5)
	w.Apply(w.deployment)
	result := w.Gather(m)
	expectation, _ := reports.ParseExpectation("ready == 3")
	result.Expect(expectation)
	resulttest.Check(t, result, reports.Fail)
}

func TestACeilingOnReadyDoesNotReplaceTheWait(t *testing.T) {
	for line, want := range map[string]reports.Verdict{"ready <= 5": reports.Fail, "ready != 1": reports.Fail, "ready >= 2": reports.Pass} {
		w := newWeb(t)
		m := w.measure(replicas.Config{})
		w.Delete(w.pods[0])
		result := w.Gather(m)
		expectation, _ := reports.ParseExpectation(line)
		result.Expect(expectation)
		resulttest.Check(t, result, want)
	}
}

func TestTimeSpentBeforeADeletionCounts(t *testing.T) {
	w := newWeb(t)
	m := w.measure(replicas.Config{LabelSelector: "app"})
	other := objects.Complete(objects.Deployment("shop", "other", 1))
	set, pods := objects.Revision(other, "a")
	w.Apply(other, set, pods[0])
	w.edit()
	w.Advance(time.Minute)
	w.Delete(w.deployment, w.set, w.pods[0], w.pods[1], w.pods[2])
	result := w.Gather(m)
	resulttest.Check(t, result, reports.Pass, "converge.max >= 1m")
	resulttest.Says(t, result, "deleted before they were complete: 1")
}

func TestRecreatedWithAnotherSelector(t *testing.T) {
	w := newWeb(t)
	m := w.measure(replicas.Config{})
	w.Delete(w.deployment, w.set, w.pods[0], w.pods[1], w.pods[2])
	d := objects.Deployment("shop", "other", 2)
	d.Name, d.UID = "web", "second"
	set, pods := objects.Revision(d, "b")
	w.Apply(set, pods[0], pods[1], objects.Complete(d))
	resulttest.Check(t, w.Gather(m), reports.Pass, "ready == 2", "workloads == 1")
}

func TestBadConfig(t *testing.T) {
	for want, config := range map[string]replicas.Config{
		"kind is required":        {},
		"needs an apiVersion":     {Kind: "Deploymnet"},
		"is not a workload":       {APIVersion: "v1", Kind: "Pod"},
		"not both":                {Kind: "Job", Name: "a", LabelSelector: "a=b"},
		`labelSelector "a in ("`:  {Kind: "Job", LabelSelector: "a in ("},
		"replicas is -1":          {Kind: "Job", Replicas: ptr.To(-1)},
		"minReady 5 can never be": {Kind: "Job", MinReady: 5, MaxPods: 4},
	} {
		if err := config.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	m := replicas.New(replicas.Config{Kind: "Job"})
	if _, err := m.Gather(t.Context()); err == nil {
		t.Error("gathered with no start")
	}
	call := resulttest.NewCall(t, replicas.Methods()[0], replicas.Config{Kind: "Job"})
	frameworktest.New(t).Start(call)
	if _, err := call.GatherWith(t.Context(), replicas.Config{Kind: "Job", Name: "other"}); err == nil {
		t.Error("a gather changed the selection")
	}
}
