package local_test

import (
	"fmt"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	batchv1client "k8s.io/client-go/kubernetes/typed/batch/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/hack/testcluster"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func sharedNamespace(t *testing.T) (*corev1client.CoreV1Client, string) {
	t.Helper()
	cluster := testcluster.Shared(t)
	return corev1client.NewForConfigOrDie(cluster.Config()), testcluster.Namespace(t, cluster)
}

func newPod(name string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "example.invalid/app"}}},
	}
}

func newClaim(name string) *corev1.PersistentVolumeClaim {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: name}}
	claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	claim.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
	return claim
}

func isReady(pod *corev1.Pod) bool {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady {
			return c.Status == corev1.ConditionTrue
		}
	}
	return false
}

func awaitPod(t *testing.T, pods corev1client.PodInterface, name string, good func(*corev1.Pod) bool) (pod *corev1.Pod) {
	t.Helper()
	testcluster.Eventually(t, func() (err error) {
		if pod, err = pods.Get(t.Context(), name, metav1.GetOptions{}); err == nil && !good(pod) {
			err = fmt.Errorf("pod %s has status %+v", name, pod.Status)
		}
		return err
	})
	return pod
}

func awaitGone[T any](t *testing.T, get func() (T, error)) {
	t.Helper()
	testcluster.Eventually(t, func() error {
		if object, err := get(); !apierrors.IsNotFound(err) {
			return fmt.Errorf("still there: %v (%v)", object, err) //nolint:errorlint // err may be nil
		}
		return nil
	})
}

func TestPodsStartWithAddressesOfTheirOwnAndGo(t *testing.T) {
	t.Parallel()
	core, ns := sharedNamespace(t)
	pods := core.Pods(ns)
	always := corev1.ContainerRestartPolicyAlways
	names := []string{"a", "b", "123", "true"}
	for _, name := range names {
		pod := newPod(name)
		pod.Spec.InitContainers = []corev1.Container{{Name: "init", Image: "a: {b}"}, {Name: "side", Image: "x", RestartPolicy: &always}}
		must(pods.Create(t.Context(), pod, metav1.CreateOptions{}))(t)
	}
	seen := map[string]bool{"": true}
	for _, name := range names {
		status := awaitPod(t, pods, name, isReady).Status
		if seen[status.PodIP] || len(status.PodIPs) != 1 || status.HostIP == "" || status.Phase != corev1.PodRunning {
			t.Errorf("pod %s: %+v", name, status)
		}
		seen[status.PodIP] = true
		if init := status.InitContainerStatuses; len(init) != 2 || init[0].State.Terminated == nil || init[1].State.Running == nil {
			t.Errorf("init containers of %s: %+v", name, init)
		}
	}
	// The grace period is far longer than the wait, so only the simulated kubelet can finish this.
	must(0, pods.Delete(t.Context(), "a", *metav1.NewDeleteOptions(3600)))(t)
	awaitGone(t, func() (*corev1.Pod, error) { return pods.Get(t.Context(), "a", metav1.GetOptions{}) })
}

func TestReadinessGatesAndManualStatus(t *testing.T) {
	t.Parallel()
	core, ns := sharedNamespace(t)
	pods := core.Pods(ns)
	manual, gated := newPod("manual"), newPod("gated")
	manual.Annotations, manual.Spec.NodeName = map[string]string{testcluster.ManualStatus: "true"}, "node-0"
	gated.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: "example.com/gate"}}
	must(pods.Create(t.Context(), manual, metav1.CreateOptions{}))(t)
	must(pods.Create(t.Context(), gated, metav1.CreateOptions{}))(t)

	if isReady(awaitPod(t, pods, "gated", func(p *corev1.Pod) bool { return p.Status.Phase == corev1.PodRunning })) {
		t.Error("Ready before its gate opened")
	}
	for _, status := range []string{"True", "False"} {
		patch := fmt.Appendf(nil, `{"status":{"conditions":[{"type":"example.com/gate","status":%q}]}}`, status)
		must(pods.Patch(t.Context(), "gated", types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status"))(t)
		awaitPod(t, pods, "gated", func(p *corev1.Pod) bool { return isReady(p) == (status == "True") })
	}
	if phase := must(pods.Get(t.Context(), "manual", metav1.GetOptions{}))(t).Status.Phase; phase != corev1.PodPending {
		t.Errorf("the manual pod is %s", phase)
	}
}

func TestJobsCompleteUnlessTheyPause(t *testing.T) {
	t.Parallel()
	core, ns := sharedNamespace(t)
	jobs := batchv1client.NewForConfigOrDie(testcluster.Shared(t).Config()).Jobs(ns)
	run := func(name, image string, done func(batchv1.JobStatus) bool) {
		t.Helper()
		if image != "" {
			job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: name}}
			job.Spec.PodReplacementPolicy = ptr.To(batchv1.Failed)
			job.Spec.Template.Spec = corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{Name: "main", Image: image}}}
			must(jobs.Create(t.Context(), job, metav1.CreateOptions{}))(t)
		}
		testcluster.Eventually(t, func() error {
			if status := must(jobs.Get(t.Context(), name, metav1.GetOptions{}))(t).Status; !done(status) {
				return fmt.Errorf("job %s: %+v", name, status)
			}
			return nil
		})
	}
	run("pause", "example.invalid/pause:3.10", func(s batchv1.JobStatus) bool { return s.Ready != nil && *s.Ready == 1 })
	began := time.Now()
	run("work", "example.invalid/pause/worker:1", func(s batchv1.JobStatus) bool { return s.Succeeded == 1 })
	if took := time.Since(began); took < time.Second {
		t.Errorf("a job of 1s took %s", took)
	}
	paused := metav1.ListOptions{LabelSelector: "job-name=pause"}
	if pods := must(core.Pods(ns).List(t.Context(), paused))(t).Items; len(pods) != 1 || !isReady(&pods[0]) {
		t.Fatalf("the pause job's pods: %+v", pods)
	}
	must(0, core.Pods(ns).DeleteCollection(t.Context(), metav1.DeleteOptions{}, paused))(t)
	run("pause", "", func(s batchv1.JobStatus) bool { return s.Failed == 1 })
}

func TestClaimsBindAndTheirVolumesGo(t *testing.T) {
	t.Parallel()
	core, ns := sharedNamespace(t)
	claims := core.PersistentVolumeClaims(ns)
	must(claims.Create(t.Context(), newClaim("data"), metav1.CreateOptions{}))(t)
	pod := newPod("user")
	pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"},
	}}}
	must(core.Pods(ns).Create(t.Context(), pod, metav1.CreateOptions{}))(t)
	awaitPod(t, core.Pods(ns), "user", isReady)

	volume := must(claims.Get(t.Context(), "data", metav1.GetOptions{}))(t).Spec.VolumeName
	must(core.PersistentVolumes().Get(t.Context(), volume, metav1.GetOptions{}))(t)
	must(0, core.Pods(ns).Delete(t.Context(), "user", metav1.DeleteOptions{}))(t)
	must(0, claims.Delete(t.Context(), "data", metav1.DeleteOptions{}))(t)
	awaitGone(t, func() (*corev1.PersistentVolume, error) {
		return core.PersistentVolumes().Get(t.Context(), volume, metav1.GetOptions{})
	})
}
