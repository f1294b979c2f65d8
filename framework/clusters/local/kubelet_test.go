package local_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/version"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	storagev1client "k8s.io/client-go/kubernetes/typed/storage/v1"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/hack/testcluster"
)

func TestADeletedPodEndsUnderItsFinalizer(t *testing.T) {
	t.Parallel()
	core, ns := sharedNamespace(t)
	pods := core.Pods(ns)
	for name, c := range map[string]struct {
		delay    string
		atLeast  time.Duration
		phase    corev1.PodPhase
		exitCode int32
	}{
		"slow":     {"500ms", 500 * time.Millisecond, corev1.PodSucceeded, 0},
		"stubborn": {"1h", 2 * time.Second, corev1.PodFailed, 137},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := NewWithT(t)
			pod := newPod(name)
			pod.Finalizers, pod.Annotations = []string{"example.com/hold"}, map[string]string{"plimsoll.dev/termination-delay": c.delay}
			must(pods.Create(t.Context(), pod, metav1.CreateOptions{}))(t)
			awaitPod(t, pods, name, isReady)
			began := time.Now()
			g.Expect(pods.Delete(t.Context(), name, *metav1.NewDeleteOptions(2))).To(Succeed())
			pod = awaitPod(t, pods, name, func(p *corev1.Pod) bool { return *p.DeletionGracePeriodSeconds == 0 })
			g.Expect(time.Since(began)).To(BeNumerically(">=", c.atLeast))
			g.Expect(isReady(pod)).To(BeFalse())
			g.Expect(pod.Status.Phase).To(Equal(c.phase))
			g.Expect(pod.Status.ContainerStatuses[0].State.Terminated).To(HaveField("ExitCode", c.exitCode))
			g.Expect(pod.ManagedFields).To(ContainElement(And(HaveField("Manager", "kubelet"), HaveField("Subresource", "status"))))
		})
	}
}

func TestTheClustersTerminationDelay(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	const delay = 700 * time.Millisecond
	cluster := testcluster.New(t, clusters.Spec{Nodes: 1, PodTerminationDelay: delay})
	pods := corev1client.NewForConfigOrDie(cluster.Config()).Pods(metav1.NamespaceDefault)
	must(pods.Create(t.Context(), newPod("slow"), metav1.CreateOptions{}))(t)
	awaitPod(t, pods, "slow", isReady)
	began := time.Now()
	g.Expect(pods.Delete(t.Context(), "slow", metav1.DeleteOptions{})).To(Succeed())
	awaitGone(t, func() (*corev1.Pod, error) { return pods.Get(t.Context(), "slow", metav1.GetOptions{}) })
	g.Expect(time.Since(began)).To(BeNumerically(">=", delay))
}

func TestAResizeWaitsForRoomOnTheNode(t *testing.T) {
	t.Parallel()
	core, ns := sharedNamespace(t)
	pods := core.Pods(ns)
	for name, cpu := range map[string]string{"growing": "1", "neighbour": "20"} {
		pod := newPod(name)
		pod.Spec.NodeName = "node-1"
		pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}
		must(pods.Create(t.Context(), pod, metav1.CreateOptions{}))(t)
		awaitPod(t, pods, name, isReady)
	}
	has := func(cpu int64, pending string) func(*corev1.Pod) bool {
		return func(pod *corev1.Pod) bool {
			status := pod.Status.ContainerStatuses[0]
			return status.Resources.Requests.Cpu().Value() == cpu && status.AllocatedResources.Cpu().Value() == cpu &&
				pod.Status.Conditions[0].Reason == pending && pod.Status.ObservedGeneration == 2 && status.RestartCount == 0
		}
	}
	patch := []byte(`{"spec":{"containers":[{"name":"main","resources":{"requests":{"cpu":"20"}}}]}}`)
	must(pods.Patch(t.Context(), "growing", types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "resize"))(t)
	awaitPod(t, pods, "growing", has(1, corev1.PodReasonDeferred))
	must(0, pods.Delete(t.Context(), "neighbour", metav1.DeleteOptions{}))(t)
	awaitPod(t, pods, "growing", has(20, ""))
}

