package simnodes

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/framework/clusters/internal/poll"
	"github.com/plimsoll/plimsoll/framework/internal/nodeinfo"
)

// StopNodes returns once the nodes are silent. The control plane notices after its grace period.
//
// It asks the kubelet to let go of each node, and waits for the answer. The kubelet's watch may be behind,
// as it is after an API outage, and it renews the lease until it has seen the request.
func (n *Nodes) StopNodes(ctx context.Context, names []string) error {
	request := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"true"}}}`, nodeinfo.StopRequest)
	return forEachNode(ctx, names, "stopping", func(ctx context.Context, name string) error {
		node, err := n.client.Get(ctx, name, metav1.GetOptions{})
		switch {
		case err != nil:
			return err
		case node.Labels[Label] != "true":
			return fmt.Errorf("it lacks the label %s, so it is not simulated", Label)
		case node.Labels[nodeinfo.StoppedLabel] != "":
			return nil
		}
		if _, err := n.client.Patch(ctx, name, types.MergePatchType, request, metav1.PatchOptions{}); err != nil {
			return err
		}
		return poll.Until(ctx, longestPause, func(ctx context.Context) error {
			node, err := n.client.Get(ctx, name, metav1.GetOptions{})
			if err == nil && node.Labels[nodeinfo.StoppedLabel] == "" {
				return errors.New("its kubelet has not let go of it")
			}
			return ignoreNotFound(err)
		})
	})
}

// StartNodes brings stopped nodes back. A node that has been deleted meanwhile is passed over.
func (n *Nodes) StartNodes(ctx context.Context, names []string) error {
	patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:null},"annotations":{%q:null}}}`, nodeinfo.StoppedLabel, nodeinfo.StopRequest)
	return forEachNode(ctx, names, "starting", func(ctx context.Context, name string) error {
		_, err := n.client.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
		return ignoreNotFound(err)
	})
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
