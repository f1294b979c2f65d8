package faults_test

import (
	"context"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/framework/faults"
)

func (r rig) patchNode(name, patch string) {
	r.Helper()
	_, err := r.core.Nodes().Patch(r.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	r.check(err)
}

func undoKeepsLaterChanges(r rig) {
	cordon := r.apply(faults.Spec{Type: faults.CordonNodes, Count: 2})
	taint := r.apply(faults.Spec{Type: faults.TaintNodes, Name: "node-2", Taint: "reason=fault:NoSchedule"})
	r.patchNode("node-0", `{"spec":{"unschedulable":null}}`)
	r.patchNode("node-0", `{"spec":{"unschedulable":true}}`)
	r.patchNode("node-2", `{"spec":{"taints":[{"key":"reason","value":"repair","effect":"NoSchedule"}]}}`)
	r.undo(cordon)
	r.undo(taint)
	r.await(r.nodes(marked))
	r.await(r.nodes(cordoned), "node-0")
	r.await(r.nodes(tainted("reason")), "node-2")

	r.patchNode("node-0", `{"spec":{"unschedulable":null}}`)
	r.patchNode("node-2", `{"spec":{"taints":null}}`)
}

// otherPeoplesPods covers the pods that arrive after a fault was planned.
func otherPeoplesPods(r rig) {
	plan := func(spec faults.Spec) *faults.Fault {
		r.Helper()
		owns := func(_ context.Context, pod *metav1.ObjectMeta) (bool, error) {
			return !strings.HasPrefix(pod.Name, "theirs"), nil
		}
		fault, err := faults.Plan(r.Context(), r.cluster, spec, "run", faults.OnSharedCluster(owns))
		r.check(err)
		return fault
	}
	wantLoss := func(err error, pod string) {
		r.Helper()
		var loss *faults.PodLossError
		if !errors.As(err, &loss) || !slices.Equal(loss.Pods, []string{r.ns + "/" + pod + " (no controller)"}) {
			r.Errorf("got %v, want the loss of %s alone", err, pod)
		}
	}

	drain := plan(faults.Spec{Type: faults.DrainNodes, Name: "node-3"})
	removal := plan(faults.Spec{Type: faults.RemoveNodes, Name: "node-3"})
	r.pod("mine", "node-3")
	r.pod("theirs-0", "node-3")
	for _, fault := range []*faults.Fault{drain, removal} {
		wantLoss(fault.Apply(r.Context(), r.cluster), "theirs-0")
		r.undo(fault)
	}

	added := plan(faults.Spec{Type: faults.AddNodes, Count: 1})
	r.check(added.Apply(r.Context(), r.cluster))
	r.pod("theirs-1", added.Targets[0].Name)
	wantLoss(added.Undo(r.Context(), r.cluster), "theirs-1")
	r.await(r.pods, "mine", "theirs-0", "theirs-1")

	r.check(r.core.Pods(r.ns).DeleteCollection(r.Context(), *metav1.NewDeleteOptions(0), metav1.ListOptions{}))
	r.undo(added)
	r.await(r.nodes(func(n corev1.Node) bool { return marked(n) || strings.HasPrefix(n.Name, "added-") }))
}
