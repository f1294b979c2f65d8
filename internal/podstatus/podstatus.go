// Package podstatus says why a pod is stuck.
package podstatus

import corev1 "k8s.io/api/core/v1"

// Cause is the cluster's own explanation of why a pod does not run.
type Cause struct {
	// Unschedulable says that the pod has no node to go to. Otherwise one of its containers cannot be started.
	Unschedulable   bool
	Reason, Message string
}

// Stuck reports whether the scheduler has refused a pod, or one of its containers cannot be started.
// A container that is being created, or that waits for init containers, is not stuck.
func Stuck(status *corev1.PodStatus) (Cause, bool) {
	for i := range status.Conditions {
		condition := &status.Conditions[i]
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return Cause{Unschedulable: true, Reason: condition.Reason, Message: condition.Message}, true
		}
	}
	for _, containers := range [][]corev1.ContainerStatus{status.InitContainerStatuses, status.ContainerStatuses} {
		for i := range containers {
			waiting := containers[i].State.Waiting
			if waiting != nil && !isNormalStart(waiting.Reason) {
				return Cause{Reason: waiting.Reason, Message: waiting.Message}, true
			}
		}
	}
	return Cause{}, false
}

func isNormalStart(reason string) bool {
	return reason == "" || reason == "ContainerCreating" || reason == "PodInitializing"
}
