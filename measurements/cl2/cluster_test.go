package cl2

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedbatchv1 "k8s.io/client-go/kubernetes/typed/batch/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/hack/testobjects"
	"github.com/plimsoll/plimsoll/internal/testing/faultproxy"
	"github.com/plimsoll/plimsoll/reports"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

// onShared returns an environment on the shared cluster, a client, and a namespace of the test's own.
func onShared(t *testing.T) (*framework.Env, typedcorev1.CoreV1Interface, string) {
	t.Parallel()
	cluster := testcluster.Shared(t)
	env, err := framework.NewEnv(cluster.Config(), framework.EnvOptions{Cluster: cluster, OutputDir: t.TempDir(), PrivateDir: t.TempDir()})
	check(t, err)
	t.Cleanup(env.Close)
	return env, typedcorev1.NewForConfigOrDie(env.Config()), testcluster.Namespace(t, cluster)
}

func podOf(image string) corev1.PodSpec {
	return corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{Name: "c", Image: image}}}
}

func TestRealJobsAndGenericObjects(t *testing.T) {
	env, _, ns := onShared(t)
	wait, latency := begin(t, env, finishedJobsName, "namespace: "+ns), begin(t, env, jobLatencyName, "namespace: "+ns)
	create := func(namespace, name, image string) {
		job := &batchv1.Job{ObjectMeta: named(namespace, name), Spec: batchv1.JobSpec{Template: corev1.PodTemplateSpec{Spec: podOf(image)}}}
		job.Labels = map[string]string{"test": ns}
		_, err := typedbatchv1.NewForConfigOrDie(env.Config()).Jobs(namespace).Create(t.Context(), job, metav1.CreateOptions{})
		check(t, err)
	}
	create(ns, "short", "sleep")
	wait.gives(reports.Pass, "", values{"complete": 1})
	if m, _ := latency.gives(reports.Pass, "", nil).Metric("start_to_complete.max"); m.Samples != 1 {
		t.Errorf("got %+v", m)
	}
	create(ns, "endless", "pause")
	begin(t, env, finishedJobsName, "timeout: 100ms, namespace: "+ns).gives(reports.Fail, ns+"/endless", values{"complete": 1})

	jobs := "objectGroup: batch, objectVersion: v1, objectResource: jobs, labelSelector: test=" + ns
	all := jobs + ", namespaceRange: {allNamespaces: true}"
	begin(t, env, genericObjectsName, all+", minDesiredObjectCount: 2").gives(reports.Pass, "", values{"ready": 2})
	begin(t, env, genericObjectsName, all+", minDesiredObjectCount: 1, successfulConditions: [Complete=True]").gives(reports.Pass, "", values{"ready": 1, "unready": 1})
	begin(t, env, genericObjectsName, all+", minDesiredObjectCount: 1, failedConditions: [Complete=True]").gives(reports.Fail, "short (Complete=True)", values{"failed": 1})
	begin(t, env, genericObjectsName, jobs+", minDesiredObjectCount: 1, timeout: 2s").gives(reports.Fail, "found 0", nil)
	begin(t, env, genericObjectsName, "objectVersion: v1, objectResource: none, minDesiredObjectCount: 0, timeout: 2s").gives(reports.Fail, `no resource "none"`, nil)
}

func TestRealJobThatIsDeletedJustBeforeTheWait(t *testing.T) {
	env, _, ns := onShared(t)
	jobs := typedbatchv1.NewForConfigOrDie(env.Config()).Jobs(ns)
	create := func(image string) string {
		job, err := jobs.Create(t.Context(), &batchv1.Job{
			ObjectMeta: metav1.ObjectMeta{GenerateName: image + "-"}, Spec: batchv1.JobSpec{Template: corev1.PodTemplateSpec{Spec: podOf(image)}},
		}, metav1.CreateOptions{})
		check(t, err)
		return job.Name
	}
	wait := begin(t, env, finishedJobsName, "namespace: "+ns)
	create("sleep")
	wait.gives(reports.Pass, "", nil)
	check(t, jobs.Delete(t.Context(), create("pause"), metav1.DeleteOptions{PropagationPolicy: ptr.To(metav1.DeletePropagationBackground)}))
	wait.gives(reports.Pass, "", values{"abandoned": 1})
}

