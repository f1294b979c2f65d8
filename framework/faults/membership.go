package faults

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/internal/nodeinfo"
)

// planAddition puts the fault's id in the names, so no other fault or user has them.
func (a *action) planAddition(context.Context) ([]Target, error) {
	targets := make([]Target, a.Spec.Count)
	for i := range targets {
		targets[i].Name = fmt.Sprintf("added-%s-%d", a.ID, i)
	}
	_, err := clusterAs[clusters.NodeAdder](a)
	return targets, err
}

func (a *action) addNodes(ctx context.Context) error {
	adder, err := clusterAs[clusters.NodeAdder](a)
	if err != nil {
		return err
	}
	return adder.AddNodes(ctx, a.names(), a.Spec.Labels)
}

// removeAdded leaves a node on which somebody else's pod has landed that has no controller.
func (a *action) removeAdded(ctx context.Context) error {
	stopping, cancel := context.WithTimeout(ctx, stopLimit)
	defer cancel()
	return a.forEachTarget(func(t Target) error {
		if err := a.checkPodsOn(ctx, t.Name); err != nil {
			return err
		}
		_ = a.stopNode(stopping, t.Name) // it must go even if nothing simulates it any more
		if err := unlessGone(a.core.Nodes().Delete(ctx, t.Name, metav1.DeleteOptions{})); err != nil {
			return err
		}
		return a.deletePodsOn(ctx, t.Name)
	})
}

// stopLimit bounds the wait for added nodes to stop before they are deleted.
const stopLimit = 30 * time.Second

// stopNode stops a node that is about to be deleted, so that its lease is sure to end with it.
func (a *action) stopNode(ctx context.Context, node string) error {
	stopper, err := clusterAs[clusters.NodeStopper](a)
	if err != nil {
		return err
	}
	return stopper.StopNodes(ctx, []string{node})
}

// planRemoval takes only simulated nodes: a real kubelet would go on running the containers.
func (a *action) planRemoval(ctx context.Context) ([]Target, error) {
	isSimulated := func(node *corev1.Node) bool { return node.Labels[nodeinfo.SimulatedLabel] == "true" }
	nodes, err := a.chooseNodes(ctx, "simulated", isSimulated)
	if err != nil {
		return nil, err
	}
	targets := make([]Target, len(nodes))
	for i, node := range nodes {
		targets[i] = Target{Name: node.Name, UID: node.UID}
		targets[i].Saved, err = json.Marshal(asNew(node))
		if err != nil {
			return nil, err
		}
	}
	return targets, nil
}

// asNew returns a node as it would register. It drops the changes of other faults, which may end while the node is away.
func asNew(node *corev1.Node) *corev1.Node {
	node = node.DeepCopy()
	if node.Annotations[cordonAnnotation] != "" {
		cordonEdit().revert(node)
	}
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool {
		return strings.HasPrefix(t.Key, "node.kubernetes.io/") || node.Annotations[taintAnnotation(t)] != ""
	})
	maps.DeleteFunc(node.Annotations, func(key, _ string) bool { return strings.HasPrefix(key, annotationPrefix) })
	delete(node.Labels, nodeinfo.StoppedLabel)
	delete(node.Annotations, nodeinfo.StopRequest)
	node.ObjectMeta = metav1.ObjectMeta{Name: node.Name, Labels: node.Labels, Annotations: node.Annotations}
	node.Spec.PodCIDR, node.Spec.PodCIDRs, node.Status.Conditions = "", nil, nil
	return node
}

func (a *action) removeNodes(ctx context.Context) error {
	return a.forEachTarget(func(t Target) error {
		if err := a.checkPodsOn(ctx, t.Name); err != nil { // a pod may have arrived since the plan was made
			return err
		}
		if err := a.stopNode(ctx, t.Name); err != nil {
			return err
		}
		if err := a.core.Nodes().Delete(ctx, t.Name, *metav1.NewPreconditionDeleteOptions(string(t.UID))); err != nil {
			return unlessGone(err)
		}
		return a.deletePodsOn(ctx, t.Name)
	})
}

// deletePodsOn does at once what the pod garbage collector would do about a minute later.
func (a *action) deletePodsOn(ctx context.Context, node string) error {
	pods, err := a.podsOn(ctx, node)
	if err != nil {
		return err
	}
	for i := range pods {
		if err := a.deletePod(ctx, podTarget(&pods[i]), true); err != nil {
			return err
		}
	}
	return nil
}

func (a *action) podsOn(ctx context.Context, node string) ([]corev1.Pod, error) {
	onNode := fields.OneTermEqualSelector("spec.nodeName", node).String()
	pods, err := a.core.Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: onNode})
	if err != nil {
		return nil, err
	}
	return pods.Items, nil
}

func (a *action) registerAgain(ctx context.Context) error {
	return a.forEachTarget(func(t Target) error {
		var node corev1.Node
		if err := json.Unmarshal(t.Saved, &node); err != nil {
			return fmt.Errorf("the saved node is damaged: %w", err)
		}
		_, err := a.core.Nodes().Create(ctx, &node, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) {
			return a.restartSurvivor(ctx, t)
		}
		return err
	})
}

// restartSurvivor starts a node that was stopped but never deleted, unless another fault keeps it stopped.
func (a *action) restartSurvivor(ctx context.Context, t Target) error {
	node, err := a.core.Nodes().Get(ctx, t.Name, metav1.GetOptions{})
	if err != nil || node.UID != t.UID || node.Annotations[stopAnnotation] != "" {
		return err
	}
	stopper, err := clusterAs[clusters.NodeStopper](a)
	if err != nil {
		return err
	}
	return stopper.StartNodes(ctx, []string{t.Name})
}
