package faults

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/internal/nodeinfo"
)

// fieldManager differs from that of a scenario's steps, so that a cordon by a patch step is told from a fault's.
const fieldManager = "plimsoll-fault"

// signature is the value of the fault's annotation on a node.
func (f *Fault) signature() string { return f.Run + "/" + f.ID }

// chooseNodes picks among the worker nodes that fit, real ones first. An error describes those nodes by state.
func (a *action) chooseNodes(ctx context.Context, state string, fits func(*corev1.Node) bool) ([]*corev1.Node, error) {
	list, err := a.core.Nodes().List(ctx, a.Spec.listOptions())
	if err != nil {
		return nil, err
	}
	var machines, simulated []*corev1.Node
	for i := range list.Items {
		node := &list.Items[i]
		switch {
		case nodeinfo.ControlPlane(node) || !fits(node):
		case nodeinfo.Simulated(node):
			simulated = append(simulated, node)
		default:
			machines = append(machines, node)
		}
	}
	return choose(a.Spec, append(machines, simulated...), state+" worker nodes")
}

func (a *action) planEdit(ctx context.Context) ([]Target, error) {
	e := a.Spec.nodeEdit()
	nodes, err := a.chooseNodes(ctx, e.eligible, e.fits)
	targets := make([]Target, len(nodes))
	for i, node := range nodes {
		targets[i] = Target{Name: node.Name}
	}
	return targets, err
}

// updateNode patches a node if change returns true. An update would drop the fields that are newer than the type.
func (a *action) updateNode(ctx context.Context, name string, change func(*corev1.Node) (bool, error)) error {
	return retry.RetryOnConflict(wait.Backoff{Steps: 20, Duration: 10 * time.Millisecond, Jitter: 1}, func() error {
		node, err := a.core.Nodes().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		before := node.DeepCopy()
		changed, err := change(node)
		if !changed {
			return err
		}
		before.ResourceVersion = "" // so that the patch names the version, and fails if that is no longer the latest
		patch, err := mergePatch(before, node)
		if err == nil {
			_, err = a.core.Nodes().Patch(ctx, name, types.StrategicMergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
		}
		return err
	})
}

func mergePatch(before, after *corev1.Node) ([]byte, error) {
	from, fromErr := json.Marshal(before)
	to, toErr := json.Marshal(after)
	if err := errors.Join(fromErr, toErr); err != nil {
		return nil, err
	}
	return strategicpatch.CreateTwoWayMergePatch(from, to, after)
}

func (a *action) editNodes(ctx context.Context) error {
	e := a.Spec.nodeEdit()
	return a.forEachTarget(func(t Target) error {
		return a.updateNode(ctx, t.Name, func(node *corev1.Node) (bool, error) {
			if node.Annotations[e.annotation] == a.signature() {
				return false, nil
			}
			if !e.fits(node) {
				return false, errors.New("someone else has just done the same to this node")
			}
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, e.annotation, a.signature())
			e.apply(node)
			return true, nil
		})
	})
}

func (a *action) restoreNodes(ctx context.Context) error {
	e := a.Spec.nodeEdit()
	return a.forEachTarget(func(t Target) error {
		err := a.updateNode(ctx, t.Name, func(node *corev1.Node) (bool, error) {
			if node.Annotations[e.annotation] != a.signature() {
				return false, nil
			}
			delete(node.Annotations, e.annotation)
			e.revert(node)
			return true, nil
		})
		if apierrors.IsNotFound(err) {
			return nil
		}
		return err
	})
}

func (a *action) planStop(ctx context.Context) ([]Target, error) {
	if _, err := clusterAs[clusters.NodeStopper](a); err != nil {
		return nil, err
	}
	return a.planEdit(ctx)
}

func (a *action) stopNodes(ctx context.Context) error {
	stopper, err := clusterAs[clusters.NodeStopper](a)
	if err != nil {
		return err
	}
	if err := a.editNodes(ctx); err != nil {
		return err
	}
	return stopper.StopNodes(ctx, a.names())
}

func (a *action) startNodes(ctx context.Context) error {
	stopper, err := clusterAs[clusters.NodeStopper](a)
	if err != nil {
		return err
	}
	list, err := a.core.Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	var ours []string
	for i := range list.Items {
		node := &list.Items[i]
		if node.Annotations[stopAnnotation] == a.signature() {
			ours = append(ours, node.Name)
		}
	}
	if len(ours) == 0 {
		return nil
	}
	if err := stopper.StartNodes(ctx, ours); err != nil {
		return err
	}
	return a.restoreNodes(ctx)
}
