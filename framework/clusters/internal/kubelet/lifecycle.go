package kubelet

import (
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// manualAnnotation on a pod leaves its status to the user.
const manualAnnotation = "plimsoll.dev/manual-status"

// Timing is how long simulated containers take. With no Job, the pod of a Job runs for as long as its containers would.
type Timing struct {
	Startup, Job, Termination time.Duration
}

// stage is a part of a pod's life. Each delay counts from the start of a stage, as a pod's own times are whole seconds.
type stage int

const (
	starting stage = iota + 1
	running
	replacing // a container has been told to stop, so that it can start with its new spec
	restarting
	terminating
	finished
)

func stageOf(pod *corev1.Pod) stage {
	switch {
	case isFinal(pod.Status.Phase):
		return finished
	case pod.DeletionTimestamp != nil:
		return terminating
	case pod.Status.Phase == corev1.PodPending:
		return starting
	case slices.ContainsFunc(pod.Status.ContainerStatuses, isRestarting), slices.ContainsFunc(pod.Status.InitContainerStatuses, isRestarting):
		return restarting
	case slices.ContainsFunc(containersOf(&pod.Spec, &pod.Status), container.needsNewImage), restartsForResize(pod):
		return replacing
	default:
		return running
	}
}

// situation is all that a decision depends on, beside the pod.
type situation struct {
	Timing
	// since is when the pod entered its stage.
	now, since time.Time
	// podIP is the address for a pod that is starting.
	hostIP, podIP string
	// capacity is the node's, and taken is what its other pods have of it.
	capacity, taken amounts
	// awaitedClaim says which ResourceClaim keeps the pod from starting. It is empty if none does.
	awaitedClaim string
}

// decision is what a kubelet does about a pod.
type decision struct {
	// status is the status that the pod should have.
	status *corev1.PodStatus
	// remove lets a deleted pod go, once it has that status.
	remove bool
	// wake is when to decide again if the pod has not changed. It is zero for a pod at rest.
	wake time.Time
}

// update is a decision in the making.
type update struct {
	situation
	decision
	pod *corev1.Pod
}

// decide is a pure function. It changes only what an event calls for, so that what a user has written to the status stands.
func decide(pod *corev1.Pod, s situation) decision {
	u := &update{situation: s, decision: decision{status: pod.Status.DeepCopy()}, pod: pod}
	switch {
	case pod.DeletionTimestamp != nil:
		u.terminate()
	case isManual(pod):
	case isFinal(pod.Status.Phase):
		u.stopLeftovers()
	case u.enforceDeadline():
	case pod.Status.Phase == corev1.PodPending:
		u.start()
	case pod.Status.Phase == corev1.PodRunning:
		u.keepRunning()
	}
	return u.decision
}

// reached reports whether a time has come. If it has not, the pod is looked at again then.
func (u *update) reached(t time.Time) bool {
	if !u.now.Before(t) {
		return true
	}
	u.wakeAt(t)
	return false
}

// wakeAt has the pod looked at again by that time.
func (u *update) wakeAt(t time.Time) {
	if u.wake.IsZero() || t.Before(u.wake) {
		u.wake = t
	}
}

func (u *update) timestamp() metav1.Time { return metav1.NewTime(u.now) }

// start takes a pod from Pending to Running in one step.
func (u *update) start() {
	if _, err := u.terminationDelay(); err != nil {
		u.admit(corev1.ContainerStateWaiting{Reason: "CreateContainerConfigError", Message: err.Error()})
		u.setConditions()
		return
	}
	if u.awaitedClaim != "" {
		u.admit(corev1.ContainerStateWaiting{Reason: creating, Message: u.awaitedClaim})
		u.setConditions()
		u.wakeAt(u.now.Add(claimPeriod))
		return
	}
	if !u.reached(u.since.Add(u.Startup)) {
		return
	}
	u.admit(corev1.ContainerStateWaiting{})
	if u.pod.Spec.HostNetwork {
		u.podIP = u.hostIP
	}
	if u.podIP != "" {
		u.status.PodIP, u.status.PodIPs = u.podIP, []corev1.PodIP{{IP: u.podIP}}
	}
	for _, c := range u.containers() {
		u.run(c)
		if c.role == initContainer {
			u.exit(c, 0)
		}
	}
	u.status.Phase = corev1.PodRunning
	u.setConditions()
}

// admit gives a pod the status of one whose containers are all waiting.
func (u *update) admit(waiting corev1.ContainerStateWaiting) {
	if u.status.StartTime == nil {
		u.status.StartTime = ptr.To(metav1.NewTime(u.since))
	}
	if u.hostIP != "" {
		u.status.HostIP, u.status.HostIPs = u.hostIP, []corev1.HostIP{{IP: u.hostIP}}
	}
	u.status.InitContainerStatuses = waitingStatuses(u.pod.Spec.InitContainers, waiting)
	u.status.ContainerStatuses = sortedByName(waitingStatuses(u.pod.Spec.Containers, waiting))
}

// keepRunning follows the changes to a running pod, and finishes it when its containers have.
func (u *update) keepRunning() {
	mustRestart := u.resize()
	changed := false
	for _, c := range u.containers() {
		if u.tend(c, mustRestart.Has(c.spec.Name)) {
			changed = true
		}
	}
	u.startEphemeralContainers()
	if stageOf(u.pod) == running && finishesByItself(u.pod) && u.reached(u.since.Add(u.runTime())) {
		u.stop(mainContainer, 0)
	}
	switch {
	case u.allExitedForGood():
		u.finish(u.phaseByExitCodes())
	case changed:
		u.setConditions()
	default:
		u.followGates()
		// A server that does not keep the field shows 0.
		if u.status.ObservedGeneration != 0 && u.status.ObservedGeneration != u.pod.Generation {
			u.observeGeneration()
		}
	}
}

// finish gives the pod a final phase, and stops what still runs beside its main containers.
func (u *update) finish(phase corev1.PodPhase) {
	u.stop(sidecar, 0)
	u.stop(ephemeralContainer, 0)
	for _, c := range u.containers() {
		if c.status.State.Terminated != nil {
			u.describeExit(c)
		}
	}
	u.status.Phase = phase
	u.status.Conditions = slices.DeleteFunc(u.status.Conditions, isResizePending)
	u.setConditions()
}

func isFinal(phase corev1.PodPhase) bool {
	return phase == corev1.PodSucceeded || phase == corev1.PodFailed
}

func isManual(pod *corev1.Pod) bool {
	_, is := pod.Annotations[manualAnnotation]
	return is
}

func belongsToJob(pod *corev1.Pod) bool {
	return slices.Contains(pod.Finalizers, batchv1.JobTrackingFinalizer) ||
		slices.ContainsFunc(pod.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind == "Job" })
}
