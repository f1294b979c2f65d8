package scenarios_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/hack/testobjects"
	"github.com/plimsoll/plimsoll/internal/dra"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios"
)

// deviceCluster is a cluster of one plain node, and of nic-0, which has one device of nic.example.com.
type deviceCluster struct {
	*WithT
	clusters.Cluster
	t      *testing.T
	client *testobjects.Client
}

func TestDevices(t *testing.T) {
	t.Parallel()
	cluster := testcluster.New(t, clusters.Spec{Nodes: 1, NodeGroups: []clusters.NodeGroup{{
		Name: "nic", Count: 1, Labels: map[string]string{"pool": "nic"}, Taints: []string{"nic:NoSchedule"},
		Devices: []clusters.Devices{{Driver: "nic.example.com", Count: 1, Attributes: map[string]any{"lanes": 4}}},
	}}})
	// The parts run in turn, as the driver's pods would go to the node that the first part adds and deletes.
	part := func(name string, test func(deviceCluster)) {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			g.SetDefaultEventuallyTimeout(2 * time.Minute)
			g.SetDefaultEventuallyPollingInterval(100 * time.Millisecond)
			test(deviceCluster{g, cluster, t, testobjects.NewClient(t, cluster.Config())})
		})
	}
	part("a node group publishes them", nodeGroupPublishes)
	part("a cluster without them is refused", clusterWithoutDevicesIsRefused)
	part("DRATestDriver is not installed on real nodes", driverIsNotInstalledOnRealNodes)
	part("DRATestDriver is played", driverIsPlayed)
}

func ofKind(kind string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: dra.Object{"apiVersion": dra.APIVersion, "kind": kind}}
}

func (c deviceCluster) slicesOf(driver string) []unstructured.Unstructured {
	return c.client.List(ofKind(dra.Slices.Kind), dra.SliceLabel+"="+driver)
}

// startPod creates a pod with a claim of its own, and returns a function that tells how far the pod has come.
func (c deviceCluster) startPod(namespace, name, node string) (pod *corev1.Pod, state func() string) {
	claim := testobjects.ResourceClaim(namespace, name)
	selector := dra.Object{"cel": dra.Object{"expression": "device.attributes['nic.example.com'].lanes == 4"}}
	request := dra.Object{"name": "nic", "exactly": dra.Object{"deviceClassName": "nic.example.com", "selectors": []any{selector}}}
	c.Expect(unstructured.SetNestedSlice(claim.Object, []any{request}, "spec", "devices", "requests")).To(Succeed())
	pod = testobjects.Pod(namespace, name)
	pod.Spec.NodeName = node
	pod.Spec.Tolerations = []corev1.Toleration{{Key: "nic", Operator: corev1.TolerationOpExists}}
	pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "nic", ResourceClaimName: &name}}
	c.client.Create(claim, pod)

	pods := corev1client.NewForConfigOrDie(c.Config()).Pods(namespace)
	return pod, func() string {
		live, err := pods.Get(c.t.Context(), name, metav1.GetOptions{})
		c.Expect(err).NotTo(HaveOccurred())
		return fmt.Sprint(live.Status.Phase, " on ", live.Spec.NodeName, live.Status.Conditions, live.Status.ContainerStatuses)
	}
}

