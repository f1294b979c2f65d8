package replicas_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	objects "github.com/plimsoll/plimsoll/hack/testobjects"
	"github.com/plimsoll/plimsoll/internal/times"
	"github.com/plimsoll/plimsoll/measurements/internal/resulttest"
	"github.com/plimsoll/plimsoll/measurements/replicas"
	"github.com/plimsoll/plimsoll/reports"
)

func TestVerdictsAgreeWithTheControllers(t *testing.T) { compareWithControllers(t, 0, 100) }

func compareWithControllers(t *testing.T, from, to uint64) {
	t.Parallel()
	// Deleting costs as much as a trial, so only a long series makes room.
	const sideBySide, keptToTheEnd = 10, 200
	cluster := testcluster.Shared(t)
	env, api := resulttest.Start(t, cluster.Config()), kubernetes.NewForConfigOrDie(cluster.Config())
	kinds := []struct {
		name string
		run  func(*trial)
	}{{"Deployment", (*trial).deployment}, {"StatefulSet", (*trial).statefulSet}, {"DaemonSet", (*trial).daemonSet}, {"Job", (*trial).job}}
	seeds := make(chan uint64)
	var workers sync.WaitGroup
	for range sideBySide {
		namespace := testcluster.Namespace(t, cluster)
		workers.Go(func() {
			for seed := range seeds {
				kind := kinds[seed%4]
				t.Run(fmt.Sprint(kind.name, "-", seed), func(t *testing.T) {
					r := &trial{
						T: t, dice: dice{rand.New(rand.NewPCG(seed, 3))}, api: api, client: objects.NewClient(t, cluster.Config()),
						namespace: namespace, name: fmt.Sprint("w", seed),
					}
					r.start(env, kind.name)
					if kind.run(r); r.object != nil && to-seed > keptToTheEnd {
						r.client.Delete(r.object)
					}
				})
			}
		})
	}
	for seed := from; seed < to && !t.Failed(); seed++ {
		seeds <- seed
	}
	close(seeds)
	workers.Wait()
}

// trial is one workload's life.
type trial struct {
	*testing.T
	dice
	api             kubernetes.Interface
	client          *objects.Client
	namespace, name string
	object          objects.Object
	config          replicas.Config
	m               *replicas.Measurement
	// version is that of the present template, and newest the highest so far.
	version, newest int
}

func (r *trial) start(env *framework.Env, kind string) {
	r.config = replicas.Config{Kind: kind, Namespace: r.namespace, LabelSelector: "app=" + r.name, Timeout: 3 * time.Minute}
	if r.oneIn(3) {
		r.config.LabelSelector, r.config.Name = "", r.name
	}
	r.m = replicas.New(r.config)
	r.Cleanup(r.m.Close)
	r.must(r.m.Start(r.Context(), env))
}

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }
func (d dice) upTo(n int) int32 { return int32(d.IntN(n + 1)) }
func (d dice) minReady() int32  { return pick[int32](d, 0, 0, 0, 0, 1) }
func (r *trial) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *trial) create(object objects.Object, template *corev1.PodTemplateSpec) {
	r.object, template.Annotations = object, map[string]string{"version": "0"}
	if template.Spec.NodeSelector == nil {
		template.Spec.NodeName = fmt.Sprint("node-", r.IntN(testcluster.SharedNodes)) // spares the scheduler's writes
	}
	template.Spec.AutomountServiceAccountToken = ptr.To(false)
	r.client.Create(object)
}

func (r *trial) patch(format string, args ...any) {
	r.Helper()
	r.Logf(format, args...)
	r.client.Patch(r.object, fmt.Sprintf(format, args...))
}

// roll gives the workload a new template, or an earlier one back.
func (r *trial) roll() {
	if r.newest > 0 && r.oneIn(2) {
		r.version = r.IntN(r.newest)
	} else {
		r.newest++
		r.version = r.newest
	}
	r.setTemplate(strconv.Itoa(r.version), "null")
}

