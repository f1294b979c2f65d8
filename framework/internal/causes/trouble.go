package causes

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

const podKind, claimKind = "Pod", "PersistentVolumeClaim"

// object has the fields, of whichever kind, that can tell of trouble.
type object struct {
	ref Ref
	event

	Metadata struct {
		Namespace, Name, UID, DeletionTimestamp string
		Finalizers                              []string
		OwnerReferences                         []metav1.OwnerReference
	}
	Spec struct {
		Replicas, Parallelism int
		Template              struct{ Metadata struct{ Labels labels.Set } }
		Volumes               []struct{ PersistentVolumeClaim struct{ ClaimName string } }
	}
	Status struct {
		Phase, Reason, Message                   string
		Conditions                               []condition
		InitContainerStatuses, ContainerStatuses []container

		Replicas, Active, DesiredNumberScheduled, CurrentNumberScheduled int
	}
}

type condition struct{ Type, Status, Reason, Message string }

type container struct {
	Name  string
	State struct {
		Waiting    struct{ Reason, Message string }
		Terminated struct {
			Reason   string
			ExitCode int
		}
	}
}

type event struct {
	InvolvedObject struct {
		Ref
		UID string
	}
	Reason, Message, LastTimestamp, EventTime string
}

// time is in UTC, so it sorts as text.
func (e event) time() string { return cmp.Or(e.LastTimestamp, e.EventTime) }

// owner is the controller, or else the first owner. With neither it has no name.
func (o *object) owner() Ref {
	refs := o.Metadata.OwnerReferences
	if len(refs) == 0 {
		return Ref{}
	}
	ref := cmp.Or(metav1.GetControllerOfNoCopy(&metav1.ObjectMeta{OwnerReferences: refs}), &refs[0])
	return Ref{ref.APIVersion, ref.Kind, o.ref.Namespace, ref.Name}
}

// condition returns the first that has the status and one of the types.
func (o *object) condition(status string, types ...string) (condition, bool) {
	for _, c := range o.Status.Conditions {
		if c.Status == status && slices.Contains(types, c.Type) {
			return c, true
		}
	}
	return condition{}, false
}

func (o *object) lacksPods() bool {
	s := &o.Status
	return s.Replicas < o.Spec.Replicas || s.Active < o.Spec.Parallelism || s.CurrentNumberScheduled < s.DesiredNumberScheduled
}

// healthy reports that the object is past whatever its Events say.
func (o *object) healthy() bool {
	if o.Metadata.DeletionTimestamp != "" {
		return false
	}
	switch o.ref.Kind {
	case podKind:
		_, ready := o.condition("True", "Ready")
		return ready || o.Status.Phase == "Succeeded"
	case claimKind:
		return o.Status.Phase == "Bound"
	case "ReplicaSet":
		return !o.lacksPods()
	default:
		_, complete := o.condition("True", "Complete")
		return complete
	}
}

// trouble is the best word on what is wrong with the object. Its state is empty if there is none.
func (o *object) trouble(last event) cause {
	is := func(rank rank, state, message string) cause { return cause{o.ref, rank, state, message} }
	if o.Metadata.DeletionTimestamp != "" && len(o.Metadata.Finalizers) > 0 {
		return is(likely, "terminating", "waiting for the finalizers "+strings.Join(o.Metadata.Finalizers, ", "))
	}
	if o.ref.Kind == claimKind {
		return is(root, "unbound", cmp.Or(last.Message, "the phase is "+o.Status.Phase))
	}
	if c, ok := o.condition("False", "PodScheduled"); ok {
		return is(root, "unschedulable", c.Message)
	}
	if c, ok := o.condition("True", "ReplicaFailure"); ok && c.Reason == "FailedCreate" {
		// A Deployment only repeats what its ReplicaSet says.
		if o.ref.Kind == "Deployment" {
			return is(symptom, "", "")
		}
		return is(root, "unable to create pods", c.Message)
	}
	if c, ok := o.condition("True", "Failed", "FailureTarget", "Stalled", "Degraded", "Error"); ok {
		return is(likely, "with "+c.Type+"=True", joined(c.Reason, c.Message))
	}
	for _, c := range slices.Concat(o.Status.InitContainerStatuses, o.Status.ContainerStatuses) {
		if w := c.State.Waiting; w.Reason != "" && w.Reason != "ContainerCreating" && w.Reason != "PodInitializing" {
			return is(root, "not ready", joined(w.Reason, w.Message))
		}
		if t := c.State.Terminated; t.ExitCode != 0 && o.Status.Reason == "" {
			return is(likely, "failed", joined(t.Reason, fmt.Sprintf("container %s exited with %d", c.Name, t.ExitCode)))
		}
	}
	switch {
	case o.Status.Phase == "Failed":
		return is(likely, "failed", joined(o.Status.Reason, o.Status.Message))
	case last.Reason == "FailedCreate" && o.lacksPods():
		return is(root, "unable to create pods", last.Message)
	case last.Reason != "" && last.Reason != "FailedCreate":
		return is(likely, "with the warning "+last.Reason, last.Message)
	}
	if c, ok := o.condition("False", "Ready", "Available", "Progressing", "Synced", "Succeeded"); ok && c.Message != "" {
		return is(symptom, "with "+c.Type+"=False", joined(c.Reason, c.Message))
	}
	return is(symptom, "", "")
}
