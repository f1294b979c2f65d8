package faults_test

import (
	"errors"
	"strings"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	policyv1client "k8s.io/client-go/kubernetes/typed/policy/v1"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework/faults"
	"github.com/plimsoll/plimsoll/framework/processes"
	"github.com/plimsoll/plimsoll/hack/testcluster"
)

func drainNodes(r rig) {
	r.pod("a1", "node-0")
	r.pod("a2", "node-1")
	r.pod("b1", "node-0")
	r.await(r.pods, "a1", "a2", "b1")
	_, err := policyv1client.NewForConfigOrDie(r.cluster.Config()).PodDisruptionBudgets(r.ns).Create(r.Context(), &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: "two"},
		Spec:       policyv1.PodDisruptionBudgetSpec{MinAvailable: ptr.To(intstr.FromInt(2)), Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "a"}}},
	}, metav1.CreateOptions{})
	r.check(err)

	testcluster.Eventually(r, func() error { // the pods of earlier tests would stand in the way first
		all, err := corev1client.NewForConfigOrDie(r.cluster.Config()).Pods("").List(r.Context(), metav1.ListOptions{FieldSelector: "metadata.namespace!=" + r.ns})
		if err == nil && len(all.Items) > 0 {
			err = errors.New(all.Items[0].Name + " has not gone")
		}
		return err
	})

	blocked := r.plan(faults.Spec{Type: faults.DrainNodes, Name: "node-0", Timeout: 300 * time.Millisecond})
	if err := blocked.Apply(r.Context(), r.cluster); err == nil || !strings.Contains(err.Error(), "a1 may not be evicted: The disruption budget two") {
		r.Errorf("got %v", err)
	}
	r.await(r.pods, "a1", "a2")
	r.undo(blocked)

	r.pod("a3", "node-2")
	drained := r.apply(faults.Spec{Type: faults.DrainNodes, Name: "node-0"})
	if left := strings.Join(r.pods(), " "); left != "a2 a3" {
		r.Errorf("the drain left %s", left)
	}
	r.await(r.nodes(cordoned), "node-0")
	r.undo(drained)
	r.await(r.nodes(cordoned))
	r.await(r.nodes(marked))
}

func processFaults(r rig) {
	set := processes.NewSet(r.cluster, processes.Options{})
	defer func() { r.check(set.Close(r.Context())) }()
	_, err := set.Start(r.Context(), processes.Spec{Name: "idle", Command: []string{"sleep", "600"}, Replicas: 2})
	r.check(err)
	states := func() (all []string) {
		for _, run := range set.Runs("idle") {
			all = append(all, string(run.State))
		}
		return all
	}
	apply := func(spec faults.Spec) *faults.Fault {
		fault, err := faults.Plan(r.Context(), r.cluster, spec, "run", faults.WithProcesses(set))
		r.check(err)
		r.check(fault.Apply(r.Context(), r.cluster))
		return fault
	}
	pause := apply(faults.Spec{Type: faults.PauseProcess, Process: "idle"})
	kill := apply(faults.Spec{Type: faults.KillProcess, Process: "idle", Replica: ptr.To(1)})
	r.undo(kill) // its record alone names no process that still runs
	r.await(states, "paused", "ended")
	r.check(pause.Undo(r.Context(), r.cluster))
	r.await(states, "ready", "ended")
	for range 2 {
		r.check(kill.Undo(r.Context(), r.cluster))
		r.await(states, "ready", "ended", "ready")
	}

	r.refuses(faults.Spec{Type: faults.KillProcess, Process: "idle"}, `no process named "idle"`)
	third := faults.Spec{Type: faults.KillProcess, Process: "idle", Replica: ptr.To(2)}
	if _, err := faults.Plan(r.Context(), r.cluster, third, "run", faults.WithProcesses(set)); err == nil {
		r.Error("a third replica of two was planned")
	}
}
