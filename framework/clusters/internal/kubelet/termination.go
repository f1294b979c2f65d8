package kubelet

import (
	"fmt"
	"math"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

const (
	// terminationAnnotation on a pod says how long its containers take to exit after SIGTERM.
	terminationAnnotation = "plimsoll.dev/termination-delay"
	// shortestGrace is the time that a kubelet leaves between SIGTERM and SIGKILL, even with no grace period left.
	shortestGrace = 2 * time.Second

	exitKilled     = 137 // by SIGKILL
	exitTerminated = 143 // by SIGTERM
)

// terminate takes a deleted pod to a final phase, and then lets it go.
func (u *update) terminate() {
	pod := u.pod
	if !isFinal(pod.Status.Phase) {
		takes, exitCode := u.shutdown()
		if !u.reached(u.since.Add(takes)) {
			if !isManual(pod) {
				u.followGates()
			}
			return
		}
		// The Job controller may hold a pod until it has a final phase, which is why that is set even on a manual one.
		if !isManual(pod) || slices.Contains(pod.Finalizers, batchv1.JobTrackingFinalizer) {
			u.kill(exitCode)
			u.finish(u.phaseByExitCodes())
		}
	}
	// With no grace period left, only finalizers hold the pod.
	u.remove = ptr.Deref(pod.DeletionGracePeriodSeconds, 0) > 0
}

// enforceDeadline fails a pod that has been on its node for activeDeadlineSeconds. It reports whether that time has come.
func (u *update) enforceDeadline() bool {
	if u.pod.Spec.ActiveDeadlineSeconds == nil {
		return false
	}
	began := u.since
	if u.status.StartTime != nil {
		began = u.status.StartTime.Time
	}
	deadline := began.Add(seconds(*u.pod.Spec.ActiveDeadlineSeconds))
	if !u.reached(deadline) {
		return false
	}
	takes, exitCode := u.shutdown()
	if u.reached(deadline.Add(takes)) {
		u.kill(exitCode)
		u.finish(corev1.PodFailed)
		u.status.Reason, u.status.Message = "DeadlineExceeded", "Pod was active on the node longer than the specified deadline"
	}
	return true
}

// stopLeftovers stops the containers of a pod to which somebody else gave a final phase.
func (u *update) stopLeftovers() {
	if !slices.ContainsFunc(u.containers(), container.isRunning) {
		return
	}
	if u.status.Phase == corev1.PodSucceeded {
		u.stop(mainContainer, 0)
	} else {
		u.stop(mainContainer, exitTerminated)
	}
	u.finish(u.status.Phase)
}

// shutdown says how long the pod's containers take to stop, and with which code the main ones exit.
func (u *update) shutdown() (takes time.Duration, exitCode int32) {
	if u.status.Phase == corev1.PodPending {
		return 0, exitKilled
	}
	grace := seconds(ptr.Deref(u.pod.DeletionGracePeriodSeconds, ptr.Deref(u.pod.Spec.TerminationGracePeriodSeconds, 0)))
	hook := min(preStopSleep(u.pod), grace)
	left := max(grace-hook, shortestGrace)
	delay, _ := u.terminationDelay() // start refuses a bad one
	if delay > left {
		return hook + left, exitKilled
	}
	return hook + delay, u.exitCodeOnSIGTERM()
}

// exitCodeOnSIGTERM has a server shut down cleanly. A Job's work is cut short, which must not count as its success.
func (u *update) exitCodeOnSIGTERM() int32 {
	if belongsToJob(u.pod) {
		return exitTerminated
	}
	return 0
}

// terminationDelay returns the cluster's delay beside an error.
func (u *update) terminationDelay() (time.Duration, error) {
	text, ok := u.pod.Annotations[terminationAnnotation]
	if !ok {
		return u.Termination, nil
	}
	delay, err := time.ParseDuration(text)
	if err != nil || delay < 0 {
		return u.Termination, fmt.Errorf("the annotation %s is %.40q, not a duration such as 5s", terminationAnnotation, text)
	}
	return delay, nil
}

// preStopSleep is the longest sleep among the preStop hooks, which run side by side.
func preStopSleep(pod *corev1.Pod) (longest time.Duration) {
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if c.Lifecycle != nil && c.Lifecycle.PreStop != nil && c.Lifecycle.PreStop.Sleep != nil {
			longest = max(longest, seconds(c.Lifecycle.PreStop.Sleep.Seconds))
		}
	}
	return longest
}

// seconds stops at 68 years, so that no sum overflows.
func seconds(n int64) time.Duration { return time.Duration(min(n, math.MaxInt32)) * time.Second }

// kill ends the main containers.
func (u *update) kill(exitCode int32) {
	if u.status.Phase == corev1.PodPending {
		u.abandonStart()
		return
	}
	u.stop(mainContainer, exitCode)
}

// abandonStart leaves the containers that were to run next as a kubelet leaves those that it cannot find.
func (u *update) abandonStart() {
	u.admit(corev1.ContainerStateWaiting{Reason: "PodInitializing"})
	next := u.status.ContainerStatuses
	if len(u.status.InitContainerStatuses) > 0 {
		next = u.status.InitContainerStatuses[:1]
	}
	for i := range next {
		next[i].State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
			ExitCode: exitKilled,
			Reason:   "ContainerStatusUnknown",
			Message:  "The container could not be located when the pod was terminated",
		}}
	}
}