func (r *trial) setTemplate(version, manual string) {
	r.patch("spec: {template: {metadata: {annotations: {version: %q, %s: %s}}}}", version, testcluster.ManualStatus, manual)
}

// pods are those that are neither finished nor terminating.
func (r *trial) pods() (active []corev1.Pod) {
	list, err := r.api.CoreV1().Pods(r.namespace).List(r.Context(), metav1.ListOptions{LabelSelector: "app=" + r.name})
	r.must(err)
	for _, pod := range list.Items {
		if pod.DeletionTimestamp == nil && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
			active = append(active, pod)
		}
	}
	return active
}

func (r *trial) outdated(pod corev1.Pod) bool {
	return pod.Annotations["version"] != strconv.Itoa(r.version)
}

// deletePods does by hand what a controller leaves to its user, once it has seen the latest spec.
func (r *trial) deletePods(which func(corev1.Pod) bool) {
	testcluster.Eventually(r, func() error {
		if status, err := r.m.Confirm(r.Context()); err != nil || !status.Observed {
			return fmt.Errorf("not observed: %+v, %w", status, err)
		}
		return nil
	})
	for _, pod := range r.pods() {
		if which(pod) {
			err := r.api.CoreV1().Pods(r.namespace).Delete(r.Context(), pod.Name, *metav1.NewPreconditionDeleteOptions(string(pod.UID)))
			if !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
				r.must(err)
			}
		}
	}
}

// passes requires a pass, and that the cluster then has exactly so many pods, all ready. It returns them.
func (r *trial) passes(want int) []corev1.Pod {
	r.Helper()
	result := r.gatherWakingTheController()
	pods := r.pods()
	resulttest.Check(r, result, reports.Pass, fmt.Sprint("ready == ", want), fmt.Sprint("expected == ", want))
	r.agrees(len(pods) == want, "%d pods, not %d", len(pods), want)
	for _, pod := range pods {
		r.agrees(pod.Status.Phase == corev1.PodRunning, "%s %s", pod.Name, pod.Status.Phase)
	}
	return pods
}

// gatherWakingTheController works around the DaemonSet and StatefulSet controllers, which can sleep through the end of
// minReadySeconds. It changes a workload only while that has stood still with a status that is itself incomplete.
// So it never wakes a measurement that should have ended its wait.
func (r *trial) gatherWakingTheController() reports.Result {
	var waker sync.WaitGroup
	defer waker.Wait()
	gathering, stop := context.WithCancel(r.Context())
	defer stop()
	waker.Go(func() {
		previous := ""
		for times.Sleep(gathering, 5*time.Second) {
			version := r.versionAwaitingMinReady(gathering)
			if version != "" && version == previous {
				r.patch("metadata: {labels: {woken: at-%d}}", time.Now().Unix())
			}
			previous = version
		}
	})
	return resulttest.Gather(r, r.m)
}

// versionAwaitingMinReady returns the resourceVersion of a DaemonSet or StatefulSet that has
// minReadySeconds, and whose status lacks pods. It is empty for any other workload.
func (r *trial) versionAwaitingMinReady(ctx context.Context) string {
	switch r.object.(type) {
	case *appsv1.DaemonSet:
		set, err := r.api.AppsV1().DaemonSets(r.namespace).Get(ctx, r.name, metav1.GetOptions{})
		if err == nil && set.Spec.MinReadySeconds > 0 &&
			min(set.Status.NumberAvailable, set.Status.UpdatedNumberScheduled) < set.Status.DesiredNumberScheduled {
			return set.ResourceVersion
		}
	case *appsv1.StatefulSet:
		set, err := r.api.AppsV1().StatefulSets(r.namespace).Get(ctx, r.name, metav1.GetOptions{})
		if err == nil && set.Spec.MinReadySeconds > 0 && set.Status.AvailableReplicas < max(*set.Spec.Replicas, set.Status.Replicas) {
			return set.ResourceVersion
		}
	}
	return ""
}

