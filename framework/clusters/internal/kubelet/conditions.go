package kubelet

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// rank gives the place of a kubelet's own condition among a pod's conditions. Any other comes first, with -1.
func rank(c corev1.PodCondition) int {
	return slices.Index([]corev1.PodConditionType{
		corev1.PodResizePending, corev1.PodReadyToStartContainers, corev1.PodInitialized,
		corev1.PodReady, corev1.ContainersReady, corev1.PodScheduled,
	}, c.Type)
}

// condition returns nil if the pod has none of that type.
func (u *update) condition(kind corev1.PodConditionType) *corev1.PodCondition {
	for i := range u.status.Conditions {
		if u.status.Conditions[i].Type == kind {
			return &u.status.Conditions[i]
		}
	}
	return nil
}

func (u *update) isTrue(kind corev1.PodConditionType) bool {
	c := u.condition(kind)
	return c != nil && c.Status == corev1.ConditionTrue
}

// outcome is the value of a condition.
type outcome struct {
	holds           bool
	reason, message string
}

func (u *update) set(kind corev1.PodConditionType, o outcome) {
	status := corev1.ConditionFalse
	if o.holds {
		status = corev1.ConditionTrue
	}
	if u.condition(kind) == nil {
		u.status.Conditions = append(u.status.Conditions, corev1.PodCondition{Type: kind})
	}
	c := u.condition(kind)
	if c.Status == status && c.Reason == o.reason && c.Message == o.message {
		return
	}
	if c.Status != status {
		c.LastTransitionTime = u.timestamp()
	}
	c.Status, c.Reason, c.Message, c.ObservedGeneration = status, o.reason, o.message, u.pod.Generation
	u.sortConditions()
}

// sortConditions goes with each write, but is no reason for one.
func (u *update) sortConditions() {
	slices.SortStableFunc(u.status.Conditions, func(a, b corev1.PodCondition) int { return rank(a) - rank(b) })
}

// setConditions works out all the kubelet's conditions from the phase and the containers.
func (u *update) setConditions() {
	u.set(corev1.PodScheduled, outcome{holds: true})
	u.set(corev1.PodReadyToStartContainers, outcome{holds: u.status.Phase == corev1.PodRunning})
	u.set(corev1.PodInitialized, u.initialized())
	u.set(corev1.ContainersReady, u.containersReady())
	u.set(corev1.PodReady, u.ready())
	u.observeGeneration()
}

// observeGeneration says that the status answers to the pod's present spec.
func (u *update) observeGeneration() {
	u.status.ObservedGeneration = u.pod.Generation
	for i, c := range u.status.Conditions {
		if rank(c) >= 0 {
			u.status.Conditions[i].ObservedGeneration = u.pod.Generation
		}
	}
	u.sortConditions()
}

// followGates keeps Ready in step with ContainersReady and the readiness gates. That restores the pods of a node that returns.
func (u *update) followGates() {
	if u.condition(corev1.ContainersReady) == nil {
		return
	}
	ready := u.ready()
	if u.isTrue(corev1.ContainersReady) || ready.holds != u.isTrue(corev1.PodReady) {
		u.set(corev1.PodReady, ready)
	}
}

func (u *update) initialized() outcome {
	if u.status.Phase == corev1.PodSucceeded {
		return outcome{holds: true, reason: "PodCompleted"}
	}
	var incomplete []string
	for _, c := range u.containers() {
		if (c.role == initContainer || c.role == sidecar) && c.status.ContainerID == "" {
			incomplete = append(incomplete, c.spec.Name)
		}
	}
	if len(incomplete) > 0 && u.pod.Status.Phase == corev1.PodPending {
		return outcome{reason: "ContainersNotInitialized", message: fmt.Sprintf("containers with incomplete status: %s", incomplete)}
	}
	return outcome{holds: true}
}

func (u *update) containersReady() outcome {
	switch u.status.Phase {
	case corev1.PodSucceeded:
		return outcome{reason: "PodCompleted"}
	case corev1.PodFailed:
		return outcome{reason: "PodFailed"}
	}
	var unready []string
	for _, c := range u.containers() {
		if c.serves() && !c.status.Ready {
			unready = append(unready, c.spec.Name)
		}
	}
	if len(unready) > 0 {
		return outcome{reason: "ContainersNotReady", message: fmt.Sprintf("containers with unready status: %s", unready)}
	}
	return outcome{holds: true}
}

// ready needs the pod to have a ContainersReady condition.
func (u *update) ready() outcome {
	if c := u.condition(corev1.ContainersReady); c.Status != corev1.ConditionTrue {
		return outcome{reason: c.Reason, message: c.Message}
	}
	var closed []string
	for _, gate := range u.pod.Spec.ReadinessGates {
		c := u.condition(gate.ConditionType)
		if c == nil {
			closed = append(closed, fmt.Sprintf("corresponding condition of pod readiness gate %q does not exist.", gate.ConditionType))
		} else if c.Status != corev1.ConditionTrue {
			closed = append(closed, fmt.Sprintf(`the status of pod readiness gate %q is not "True", but %s`, gate.ConditionType, c.Status))
		}
	}
	if len(closed) > 0 {
		return outcome{reason: "ReadinessGatesNotReady", message: strings.Join(closed, ", ")}
	}
	return outcome{holds: true}
}