func TestRealGenericObjectsWithAnOddStatus(t *testing.T) {
	env, _, ns := onShared(t)
	client, group := testobjects.NewClient(t, env.Config()), ns+".example.com"
	params := "objectGroup: " + group + ", objectVersion: v1, objectResource: databases, namespaceRange: {allNamespaces: true}, " +
		"minDesiredObjectCount: 1, successfulConditions: [Ready=True], failedConditions: [Broken=True], timeout: "
	early := begin(t, env, genericObjectsName, params+"2m")
	client.Define(group, "Database")
	object := testobjects.Custom(group, "Database", ns, "a", 1)
	client.Create(object)
	client.Patch(object, "spec: {size: 2}")
	client.Patch(object, `status: {observedGeneration: "2", conditions: [{type: Ready, status: true}]}`, "status")
	early.gives(reports.Pass, "", values{"ready": 1})

	client.Patch(object, `status: {observedGeneration: "1"}`, "status")
	begin(t, env, genericObjectsName, params+"50ms").gives(reports.Fail, "of generation 1, not 2", nil)
	client.Patch(object, `status: {observedGeneration: 6d8f7b}`, "status")
	begin(t, env, genericObjectsName, params+"50ms").gives(reports.Inconclusive, "not a generation", nil)
	client.Patch(object, `status: {observedGeneration: 2, conditions: [{type: Ready, status: "True"}, {type: Broken, status: "True"}]}`, "status")
	begin(t, env, genericObjectsName, params+"50ms").gives(reports.Fail, "a (Broken=True)", nil)
}

func TestNamespaceRanges(t *testing.T) {
	t.Parallel()
	r := &namespaceRange{Min: 2, Max: 3}
	for namespace, want := range map[string]bool{"run-2": true, "run-3": true, "run-1": false, "run-4": false, "run-02": false, "other-2": false, "": false} {
		if r.contains(namespace, "run") != want {
			t.Errorf("%q: want %t", namespace, want)
		}
	}
}

func TestRealNodesClaimsAndServices(t *testing.T) {
	env, core, ns := onShared(t)
	nodes := fmt.Sprintf("minDesiredNodeCount: %d, maxDesiredNodeCount: 99", testcluster.SharedNodes)
	begin(t, env, nodesName, nodes).gives(reports.Pass, "", nil)
	begin(t, env, nodesName, nodes+", timeout: 50ms, fieldSelector: metadata.name=node-0").gives(reports.Fail, "found 1 of 1", nil)
	begin(t, env, nodeHealthName, "threshold: 0").gives(reports.Pass, "", values{"unhealthy.max": 0})
	begin(t, env, nodeHealthName, "fieldSelector: metadata.name=absent").gives(reports.Inconclusive, "no node", nil)

	services := begin(t, env, serviceLatencyName, "namespace: "+ns)
	_, err := core.Services(ns).Create(t.Context(), &corev1.Service{
		ObjectMeta: named(ns, "web"), Spec: corev1.ServiceSpec{Selector: map[string]string{"app": "web"}, Ports: []corev1.ServicePort{{Port: 80}}},
	}, metav1.CreateOptions{})
	check(t, err)
	_, err = core.PersistentVolumeClaims(ns).Create(t.Context(), &corev1.PersistentVolumeClaim{ObjectMeta: named(ns, "data"), Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}}, metav1.CreateOptions{})
	check(t, err)
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "web", Labels: map[string]string{"app": "web"}}, Spec: podOf("pause")}
	pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}}}
	_, err = core.Pods(ns).Create(t.Context(), pod, metav1.CreateOptions{})
	check(t, err)

	begin(t, env, claimsName, "desiredPVCCount: 1, timeout: 2m, namespace: "+ns).gives(reports.Pass, "", nil)
	begin(t, env, claimsName, "desiredPVCCount: 2, timeout: 50ms, namespace: "+ns).gives(reports.Fail, "found 1", nil)
	begin(t, env, volumesName, "desiredPVCount: 1, timeout: 50ms, provisioner: nobody").gives(reports.Fail, "found 0", nil)
	check(t, services.act("waitForReady", "waitTimeout: 2m"))
	services.gives(reports.Pass, "", values{"unfinished": 0})
	if services.act("waitForDeletion", "waitTimeout: 50ms") == nil {
		t.Error("the Service was taken for deleted")
	}
	services.gives(reports.Fail, "still exist: "+ns+"/web", nil)
}