// The shared cluster has the gate for hostnameOverride, which the oldest supported client-go does not know.
func TestAPodKeepsItsNewerFields(t *testing.T) {
	t.Parallel()
	core, ns := sharedNamespace(t)
	const pod = `{"metadata":{"name":"new"},"spec":{"hostnameOverride":"other","containers":[{"name":"main","image":"app"}]}}`
	must(core.RESTClient().Post().Namespace(ns).Resource("pods").SetHeader("Content-Type", "application/json").Body([]byte(pod)).DoRaw(t.Context()))(t)
	awaitPod(t, core.Pods(ns), "new", isReady)
	stored := must(core.RESTClient().Get().Namespace(ns).Resource("pods").Name("new").SetHeader("Accept", "application/json").DoRaw(t.Context()))(t)
	if !strings.Contains(string(stored), `"hostnameOverride":"other"`) || !strings.Contains(string(stored), `"f:hostnameOverride"`) {
		t.Errorf("the field or its owner is lost: %s", stored)
	}
}

func TestNodesDeclareTheFeaturesOfTheirVersion(t *testing.T) {
	t.Parallel()
	core, _ := sharedNamespace(t)
	var node struct {
		Status struct{ DeclaredFeatures []string }
	}
	stored := must(core.RESTClient().Get().Resource("nodes").Name("node-0").SetHeader("Accept", "application/json").DoRaw(t.Context()))(t)
	must(0, json.Unmarshal(stored, &node))(t)
	expected := BeEmpty()
	if version.MustParseGeneric(testcluster.Shared(t).Info().KubernetesVersion).Minor() >= 36 {
		expected = ContainElement("RestartAllContainersOnContainerExits")
	}
	NewWithT(t).Expect(node.Status.DeclaredFeatures).To(expected)
}

// claimFrom creates a simulated class and its claim "data", and returns the name that the volume will have.
func claimFrom(t *testing.T, core corev1client.CoreV1Interface, ns string, class *storagev1.StorageClass) string {
	t.Helper()
	class.Name, class.Provisioner = ns, "plimsoll.dev/simulated"
	must(storagev1client.NewForConfigOrDie(testcluster.Shared(t).Config()).StorageClasses().Create(t.Context(), class, metav1.CreateOptions{}))(t)
	claim := newClaim("data")
	claim.Spec.StorageClassName = &class.Name
	return "pvc-" + string(must(core.PersistentVolumeClaims(ns).Create(t.Context(), claim, metav1.CreateOptions{}))(t).UID)
}

func TestAVolumeGrowsWithItsClaim(t *testing.T) {
	t.Parallel()
	core, ns := sharedNamespace(t)
	name := claimFrom(t, core, ns, &storagev1.StorageClass{AllowVolumeExpansion: ptr.To(true)})
	claims := core.PersistentVolumeClaims(ns)
	testcluster.Eventually(t, func() error { // the API server refuses it until the claim is bound
		patch := []byte(`{"spec":{"resources":{"requests":{"storage":"77Gi"}}}}`)
		_, err := claims.Patch(t.Context(), "data", types.MergePatchType, patch, metav1.PatchOptions{})
		return err
	})
	testcluster.Eventually(t, func() error {
		claim, err := claims.Get(t.Context(), "data", metav1.GetOptions{})
		if err == nil && claim.Status.Capacity.Storage().String() != "77Gi" {
			return fmt.Errorf("the claim has %s", claim.Status.Capacity.Storage())
		}
		return err
	})
	volume := must(core.PersistentVolumes().Get(t.Context(), name, metav1.GetOptions{}))(t)
	NewWithT(t).Expect(volume.Spec.Capacity.Storage().String()).To(Equal("77Gi"))
}

func TestARetainedVolumeStaysUntilItsPolicyChanges(t *testing.T) {
	t.Parallel()
	core, ns := sharedNamespace(t)
	class := &storagev1.StorageClass{ReclaimPolicy: ptr.To(corev1.PersistentVolumeReclaimRetain)}
	name := claimFrom(t, core, ns, class)
	get := func() (*corev1.PersistentVolume, error) {
		return core.PersistentVolumes().Get(t.Context(), name, metav1.GetOptions{})
	}
	awaitRetained := func(phase corev1.PersistentVolumePhase) {
		testcluster.Eventually(t, func() error {
			volume, err := get()
			if err == nil && (volume.Status.Phase != phase || volume.Spec.PersistentVolumeReclaimPolicy != *class.ReclaimPolicy) {
				return fmt.Errorf("the volume is %s, with the policy %s", volume.Status.Phase, volume.Spec.PersistentVolumeReclaimPolicy)
			}
			return err
		})
	}
	awaitRetained(corev1.VolumeBound)
	must(0, core.PersistentVolumeClaims(ns).Delete(t.Context(), "data", metav1.DeleteOptions{}))(t)
	awaitRetained(corev1.VolumeReleased)
	patch := []byte(`{"spec":{"persistentVolumeReclaimPolicy":"Delete"}}`)
	must(core.PersistentVolumes().Patch(t.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{}))(t)
	awaitGone(t, get)
}