func (r *trial) agrees(holds bool, format string, args ...any) {
	r.Helper()
	if !holds {
		r.Fatalf("the measurement ended its wait, but the cluster has "+format, args...)
	}
}

// statusAgrees lets a status follow the pods, unless only the status can tell that they have been ready for long enough.
func (r *trial) statusAgrees(minReadySeconds int32, read func() (done bool, status any)) {
	r.Helper()
	testcluster.Eventually(r, func() error {
		done, status := read()
		if r.agrees(done || minReadySeconds == 0, "%+v", status); !done {
			return fmt.Errorf("the status stays at %+v", status)
		}
		return nil
	})
}

// breakAndRollBack plants a template whose pods never start, which nothing may pass on, and then takes it back.
func (r *trial) breakAndRollBack() {
	r.setTemplate("broken", `"true"`)
	broken := func(pod corev1.Pod) bool { return pod.Annotations["version"] == "broken" }
	r.deletePods(func(corev1.Pod) bool { return false })
	if status, err := r.m.Confirm(r.Context()); err != nil || status.Met {
		r.Fatalf("a broken template: %+v, %v", status, err)
	}
	r.setTemplate(strconv.Itoa(r.version), "null")
	r.deletePods(broken)
}

// change makes a few random changes, some of them before the rollout of the last has ended, and checks the end.
func (r *trial) change(check func(), changes ...func()) {
	for range 1 + r.IntN(2) {
		if r.oneIn(2) {
			check()
		}
		pick(r.dice, changes...)()
	}
	check()
}

func (r *trial) deployment() {
	d := objects.Deployment(r.namespace, r.name, r.upTo(2))
	d.Spec.MinReadySeconds = r.minReady()
	if surge := r.upTo(2); r.oneIn(4) {
		d.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
	} else {
		d.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{
			MaxSurge: ptr.To(intstr.FromInt32(surge)), MaxUnavailable: ptr.To(intstr.FromInt32(max(r.upTo(1), 1-surge))),
		}
	}
	r.create(d, &d.Spec.Template)
	want := *d.Spec.Replicas
	scale := func(n int32) { want = n; r.patch("spec: {replicas: %d}", n) }
	r.change(func() {
		for _, pod := range r.passes(int(want)) {
			r.agrees(!r.outdated(pod), "%s of an old template", pod.Name)
		}
		r.statusAgrees(d.Spec.MinReadySeconds, func() (bool, any) {
			got, err := r.api.AppsV1().Deployments(r.namespace).Get(r.Context(), r.name, metav1.GetOptions{})
			r.must(err)
			s := got.Status
			return s.ObservedGeneration == got.Generation && s.UpdatedReplicas == want && s.Replicas == want && s.AvailableReplicas == want, s
		})
	}, r.roll, r.roll, func() { scale(r.upTo(3)) }, func() {
		scale(max(want, 1))
		r.breakAndRollBack()
	}, func() {
		r.patch("spec: {paused: true}")
		r.roll()
		r.patch("spec: {paused: false}")
	})
}

