package endpoint

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestSimulated(t *testing.T) {
	for runtime, want := range map[string]bool{"containerd://2.1.0": false, "cri-o://1.34.0": false, "": true, "kwok-v0.8.0": true, "fakeRuntime://0.1.0": true} {
		node := &corev1.Node{Status: corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{ContainerRuntimeVersion: runtime}}}
		if Simulated(node) != want {
			t.Errorf("runtime %q: simulated is %t", runtime, !want)
		}
		node.ObjectMeta = metav1.ObjectMeta{Annotations: map[string]string{"kwok.x-k8s.io/node": "fake"}}
		if !Simulated(node) {
			t.Errorf("runtime %q: kwok's annotation went unseen", runtime)
		}
	}
}
