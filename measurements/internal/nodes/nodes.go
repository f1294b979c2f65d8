// Package nodes follows the health of nodes, and the OOM kills on them.
package nodes

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/census"
)

type node struct {
	ready bool
	// unusable says why new pods stay away from a Ready node.
	unusable string
	// detectsOOMs marks a node on which node-problem-detector's kernel monitor runs.
	detectsOOMs bool
}

var builtInTaints = []string{
	corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable, corev1.TaintNodeUnschedulable, corev1.TaintNodeMemoryPressure,
	corev1.TaintNodeDiskPressure, corev1.TaintNodeNetworkUnavailable, corev1.TaintNodePIDPressure, corev1.TaintNodeOutOfService,
	"node.cloudprovider.kubernetes.io/uninitialized", "node.cloudprovider.kubernetes.io/shutdown",
}

var nodeView = framework.NewView(func(object *corev1.Node) (n node) {
	for _, c := range object.Status.Conditions {
		holds := c.Status == corev1.ConditionTrue
		switch {
		case c.Type == "KernelDeadlock":
			n.detectsOOMs = true
		case c.Type == corev1.NodeReady && holds:
			n.ready = true
		case c.Type == corev1.NodeNetworkUnavailable && holds:
			n.unusable = "no network"
		}
	}
	for _, taint := range object.Spec.Taints {
		if taint.Effect != corev1.TaintEffectPreferNoSchedule && slices.Contains(builtInTaints, taint.Key) {
			n.unusable = taint.Key
		}
	}
	if object.Spec.Unschedulable {
		n.unusable = "cordoned"
	}
	return n
}, "spec.unschedulable", "spec.taints.key", "spec.taints.effect", "status.conditions.type", "status.conditions.status")

func health(n *framework.Object[node]) (census.Standing, string) {
	if !n.Value.ready {
		return census.Pending, "not ready"
	}
	return census.Wanted, ""
}

// CountUsable keeps a census of the nodes that new pods can go to.
func CountUsable(c *census.Census, sources *fold.Sources, query framework.Query) {
	census.Watch(c, sources, nodeView, query, func(n *framework.Object[node]) (census.Standing, string) {
		if n.Value.ready && n.Value.unusable != "" {
			return census.Pending, n.Value.unusable
		}
		return health(n)
	})
}