func (r *trial) statefulSet() {
	set := objects.StatefulSet(r.namespace, r.name, r.upTo(2))
	set.Spec.MinReadySeconds, set.Spec.PodManagementPolicy = r.minReady(), pick(r.dice, appsv1.ParallelPodManagement, appsv1.OrderedReadyPodManagement)
	onDelete, first, partition, want := r.oneIn(5), pick[int32](r.dice, 0, 0, 7), int32(0), *set.Spec.Replicas
	set.Spec.Ordinals = &appsv1.StatefulSetOrdinals{Start: first}
	if onDelete {
		set.Spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType
	}
	r.create(set, &set.Spec.Template)
	scale := func(n int32) { want = n; r.patch("spec: {replicas: %d}", n) }
	divide := func(at int32) {
		if !onDelete {
			partition = at
			r.patch("spec: {updateStrategy: {rollingUpdate: {partition: %d}}}", at)
		}
	}
	r.change(func() {
		if onDelete {
			r.deletePods(r.outdated)
		}
		for _, pod := range r.passes(int(want)) {
			ordinal, _ := strconv.Atoi(strings.TrimPrefix(pod.Name, r.name+"-"))
			index := int32(ordinal) - first
			r.agrees(0 <= index && index < want && (index < partition || !r.outdated(pod)), "%s of version %s", pod.Name, pod.Annotations["version"])
		}
		r.statusAgrees(set.Spec.MinReadySeconds, func() (bool, any) {
			got, err := r.api.AppsV1().StatefulSets(r.namespace).Get(r.Context(), r.name, metav1.GetOptions{})
			r.must(err)
			s := got.Status
			return s.ObservedGeneration == got.Generation && s.UpdatedReplicas >= want-partition && s.AvailableReplicas >= want, s
		})
	}, r.roll, func() { scale(r.upTo(3)) }, func() {
		divide(r.upTo(3))
		r.roll()
	}, func() {
		first++
		r.patch("spec: {ordinals: {start: %d}}", first)
	}, func() {
		scale(max(want, 1))
		divide(0)
		r.breakAndRollBack()
	})
}

func (r *trial) daemonSet() {
	set := objects.DaemonSet(r.namespace, r.name)
	set.Spec.MinReadySeconds = r.minReady()
	onDelete, surge := r.oneIn(5), r.upTo(1)
	if onDelete {
		set.Spec.UpdateStrategy.Type = appsv1.OnDeleteDaemonSetStrategyType
	} else {
		set.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateDaemonSet{
			MaxSurge: ptr.To(intstr.FromInt32(surge)), MaxUnavailable: ptr.To(intstr.FromInt32((1 - surge) * (1 + r.upTo(1)))),
		}
	}
	// The shared cluster has two nodes in each of the zones 0 to 2.
	zone := r.upTo(3)
	set.Spec.Template.Spec.NodeSelector = map[string]string{corev1.LabelTopologyZone: fmt.Sprint("zone-", zone)}
	r.create(set, &set.Spec.Template)
	move := func(to int32) {
		zone = to
		r.patch("spec: {template: {spec: {nodeSelector: {%s: zone-%d}}}}", corev1.LabelTopologyZone, to)
	}
	outdated := func(pod corev1.Pod) bool {
		return r.outdated(pod) || pod.Spec.NodeSelector[corev1.LabelTopologyZone] != fmt.Sprint("zone-", zone)
	}
	r.change(func() {
		if onDelete {
			r.deletePods(outdated)
		}
		want, nodes := []int32{2, 2, 2, 0}[zone], map[string]bool{}
		for _, pod := range r.passes(int(want)) {
			r.agrees(!outdated(pod) && !nodes[pod.Spec.NodeName], "%s of an old template, or as the second on its node", pod.Name)
			nodes[pod.Spec.NodeName] = true
		}
		r.statusAgrees(set.Spec.MinReadySeconds, func() (bool, any) {
			got, err := r.api.AppsV1().DaemonSets(r.namespace).Get(r.Context(), r.name, metav1.GetOptions{})
			r.must(err)
			s := got.Status
			return s.ObservedGeneration == got.Generation && s.DesiredNumberScheduled == want && s.UpdatedNumberScheduled == want && s.NumberAvailable == want, s
		})
	}, r.roll, r.roll, func() { move(r.upTo(3)) }, func() {
		move(zone % 3)
		r.breakAndRollBack()
	})
}

