package faults

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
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

// edit is a reversible change to a node. The same write annotates the node with the fault that made it,
// so that Undo never reverses what a user or another run did.
type edit struct {
	mark  string // the annotation's key
	state string // what a node that can take the edit is called
	has   func(*corev1.Node) bool
	set   func(node *corev1.Node, on bool)
}

const markPrefix = "plimsoll.dev/fault-"

// stopMark only claims the node: the provider does the stopping.
func stopMark() edit {
	return edit{markPrefix + "stop", "running", func(*corev1.Node) bool { return false }, func(*corev1.Node, bool) {}}
}

func cordon() edit {
	return edit{
		markPrefix + "cordon", "uncordoned",
		func(n *corev1.Node) bool { return n.Spec.Unschedulable },
		func(n *corev1.Node, on bool) { n.Spec.Unschedulable = on },
	}
}

func tainting(taint corev1.Taint) edit {
	same := func(t corev1.Taint) bool { return t.MatchTaint(&taint) }
	digest := sha256.Sum256([]byte(taint.Key + ":" + string(taint.Effect)))
	return edit{
		fmt.Sprintf("%staint-%x", markPrefix, digest[:4]), "untainted",
		func(n *corev1.Node) bool { return slices.ContainsFunc(n.Spec.Taints, same) },
		func(n *corev1.Node, on bool) {
			if n.Spec.Taints = slices.DeleteFunc(n.Spec.Taints, same); on {
				n.Spec.Taints = append(n.Spec.Taints, taint)
			}
		},
	}
}

func (e edit) fits(node *corev1.Node) bool { return node.Annotations[e.mark] == "" && !e.has(node) }

func (a *action) edit() edit {
	switch a.Spec.Type {
	case CordonNodes, DrainNodes:
		return cordon()
	case TaintNodes:
		taint, _ := a.Spec.taint() // validated
		return tainting(taint)
	default:
		return stopMark()
	}
}

func (f *Fault) owner() string { return f.Run + "/" + f.ID }

// chooseNodes picks among the workers that fit, real ones first.
func (a *action) chooseNodes(ctx context.Context, state string, fits func(*corev1.Node) bool) ([]*corev1.Node, error) {
	list, err := a.core.Nodes().List(ctx, a.Spec.listOptions())
	if err != nil {
		return nil, err
	}
	var machines, simulated []*corev1.Node
	for i := range list.Items {
		switch node := &list.Items[i]; {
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
	e := a.edit()
	nodes, err := a.chooseNodes(ctx, e.state, e.fits)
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
		if changed, err := change(node); !changed {
			return err
		}
		before.ResourceVersion = "" // so that the patch names the version, and fails if that is no longer the latest
		patch, err := mergePatch(before, node)
		if err == nil {
			_, err = a.core.Nodes().Patch(ctx, name, types.StrategicMergePatchType, patch, metav1.PatchOptions{})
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
	e := a.edit()
	return a.each(func(t Target) error {
		return a.updateNode(ctx, t.Name, func(node *corev1.Node) (bool, error) {
			if node.Annotations[e.mark] == a.owner() {
				return false, nil
			}
			if !e.fits(node) {
				return false, errors.New("someone else has just done the same to this node")
			}
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, e.mark, a.owner())
			e.set(node, true)
			return true, nil
		})
	})
}

func (a *action) restoreNodes(ctx context.Context) error {
	e := a.edit()
	return a.each(func(t Target) error {
		err := a.updateNode(ctx, t.Name, func(node *corev1.Node) (bool, error) {
			if node.Annotations[e.mark] != a.owner() {
				return false, nil
			}
			delete(node.Annotations, e.mark)
			e.set(node, false)
			return true, nil
		})
		if apierrors.IsNotFound(err) {
			return nil
		}
		return err
	})
}

func (a *action) planStop(ctx context.Context) ([]Target, error) {
	if _, err := can[clusters.NodeStopper](a); err != nil {
		return nil, err
	}
	return a.planEdit(ctx)
}

func (a *action) stopNodes(ctx context.Context) error {
	stopper, err := can[clusters.NodeStopper](a)
	if err != nil {
		return err
	}
	if err := a.editNodes(ctx); err != nil {
		return err
	}
	return stopper.StopNodes(ctx, a.names())
}

func (a *action) startNodes(ctx context.Context) error {
	stopper, err := can[clusters.NodeStopper](a)
	if err != nil {
		return err
	}
	list, err := a.core.Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	var ours []string
	for i := range list.Items {
		if node := &list.Items[i]; node.Annotations[stopMark().mark] == a.owner() {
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