func nodeGroupPublishes(c deviceCluster) {
	c.Expect(c.slicesOf("nic.example.com")).To(HaveLen(1), "when the cluster is ready")
	namespace := testcluster.Namespace(c.t, c.Cluster)
	first, firstState := c.startPod(namespace, "first", "")
	c.Eventually(firstState).Should(HavePrefix("Running on nic-0"))
	_, secondState := c.startPod(namespace, "second", "")
	c.Eventually(secondState).Should(ContainSubstring("cannot allocate all claims"))
	_, pinnedState := c.startPod(namespace, "pinned", "nic-0")
	c.Eventually(pinnedState).Should(And(HavePrefix("Pending"), ContainSubstring("ResourceClaim pinned is not allocated")))
	c.client.Delete(first)
	c.Eventually(secondState).Should(HavePrefix("Running on nic-0"), "once the device is free")

	c.Expect(c.Cluster.(clusters.NodeAdder).AddNodes(c.t.Context(), []string{"late"}, map[string]string{"pool": "nic"})).To(Succeed())
	c.Expect(c.slicesOf("nic.example.com")).To(HaveLen(2))
	_, thirdState := c.startPod(namespace, "third", "")
	c.Eventually(thirdState).Should(HavePrefix("Running on late"))

	deleted := c.slicesOf("nic.example.com")[0]
	c.client.Delete(&deleted)
	c.Eventually(c.slicesOf).WithArguments("nic.example.com").Should(HaveLen(2), "a slice that was deleted is published again")
	c.client.Delete(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "late"}})
	c.Eventually(c.slicesOf).WithArguments("nic.example.com").Should(HaveLen(1), "a slice goes with its node")
}

// run gives the config a namespace PREFIX-1 that is there already, which spares the seconds of deleting one.
func (c deviceCluster) run(config string) *reports.Report {
	namespace := testcluster.Namespace(c.t, c.Cluster)
	c.client.Create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace + "-1"}})
	config += "namespace: {prefix: PREFIX, enableExistingNamespaces: true}\n"
	path := filepath.Join(c.t.TempDir(), "config.yaml")
	c.Expect(os.WriteFile(path, []byte(strings.ReplaceAll(config, "PREFIX", namespace)), 0o600)).To(Succeed())
	scenario, err := scenarios.Load(path, scenarios.LoadOptions{})
	c.Expect(err).NotTo(HaveOccurred())
	report, err := scenarios.Run(c.t.Context(), scenario, scenarios.RunOptions{Cluster: c.Cluster, Log: func(line string) { c.t.Log(line) }})
	c.Expect(err).NotTo(HaveOccurred())
	return report
}

// gpuJob has pods that each take all eight devices of the one node that has any.
func gpuJob(name, sleep string, pods int) string {
	return fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: %s}, spec: {parallelism: %d, completions: %[2]d, template: {spec: {
      restartPolicy: Never,
      resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}], containers: [{name: main, image: sleep, args: [%s]}]}}}}`, name, pods, sleep)
}

// withRealNode says that one of its nodes is real.
type withRealNode struct{ clusters.Cluster }

func (c withRealNode) Info() reports.Cluster {
	info := c.Cluster.Info()
	info.SimulatedNodes--
	return info
}

func driverIsNotInstalledOnRealNodes(c deviceCluster) {
	c.Cluster = withRealNode{c.Cluster}
	report := c.run("name: real\ndependencies: [{Method: DRATestDriver}]\nsteps: [{sleep: 1ms}]\n")
	c.Expect(report.Verdict).To(Equal(reports.Inconclusive))
	c.Expect(report.Steps[0].Reason).To(ContainSubstring("install dra-example-driver first"))
}

func driverIsPlayed(c deviceCluster) {
	report := c.run(`name: driver
dependencies: [{name: driver, Method: DRATestDriver, Params: {WorkerNodeCount: 1, Namespace: PREFIX-driver}, Timeout: 2m}]
steps:
- measurements:
  - {Identifier: jobs, Method: WaitForFinishedJobs, Params: {action: start, namespace: PREFIX-1}}
  - {Identifier: claims, Method: ResourceClaimAllocationLatency, Params: {action: start, namespace: PREFIX-1}}
- apply:
    manifest:
    - apiVersion: resource.k8s.io/v1
      kind: ResourceClaimTemplate
      metadata: {name: gpu}
      spec: {spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu.example.com, count: 8, selectors: [{cel: {expression:
        "device.capacity['gpu.example.com'].memory == quantity('80Gi') && device.attributes['gpu.example.com'].driverVersion.major() == 1"}}]}}]}}}
    - ` + gpuJob("brief", "10ms", 2) + `
