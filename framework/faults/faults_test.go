package faults_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/faults"
	"github.com/plimsoll/plimsoll/hack/testcluster"
)

// rig is one test's hold on the cluster.
type rig struct {
	*testing.T
	cluster clusters.Cluster
	core    *corev1client.CoreV1Client
	ns      string
}

// TestFaults runs one fault after another on one cluster. Each must leave it as it was.
func TestFaults(t *testing.T) {
	cluster := testcluster.New(t, clusters.Spec{Nodes: 6, NodeGracePeriod: 3 * time.Second})
	for _, c := range []struct {
		name string
		test func(rig)
	}{
		{"stopNodes", stopNodes},
		{"cordonNodes", cordonNodes},
		{"drainNodes", drainNodes},
		{"an undo keeps later changes", undoKeepsLaterChanges},
		{"other people's pods", otherPeoplesPods},
		{"processes", processFaults},
		{"taintNodes", taintNodes},
		{"addNodes and removeNodes", addAndRemoveNodes},
		{"deletePods", deletePods},
		{"deleteLeaseHolder", deleteLeaseHolder},
		{"stop the controllers", stopControllers},
		{"stop the API server", stopAPIServer},
	} {
		t.Run(c.name, func(t *testing.T) {
			c.test(rig{t, cluster, corev1client.NewForConfigOrDie(cluster.Config()), testcluster.Namespace(t, cluster)})
		})
	}
	if died := cluster.(clusters.Supervised).Died(); len(died) > 0 {
		t.Errorf("a fault counts as a death: %v", <-died)
	}
}

func (r rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r rig) plan(spec faults.Spec) *faults.Fault {
	r.Helper()
	fault, err := faults.Plan(r.Context(), r.cluster, spec, "run")
	r.check(err)
	return fault
}

func (r rig) apply(spec faults.Spec) *faults.Fault {
	r.Helper()
	fault := r.plan(spec)
	r.check(fault.Apply(r.Context(), r.cluster))
	return fault
}

func (r rig) refuses(spec faults.Spec, want string) {
	r.Helper()
	if _, err := faults.Plan(r.Context(), r.cluster, spec, "run"); err == nil || !strings.Contains(err.Error(), want) {
		r.Errorf("%s: got %v, want %q", spec, err, want)
	}
}

// undo works from the fault's record alone, and twice, as a clean-up after a kill may.
func (r rig) undo(fault *faults.Fault) {
	r.Helper()
	record, err := json.Marshal(fault)
	r.check(err)
	for range 2 {
		var read faults.Fault
		r.check(json.Unmarshal(record, &read))
		r.check(read.Undo(r.Context(), r.cluster))
	}
}

func (r rig) pod(name, node string) {
	r.Helper()
	_, err := r.core.Pods(r.ns).Create(r.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": name[:1]}},
		Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "main", Image: "example.invalid/app"}}},
	}, metav1.CreateOptions{})
	r.check(err)
}

// pods lists the namespace's pods, with a star before those that are not Ready.
func (r rig) pods() (names []string) {
	list, err := r.core.Pods(r.ns).List(r.Context(), metav1.ListOptions{})
	r.check(err)
	for _, pod := range list.Items {
		if !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == "Ready" && c.Status == "True" }) {
			pod.Name = "*" + pod.Name
		}
		names = append(names, pod.Name)
	}
	return names
}

func (r rig) nodes(match func(corev1.Node) bool) func() []string {
	return func() (names []string) {
		list, err := r.core.Nodes().List(r.Context(), metav1.ListOptions{})
		r.check(err)
		for _, node := range list.Items {
			if match(node) {
				names = append(names, node.Name)
			}
		}
		return names
	}
}

func (r rig) await(got func() []string, want ...string) {
	r.Helper()
	testcluster.Eventually(r, func() error {
		if diff := cmp.Diff(want, got()); diff != "" {
			return fmt.Errorf("-want +got:\n%s", diff)
		}
		return nil
	})
}

func notReady(n corev1.Node) bool {
	return !slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == "Ready" && c.Status == "True" })
}

func cordoned(n corev1.Node) bool { return n.Spec.Unschedulable }

func marked(n corev1.Node) bool {
	return strings.Contains(fmt.Sprint(n.Annotations, n.Labels), "plimsoll.dev/fault") || n.Labels["plimsoll.dev/stopped"] != ""
}

