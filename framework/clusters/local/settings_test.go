package local_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/local"
	"github.com/plimsoll/plimsoll/hack/testcluster"
)

func TestGatesAPIsAndNodeGroups(t *testing.T) {
	t.Parallel()
	cluster := testcluster.New(t, clusters.Spec{
		Nodes:         1,
		FeatureGates:  map[string]bool{"ContextualLogging": false, "LoggingAlphaOptions": true},
		RuntimeConfig: map[string]string{"autoscaling/v1": "false", "flowcontrol.apiserver.k8s.io/v1": "true"},
		NodeGroups: []clusters.NodeGroup{
			{Name: "gpu", Count: 2, Labels: map[string]string{"pool": "gpu"}, Taints: []string{"gpu=yes:NoSchedule"}, Capacity: map[string]string{"example.com/gpu": "8"}},
		},
	})
	core := corev1client.NewForConfigOrDie(cluster.Config())
	for _, component := range []clusters.Component{clusters.APIServer, clusters.ControllerManager, clusters.Scheduler} {
		metrics := string(must(cluster.(clusters.ComponentReader).ReadComponent(t.Context(), component, "/metrics"))(t))
		if !strings.Contains(metrics, `{name="ContextualLogging",stage="BETA"} 0`) || !strings.Contains(metrics, `{name="LoggingAlphaOptions",stage="ALPHA"} 1`) {
			t.Errorf("the %s did not get the gates", component)
		}
	}
	if core.RESTClient().Get().AbsPath("/apis/autoscaling/v1").Do(t.Context()).Error() == nil {
		t.Error("an API that was turned off is served")
	}

	pod, gpus := newPod("trainer"), corev1.ResourceList{"example.com/gpu": resource.MustParse("8")}
	pod.Spec.Containers[0].Resources.Limits, pod.Spec.Tolerations = gpus, []corev1.Toleration{{Key: "gpu", Value: "yes"}}
	must(core.Pods("default").Create(t.Context(), pod, metav1.CreateOptions{}))(t)
	node := must(core.Nodes().Get(t.Context(), awaitPod(t, core.Pods("default"), "trainer", isReady).Spec.NodeName, metav1.GetOptions{}))(t)
	if got := fmt.Sprintln(node.Name[:4], node.Labels["pool"], node.Spec.Taints[0].ToString(), cluster.Info().Nodes); got != "gpu- gpu gpu=yes:NoSchedule 3\n" {
		t.Errorf("got %s", got)
	}
}

func TestWhatKubernetesDoesNotHaveIsBadInput(t *testing.T) {
	testcluster.SkipIfShort(t)
	t.Parallel()
	for want, spec := range map[string]clusters.Spec{
		"NoSuchGate": {FeatureGates: map[string]bool{"NoSuchGate": true}},
		"apps/v9":    {RuntimeConfig: map[string]string{"apps/v9": "true"}},
	} {
		spec.KubernetesVersion = os.Getenv("PLIMSOLL_TEST_KUBERNETES")
		if _, err := local.Create(t.Context(), spec, clusters.Options{}); err == nil || errors.Is(err, clusters.ErrUnavailable) || !strings.Contains(err.Error(), want) {
			t.Errorf("want bad input with %q, got %v", want, err)
		}
	}
}
