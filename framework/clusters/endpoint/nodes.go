package endpoint

import (
	"context"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

// ErrSimulated is why a node cannot be reached.
var ErrSimulated = errors.New("it is simulated, and runs no containers")

// Reachable must agree before each request to a node or its pods: the address of a simulated one may be anybody's.
func Reachable(ctx context.Context, core corev1client.CoreV1Interface, name string) error {
	node, err := core.Nodes().Get(ctx, name, metav1.GetOptions{})
	switch {
	case err != nil:
		return err
	case Simulated(node):
		return ErrSimulated
	case !slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	}):
		return errors.New("it is not ready")
	}
	return nil
}

// Simulated knows Plimsoll's nodes, those of kwok's other users, and kubemark's.
func Simulated(node *corev1.Node) bool {
	info := node.Status.NodeInfo
	return node.Labels["plimsoll.dev/simulated"] != "" || node.Labels["type"] == "kwok" || node.Annotations["kwok.x-k8s.io/node"] != "" ||
		info.ContainerRuntimeVersion == "" || strings.HasPrefix(info.ContainerRuntimeVersion, "kwok") ||
		strings.HasPrefix(info.ContainerRuntimeVersion, "fake") || info.KubeletVersion == "fake"
}