func stopNodes(r rig) {
	r.pod("a", "node-0")
	r.pod("b", "node-1")
	r.await(r.pods, "a", "b")
	neverApplied := r.plan(faults.Spec{Type: faults.StopNodes, Count: 1})
	r.await(r.nodes(marked))

	fault := r.apply(faults.Spec{Type: faults.StopNodes, Fraction: 0.5, Selector: "topology.kubernetes.io/zone=zone-0"})
	r.undo(neverApplied)
	r.await(r.nodes(notReady), "node-0")
	r.pod("c", "node-0")
	r.await(r.pods, "*a", "b", "*c")
	r.refuses(faults.Spec{Type: faults.StopNodes, Count: 6}, "count is 6, but the number of running worker nodes is 5")

	r.undo(fault)
	r.await(r.nodes(notReady))
	r.await(r.pods, "a", "b", "c")
	r.await(r.nodes(marked))
}

func cordonNodes(r rig) {
	byHand := func(name, patch string) {
		_, err := r.core.Nodes().Patch(r.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
		r.check(err)
	}
	byHand("node-0", `{"spec":{"unschedulable":true}}`)
	byHand("node-1", `{"metadata":{"labels":{"node-role.kubernetes.io/control-plane":""}}}`)
	rival := r.plan(faults.Spec{Type: faults.CordonNodes, Count: 1})
	fault := r.apply(faults.Spec{Type: faults.CordonNodes, Count: 2})
	if err := rival.Apply(r.Context(), r.cluster); err == nil {
		r.Error("two faults hold one node")
	}
	r.undo(rival)
	r.await(r.nodes(cordoned), "node-0", "node-2", "node-3")
	r.undo(fault)
	r.await(r.nodes(cordoned), "node-0")
	r.await(r.nodes(marked))
	r.refuses(faults.Spec{Type: faults.CordonNodes, Selector: "no=such"}, `found no uncordoned worker nodes matching "no=such"`)
	byHand("node-0", `{"spec":{"unschedulable":null}}`)
	byHand("node-1", `{"metadata":{"labels":{"node-role.kubernetes.io/control-plane":null}}}`)
}

func tainted(key string) func(corev1.Node) bool {
	return func(n corev1.Node) bool {
		return slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Key == key })
	}
}

func taintNodes(r rig) {
	r.pod("a", "node-4")
	r.pod("b", "node-5")
	r.await(r.pods, "a", "b")
	mild := r.apply(faults.Spec{Type: faults.TaintNodes, Name: "node-4"})
	evicting := r.apply(faults.Spec{Type: faults.TaintNodes, Name: "node-4", Taint: "drain=now:NoExecute"})
	r.await(r.pods, "b")
	r.undo(mild)
	r.await(r.nodes(tainted("plimsoll.dev/fault")))
	r.await(r.nodes(tainted("drain")), "node-4")
	r.undo(evicting)
	r.await(r.nodes(tainted("drain")))
	r.await(r.nodes(marked))
}

func addAndRemoveNodes(r rig) {
	extra := r.nodes(func(n corev1.Node) bool { return n.Labels["pool"] == "extra" })
	added := r.apply(faults.Spec{Type: faults.AddNodes, Count: 2, Labels: map[string]string{"pool": "extra"}})
	first, second := added.Targets[0].Name, added.Targets[1].Name
	r.await(extra, first, second)
	r.pod("a", first)
	r.pod("b", second)
	r.await(r.pods, "a", "b")

	// Faults that end while their node is away must not come back with it.
	var earlier []*faults.Fault
	for _, kind := range []faults.Type{faults.CordonNodes, faults.TaintNodes, faults.StopNodes} {
		earlier = append(earlier, r.apply(faults.Spec{Type: kind, Name: first}))
	}
	removed := r.apply(faults.Spec{Type: faults.RemoveNodes, Count: 1, Selector: "pool=extra"})
	if nodes, pods := extra(), r.pods(); !slices.Equal(nodes, []string{second}) || len(pods) != 1 {
		r.Errorf("after the removal: nodes %v, pods %v", nodes, pods)
	}
	for _, fault := range append(earlier, removed) {
		r.undo(fault)
	}
	r.await(extra, first, second)
	r.await(r.nodes(func(n corev1.Node) bool { return marked(n) || cordoned(n) || notReady(n) || len(n.Spec.Taints) > 0 }))
	r.pod("c", first)
	r.await(r.pods, "b", "c")

	// A removal that was killed between stopping its node and deleting it.
	halfDone := r.plan(faults.Spec{Type: faults.RemoveNodes, Name: second})
	r.check(r.cluster.(clusters.NodeStopper).StopNodes(r.Context(), []string{second}))
	r.undo(halfDone)
	r.await(r.nodes(marked))

	r.undo(added)
	r.await(extra)
	r.await(r.pods)
}