// A Job's status names no generation, so each change waits for the one before.
func (r *trial) job() {
	job := objects.Job(r.namespace, r.name, r.upTo(2), 1+r.upTo(2))
	spec := &job.Spec
	spec.BackoffLimit, spec.Suspend = ptr.To(int32(0)), ptr.To(r.oneIn(5))
	spec.PodReplacementPolicy = ptr.To(pick(r.dice, batchv1.Failed, batchv1.TerminatingOrFailed))
	switch r.IntN(6) {
	case 0:
		spec.Completions = nil
	case 1:
		spec.CompletionMode, spec.BackoffLimit, spec.BackoffLimitPerIndex = ptr.To(batchv1.IndexedCompletion), nil, ptr.To(int32(0))
		spec.MaxFailedIndexes = ptr.To(int32(0))
	case 2:
		spec.CompletionMode = ptr.To(batchv1.IndexedCompletion)
		spec.SuccessPolicy = &batchv1.SuccessPolicy{Rules: []batchv1.SuccessPolicyRule{{SucceededCount: ptr.To(int32(1))}}}
	case 3:
		spec.BackoffLimit, spec.PodReplacementPolicy = nil, nil
		spec.PodFailurePolicy = &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
			Action: batchv1.PodFailurePolicyActionFailJob, OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: "Broken", Status: corev1.ConditionTrue}},
		}}}
	}
	r.create(job, &spec.Template)
	var succeeded int32
	want := min(*spec.Parallelism, podsLeft(spec, 0))
	for changes := 2; ; changes-- {
		if *spec.Suspend {
			want = 0
		}
		pods := r.passes(int(want))
		complete := succeeded > 0 && want == 0 && podsLeft(spec, succeeded) == 0
		// The count of active pods can go back for a moment, when the controller syncs again on a stale cache.
		r.statusAgrees(0, func() (bool, any) {
			got, err := r.api.BatchV1().Jobs(r.namespace).Get(r.Context(), r.name, metav1.GetOptions{})
			r.must(err)
			s := got.Status
			uncounted := ptr.Deref(s.UncountedTerminatedPods, batchv1.UncountedTerminatedPods{}).Succeeded
			r.agrees(s.Succeeded+int32(len(uncounted)) == succeeded && complete == (s.CompletionTime != nil), "%+v", s)
			return s.Active == want, s
		})
		if complete || changes == 0 {
			return
		}
		switch choice := r.IntN(4); {
		case choice == 0 && succeeded == 0:
			*spec.Suspend = !*spec.Suspend
			r.patch("spec: {suspend: %v}", *spec.Suspend)
		case want == 0 || choice == 1 && succeeded == 0:
			*spec.Suspend, *spec.Parallelism = false, 1+r.upTo(2)
			r.patch("spec: {suspend: false, parallelism: %d}", *spec.Parallelism)
		case choice == 2:
			r.failsWith(&pods[0])
			return
		default:
			succeeded++
			r.client.Patch(&pods[0], "status: {phase: Succeeded}", "status")
		}
		want = min(*spec.Parallelism, podsLeft(spec, succeeded))
	}
}

// podsLeft is how many more pods a Job can run, when so many have succeeded.
func podsLeft(spec *batchv1.JobSpec, succeeded int32) int32 {
	switch {
	case spec.Completions == nil:
		return *spec.Parallelism - succeeded
	case spec.SuccessPolicy != nil && succeeded > 0:
		return 0
	default:
		return *spec.Completions - succeeded
	}
}

// failsWith fails a pod, which each of the Jobs takes for its end. Half of them are gone by the gather.
func (r *trial) failsWith(pod *corev1.Pod) {
	vanishes := r.oneIn(2)
	if vanishes {
		r.patch("spec: {ttlSecondsAfterFinished: 0}")
	}
	r.client.Patch(pod, `status: {phase: Failed, conditions: [{type: Broken, status: "True"}]}`, "status")
	if vanishes {
		testcluster.Eventually(r, func() error {
			if _, err := r.api.BatchV1().Jobs(r.namespace).Get(r.Context(), r.name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
				return fmt.Errorf("the Job is still there: %w", err)
			}
			return nil
		})
		r.object = nil
	}
	resulttest.Check(r, resulttest.Gather(r, r.m), reports.Fail, "failed == 1")
}