func TestRealControlPlaneMethods(t *testing.T) {
	env, core, ns := onShared(t)
	const trackers = "systemPodMetricsEnabled: true, enableRestartCountCheck: true, clusterOOMsTrackerEnabled: true"
	bundle := begin(t, env, testMetricsName, trackers)
	calls := begin(t, env, responsivenessName, "singleResourceThreshold: 1m, enableViolations: true")
	r := bundle.gives(reports.Pass, "", values{"restarts{component=scheduler}": 0})
	if !slices.ContainsFunc(r.Checks, func(c reports.Check) bool { return c.Metric == "ooms" && c.Verdict == reports.Skipped }) {
		t.Errorf("the limit on OOM kills is not among the skips: %+v", r.Checks)
	}

	pod := &corev1.Pod{ObjectMeta: named("kube-system", ns), Spec: podOf("pause")}
	pod.Annotations = map[string]string{testcluster.ManualStatus: "true"}
	testcluster.Eventually(t, func() error { // until the namespace has its service account
		_, err := core.Pods(pod.Namespace).Create(t.Context(), pod, metav1.CreateOptions{})
		return err
	})
	patch := `{"status":{"containerStatuses":[{"name":"c","restartCount":1,"lastState":{"terminated":{"exitCode":137,"reason":"OOMKilled"}}}]}}`
	_, err := core.Pods(pod.Namespace).Patch(t.Context(), ns, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, "status")
	check(t, err)
	_, err = core.Events("default").Create(t.Context(), oomEvent("default", ns, "etcd", 1), metav1.CreateOptions{})
	check(t, err)
	bundle.gives(reports.Fail, "with 0 allowed: OOMKilled; etcd was killed on node-0", values{"ooms": 1})
	check(t, bundle.act(unpauseSystemPods, ""))
	bundle.gives(reports.Fail, "", values{"container_restarts{container=c}": 0})
	calls.gives(reports.Pass, "", values{"unseen": 0})
}

func TestRealAvailability(t *testing.T) {
	shared, _, _ := onShared(t)
	proxy := faultproxy.New(t, shared.Config())
	env, err := framework.NewEnv(proxy.Config(), framework.EnvOptions{})
	check(t, err)
	t.Cleanup(env.Close)
	const params = "pollFrequency: 50ms, threshold: 100, hostPollTimeoutSeconds: 60, hostPollExecTimeoutSeconds: 10"
	watching, paused := begin(t, env, availabilityName, params), begin(t, env, availabilityName, params)
	watching.gives(reports.Pass, "", values{"availability": 1, "outage.max": 0})
	time.Sleep(50 * time.Millisecond) // a pause must leave one pollFrequency
	check(t, paused.act("pause", params))
	proxy.Refuse(http.StatusInternalServerError, 1<<20)
	watching.gives(reports.Fail, "probes failed", nil)
	proxy.Heal()
	paused.gives(reports.Pass, "", nil) // its probe outlasts any that was refused
	check(t, paused.act("unpause", params))
	paused.gives(reports.Pass, "", values{"availability": 1})
}

func TestRealAvailabilityThatIsPausedThroughoutIsNoPass(t *testing.T) {
	env, _, _ := onShared(t)
	const params = "pollFrequency: 1h, threshold: 100, hostPollTimeoutSeconds: 60, hostPollExecTimeoutSeconds: 10"
	m := begin(t, env, availabilityName, params)
	m.gives(reports.Pass, "", nil)
	check(t, m.act("pause", params))
	m.gives(reports.Inconclusive, "paused for all but", nil)
	check(t, m.act("unpause", params))
	m.gives(reports.Inconclusive, "paused for all but", nil)
}

func TestRealExec(t *testing.T) {
	env, _, _ := onShared(t)
	options := env.Options()
	marker := filepath.Join(t.TempDir(), "ran")
	begin(t, env, execName, "command: [grep, server, $KUBECONFIG]").gives(reports.Pass, "", values{"attempts": 1})
	logs, _ := filepath.Glob(filepath.Join(options.OutputDir, "exec-*.log"))
	if output, err := os.ReadFile(logs[0]); err != nil || !strings.Contains(string(output), env.Config().Host) {
		t.Errorf("got %q, %v", output, err)
	}
	begin(t, env, execName, fmt.Sprintf("command: [sh, -c, '! mkdir %s'], retries: 3, backoffDelay: 1ms", marker)).gives(reports.Pass, "", values{"attempts": 2})
	begin(t, env, execName, "command: [sh, -c, exit 3], retries: 2, backoffDelay: 0s").gives(reports.Fail, "exit status 3", values{"attempts": 2})
	begin(t, env, execName, "command: [sleep, 600], timeout: 50ms").gives(reports.Fail, "still running", nil)
	if left, err := os.ReadDir(options.PrivateDir); len(left) > 0 || err != nil {
		t.Error(errors.Join(fmt.Errorf("left %v", left), err))
	}
}
