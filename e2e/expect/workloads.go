package expect

import (
	"fmt"

	"github.com/onsi/gomega/types"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/measurements/replicas"
)

// Workload is the subject of [HaveReadyReplicas] and [MeetReplicaExpectations]. It need not exist yet.
type Workload struct {
	name string
	live *lazy
}

// String names the workload.
func (w *Workload) String() string { return w.name }

// GomegaString keeps Gomega from printing the subject's fields.
func (w *Workload) GomegaString() string { return w.name }

func (w *Workload) cluster() *Cluster { return w.live.cluster }

func (k *Cluster) workload(c replicas.Config) *Workload {
	name := describe(c.Kind, c.Namespace, c.Name, c.LabelSelector)
	return &Workload{name, k.lazy(c.APIVersion+" "+name, func() framework.Measurement { return replicas.New(c) })}
}

// Workload names one of any kind, such as an operator's custom resource. Built-in kinds need no apiVersion.
func (k *Cluster) Workload(apiVersion, kind, namespace, name string) *Workload {
	return k.workload(replicas.Config{APIVersion: apiVersion, Kind: kind, Namespace: namespace, Name: name})
}

// Workloads selects all of a kind by label. Their counts are added up. An empty namespace means all.
func (k *Cluster) Workloads(apiVersion, kind, namespace, labelSelector string) *Workload {
	return k.workload(replicas.Config{APIVersion: apiVersion, Kind: kind, Namespace: namespace, LabelSelector: labelSelector})
}

// Deployment names a Deployment.
func (k *Cluster) Deployment(namespace, name string) *Workload {
	return k.Workload("", "Deployment", namespace, name)
}

// StatefulSet names a StatefulSet.
func (k *Cluster) StatefulSet(namespace, name string) *Workload {
	return k.Workload("", "StatefulSet", namespace, name)
}

// DaemonSet names a DaemonSet.
func (k *Cluster) DaemonSet(namespace, name string) *Workload {
	return k.Workload("", "DaemonSet", namespace, name)
}

// Job names a Job.
func (k *Cluster) Job(namespace, name string) *Workload {
	return k.Workload("", "Job", namespace, name)
}

const workloadSubjects = "a workload, such as k.Deployment(namespace, name)"

// look returns the status, and a finding that is complete but for whether it holds.
func (w *Workload) look(confirm bool) (replicas.Status, finding) {
	m, err := running[*replicas.Measurement](w.live)
	if err != nil {
		return replicas.Status{}, unreadable(err)
	}
	var status replicas.Status
	if confirm {
		status, err = m.Confirm(w.live.cluster.ctx)
		if err != nil {
			return status, unreadable(err)
		}
	} else {
		status = m.Peek()
	}
	f := finding{found: plural(status.Ready, "ready replica"), details: status.Problems, hopeless: status.Hopeless}
	if status.Expected >= 0 {
		f.found += fmt.Sprintf(", and it asks for %d", status.Expected)
	}
	if status.Workloads == 0 {
		f.unknown, f.found = true, "no such object"
	}
	if len(status.Changes) > 0 {
		f.details = append(append(f.details, "last changes:"), indented(status.Changes)...)
	}
	return status, f
}

func (w *Workload) causes() []string {
	m, err := running[*replicas.Measurement](w.live)
	if err != nil {
		return nil
	}
	return m.Causes(w.live.cluster.ctx)
}

// HaveReadyReplicas succeeds when a [Workload] has so many Ready, non-terminating pods of its current revision.
// The count is an integer, or a matcher such as BeNumerically(">=", 2). Until the controller
// has seen the latest spec, neither the matcher nor its negation is satisfied.
func HaveReadyReplicas(count any) types.GomegaMatcher {
	want := newCount(count, "ready replica")
	return &liveMatcher[*Workload]{
		name: "HaveReadyReplicas", subjects: workloadSubjects, causes: (*Workload).causes, expected: "have " + want.text,
		look: func(w *Workload, confirm bool) finding {
			status, f := w.look(confirm)
			if f.unknown || !status.Observed {
				f.unknown = true
				return f
			}
			return want.judge(status.Ready, f)
		},
	}
}

// MeetReplicaExpectations succeeds when a [Workload] is complete: it has exactly the ready pods that it asks for,
// all of its current revision. For a DaemonSet that is one on each node that should have one.
// A failed Job or an exceeded progress deadline ends the wait early.
func MeetReplicaExpectations() types.GomegaMatcher {
	return &liveMatcher[*Workload]{
		name: "MeetReplicaExpectations", subjects: workloadSubjects, causes: (*Workload).causes, expected: "meet its replica expectations",
		look: func(w *Workload, confirm bool) finding {
			status, f := w.look(confirm)
			f.holds = status.Met
			f.unknown = f.unknown || status.Expected < 0
			return f
		},
	}
}