- measurements: [{Identifier: jobs, Method: WaitForFinishedJobs, Params: {action: gather, timeout: 2m}}]
- measurements: [{Identifier: claims, Method: ResourceClaimAllocationLatency, Params: {action: gather}}]
- apply: {manifest: ` + gpuJob("long", "1h", 2) + `}
- measurements:
  - Method: WaitForGenericK8sObjects
    Params: {objectVersion: v1, objectResource: pods, namespaceRange: {min: 1, max: 1}, labelSelector: job-name=long,
      successfulConditions: [Ready=True, PodScheduled=False], minDesiredObjectCount: 2, timeout: 2m}
- measurements: [{Identifier: claims, Method: ResourceClaimAllocationLatency, Params: {action: gather, timeout: 2s}}]
`)
	results := slices.DeleteFunc(report.Measurements, func(r reports.Result) bool { return r.Identifier != "claims" })
	c.Expect(results).To(HaveLen(2), report.Reason)
	enough, tooFew := results[0], results[1]
	c.Expect(enough.Verdict).To(Equal(reports.Pass), enough.Reason)
	c.Expect(enough.Metrics).To(ContainElements(
		And(HaveField("Name", "allocated"), HaveField("Value", 2.0)), HaveField("Name", "pod_create_to_claim_create.p99")))
	c.Expect(tooFew.Verdict).To(Equal(reports.Fail))
	c.Expect(tooFew.Reason).To(MatchRegexp(`found 1\b.*claims that wait for devices.*-1/long-\w+-gpu-\w+`))

	c.Eventually(c.slicesOf).WithArguments("gpu.example.com").Should(BeEmpty(), "the driver goes with the run")
	c.Expect(c.client.List(ofKind(dra.Classes.Kind), "")).To(HaveLen(1), "only the node group's class stays")
}

func clusterWithoutDevicesIsRefused(c deviceCluster) {
	kubeconfig, err := c.Kubeconfig()
	c.Expect(err).NotTo(HaveOccurred())
	path := filepath.Join(c.t.TempDir(), "kubeconfig")
	c.Expect(os.WriteFile(path, kubeconfig, 0o600)).To(Succeed())
	report := c.run(`name: lacking
clusters: [{kubeconfig: ` + path + `, nodeGroups: [{name: a, count: 1, devices: [{driver: nic.example.com, count: 1}, {driver: tpu.example.com, count: 1}]}]}]
steps: [{name: never, sleep: 1ms}]
`)
	c.Expect(report.Verdict).To(Equal(reports.Inconclusive))
	c.Expect(report.Steps[0].Reason).To(ContainSubstring("has no devices of tpu.example.com"))
	c.Expect(report.Steps[1].Verdict).NotTo(Equal(reports.Pass), "the run ends there")
}

func TestMistakesInADependency(t *testing.T) {
	for dependency, want := range map[string]string{
		"Method: DRADriver": "config.yaml:2: unknown dependency method",
		"Method: DRATestDriver, Params: {Manifests: other}":           `config.yaml:2: DRATestDriver has no Manifests "other"`,
		"Method: DRATestDriver, Params: {Namespace: A_b}":             "config.yaml:2: Namespace",
		"Method: DRATestDriver, Params: {ExtendedResourceName: a b}":  "config.yaml:2: ExtendedResourceName",
		"Method: DRATestDriver, Params: {ExtendedResourcName: a.b/c}": "did you mean",
	} {
		path := filepath.Join(t.TempDir(), "config.yaml")
		if err := os.WriteFile(path, []byte("name: a\ndependencies: [{"+dependency+"}]\nsteps: [{sleep: 1s}]"), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := scenarios.Load(path, scenarios.LoadOptions{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", dependency, err, want)
		}
	}
}