func deletePods(r rig) {
	for _, name := range []string{"a1", "a2", "a3", "b1"} {
		r.pod(name, "")
	}
	stale := r.plan(faults.Spec{Type: faults.DeletePods, Namespace: r.ns, Name: "a1"})
	r.undo(r.apply(faults.Spec{Type: faults.DeletePods, Namespace: r.ns, Selector: "app=a", Count: 2}))
	r.await(r.pods, "a3", "b1")
	r.pod("a1", "")
	r.check(stale.Apply(r.Context(), r.cluster)) // its pod has gone, and the namesake is spared
	if stale.Missed() == nil {
		r.Error("a fault that deleted no pod counts as a hit")
	}
	r.await(r.pods, "a1", "a3", "b1")
	r.refuses(faults.Spec{Type: faults.DeletePods, Namespace: r.ns, Selector: "app=c"}, "found no live pods in "+r.ns)
}

func deleteLeaseHolder(r rig) {
	for _, name := range []string{"op", "op-1", "op-2"} {
		r.pod(name, "node-2")
	}
	for name, holder := range map[string]string{"plain": "op-1", "suffixed": "op-2_3f_9c", "stale": "op-3_x", "odd": "a/b", "released": ""} {
		lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: coordinationv1.LeaseSpec{HolderIdentity: &holder}}
		_, err := coordinationv1client.NewForConfigOrDie(r.cluster.Config()).Leases(r.ns).Create(r.Context(), lease, metav1.CreateOptions{})
		r.check(err)
	}
	of := func(lease string) faults.Spec {
		return faults.Spec{Type: faults.DeleteLeaseHolder, Namespace: r.ns, Name: lease, Force: true}
	}
	r.apply(of("suffixed"))
	r.await(r.pods, "op", "op-1")
	r.apply(of("plain"))
	r.await(r.pods, "op")
	r.refuses(of("stale"), `held by "op-3_x", which matches no live pod`)
	r.refuses(of("odd"), "matches no live pod")
	r.refuses(of("released"), "found no held leases")
	r.refuses(of("missing"), "found no held leases")
}

func stopControllers(r rig) {
	scheduler := r.apply(faults.Spec{Type: faults.StopComponent, Component: clusters.Scheduler})
	manager := r.apply(faults.Spec{Type: faults.StopComponent, Component: clusters.ControllerManager})
	r.check(r.core.ServiceAccounts(r.ns).Delete(r.Context(), "default", metav1.DeleteOptions{}))
	accounts := func() (names []string) {
		list, err := r.core.ServiceAccounts(r.ns).List(r.Context(), metav1.ListOptions{})
		r.check(err)
		for _, account := range list.Items {
			names = append(names, account.Name)
		}
		return names
	}
	time.Sleep(600 * time.Millisecond) // time for the supervisor to restart them, which it must not
	if got := accounts(); len(got) > 0 {
		r.Errorf("a stopped controller manager made %v", got)
	}
	r.undo(manager)
	r.await(accounts, "default")

	r.pod("unplaced", "")
	r.pod("placed", "node-3")
	r.await(r.pods, "placed", "*unplaced")
	r.undo(scheduler)
	r.await(r.pods, "placed", "unplaced")
}

func stopAPIServer(r rig) {
	cordon := r.apply(faults.Spec{Type: faults.CordonNodes, Count: 1})
	outage := r.apply(faults.Spec{Type: faults.StopComponent, Component: clusters.APIServer})
	if _, err := r.core.Nodes().List(r.Context(), metav1.ListOptions{}); err == nil {
		r.Fatal("a stopped API server answers")
	}
	undone := make(chan error)
	go func() { undone <- cordon.Undo(r.Context(), r.cluster) }() // must wait the outage out
	r.undo(outage)
	// The simulated kubelets are not watching again yet, and must not miss this.
	stop := r.apply(faults.Spec{Type: faults.StopNodes, Name: "node-5"})
	r.check(<-undone)
	r.await(r.nodes(cordoned))
	r.await(r.nodes(notReady), "node-5")
	leases := coordinationv1client.NewForConfigOrDie(r.cluster.Config()).Leases(corev1.NamespaceNodeLease)
	testcluster.Eventually(r, func() error { // a running node renews four times in that span
		lease, err := leases.Get(r.Context(), "node-5", metav1.GetOptions{})
		if r.check(err); time.Since(lease.Spec.RenewTime.Time) < 3*time.Second {
			return errors.New("the stopped node still renews its lease")
		}
		return nil
	})
	r.undo(stop)
	r.pod("after", "")
	r.await(r.pods, "after")
}
