package causes

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/plimsoll/plimsoll/internal/podstatus"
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
		InitContainerStatuses, ContainerStatuses []corev1.ContainerStatus

		Replicas, Active, DesiredNumberScheduled, CurrentNumberScheduled int
	}
}

type condition struct{ Type, Status, Reason, Message string }

type event struct {
	InvolvedObject struct {
		Ref
		UID string
	}
	Reason, Message, LastTimestamp, EventTime string
}

// time returns when the Event was last seen. The text is in UTC, so it sorts by time.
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

// healthy reports that the object is well now, so that its Events are out of date.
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

// trouble returns the best explanation of what is wrong with the object. Its state is empty if there is none.
func (o *object) trouble(last event) cause {
	if o.Metadata.DeletionTimestamp != "" && len(o.Metadata.Finalizers) > 0 {
		return o.cause(likely, "terminating", "waiting for the finalizers "+strings.Join(o.Metadata.Finalizers, ", "))
	}
	if o.ref.Kind == claimKind {
		return o.cause(root, "unbound", cmp.Or(last.Message, "the phase is "+o.Status.Phase))
	}
	for _, look := range []func() (cause, bool){o.stuckPod, o.failedCondition, o.failedPod} {
		if found, ok := look(); ok {
			return found
		}
	}
	if last.Reason == "FailedCreate" && o.lacksPods() {
		return o.cause(root, "unable to create pods", last.Message)
	}
	if last.Reason != "" && last.Reason != "FailedCreate" {
		return o.cause(likely, "with the warning "+last.Reason, last.Message)
	}
	if c, ok := o.condition("False", "Ready", "Available", "Progressing", "Synced", "Succeeded"); ok && c.Message != "" {
		return o.cause(symptom, "with "+c.Type+"=False", joined(c.Reason, c.Message))
	}
	return o.cause(symptom, "", "")
}

func (o *object) cause(rank rank, state, message string) cause {
	return cause{o.ref, rank, state, message}
}

func (o *object) containers() []corev1.ContainerStatus {
	return slices.Concat(o.Status.InitContainerStatuses, o.Status.ContainerStatuses)
}

func (o *object) stuckPod() (cause, bool) {
	status := corev1.PodStatus{ContainerStatuses: o.containers()}
	for _, c := range o.Status.Conditions {
		status.Conditions = append(status.Conditions, corev1.PodCondition{
			Type: corev1.PodConditionType(c.Type), Status: corev1.ConditionStatus(c.Status), Message: c.Message,
		})
	}
	why, isStuck := podstatus.Stuck(&status)
	if why.Unschedulable {
		return o.cause(root, "unschedulable", why.Message), true
	}
	return o.cause(root, "not ready", joined(why.Reason, why.Message)), isStuck
}

func (o *object) failedCondition() (cause, bool) {
	if c, ok := o.condition("True", "ReplicaFailure"); ok && c.Reason == "FailedCreate" {
		if o.ref.Kind == "Deployment" { // it only repeats what its ReplicaSet says
			return o.cause(symptom, "", ""), true
		}
		return o.cause(root, "unable to create pods", c.Message), true
	}
	c, ok := o.condition("True", "Failed", "FailureTarget", "Stalled", "Degraded", "Error")
	return o.cause(likely, "with "+c.Type+"=True", joined(c.Reason, c.Message)), ok
}

func (o *object) failedPod() (cause, bool) {
	for _, c := range o.containers() {
		// The pod's own reason, such as an eviction, says more than an exit code.
		if ended := c.State.Terminated; ended != nil && ended.ExitCode != 0 && o.Status.Reason == "" {
			exit := fmt.Sprintf("container %s exited with %d", c.Name, ended.ExitCode)
			return o.cause(likely, "failed", joined(ended.Reason, exit)), true
		}
	}
	return o.cause(likely, "failed", joined(o.Status.Reason, o.Status.Message)), o.Status.Phase == "Failed"
}
