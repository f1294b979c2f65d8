// Package nodeinfo tells simulated, real and control-plane nodes apart.
package nodeinfo

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

const (
	// SimulatedLabel is "true" on the simulated nodes that Plimsoll makes.
	SimulatedLabel = "plimsoll.dev/simulated"
	// StoppedLabel takes a simulated node from its kubelet, which then renews no lease for it and leaves its pods alone.
	StoppedLabel = "plimsoll.dev/stopped"
	// StopRequest is the annotation that asks the kubelet to set StoppedLabel.
	StopRequest = "plimsoll.dev/stop"

	controlPlaneRole = "node-role.kubernetes.io/control-plane"
)

// Simulated reports whether a node runs no containers: it is Plimsoll's, or kwok's.
func Simulated(node *corev1.Node) bool {
	return node.Labels[SimulatedLabel] == "true" || node.Annotations["kwok.x-k8s.io/node"] == "fake" ||
		strings.HasPrefix(node.Status.NodeInfo.ContainerRuntimeVersion, "kwok")
}

// ControlPlane reports whether a node hosts the control plane.
func ControlPlane(node *corev1.Node) bool {
	_, is := node.Labels[controlPlaneRole]
	return is
}

// takesWorkloads is false for a node that is reserved for the control plane.
func takesWorkloads(node *corev1.Node) bool {
	return !slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool {
		return t.Key == controlPlaneRole && t.Effect != corev1.TaintEffectPreferNoSchedule
	})
}

// Count returns how many nodes take workloads, and how many of those are simulated.
func Count(ctx context.Context, client corev1client.NodeInterface) (nodes, simulated int, err error) {
	for options := (metav1.ListOptions{Limit: 250}); ; {
		page, err := client.List(ctx, options)
		if err != nil {
			return 0, 0, fmt.Errorf("listing nodes: %w", err)
		}
		for i := range page.Items {
			if node := &page.Items[i]; takesWorkloads(node) {
				nodes++
				if Simulated(node) {
					simulated++
				}
			}
		}
		options.Continue = page.Continue
		if page.Continue == "" {
			return nodes, simulated, nil
		}
	}
}
