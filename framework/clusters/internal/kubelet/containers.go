package kubelet

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

const (
	idPrefix = "simulated://"
	creating = "ContainerCreating"
)

type role int

const (
	initContainer role = iota
	sidecar
	mainContainer
	ephemeralContainer
)

// container joins a container's spec to its entry in the status that is being made.
type container struct {
	role   role
	spec   *corev1.Container
	status *corev1.ContainerStatus
}

// containers returns those that have a status, in the order of the spec.
func (u *update) containers() []container { return containersOf(&u.pod.Spec, u.status) }

func containersOf(spec *corev1.PodSpec, status *corev1.PodStatus) (all []container) {
	add := func(role role, spec *corev1.Container, statuses []corev1.ContainerStatus) {
		if i := slices.IndexFunc(statuses, named(spec.Name)); i >= 0 {
			all = append(all, container{role, spec, &statuses[i]})
		}
	}
	for i := range spec.InitContainers {
		c := &spec.InitContainers[i]
		if ptr.Deref(c.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways {
			add(sidecar, c, status.InitContainerStatuses)
		} else {
			add(initContainer, c, status.InitContainerStatuses)
		}
	}
	for i := range spec.Containers {
		add(mainContainer, &spec.Containers[i], status.ContainerStatuses)
	}
	for i := range spec.EphemeralContainers {
		add(ephemeralContainer, (*corev1.Container)(&spec.EphemeralContainers[i].EphemeralContainerCommon), status.EphemeralContainerStatuses)
	}
	return all
}

func named(name string) func(corev1.ContainerStatus) bool {
	return func(status corev1.ContainerStatus) bool { return status.Name == name }
}

func (c container) isRunning() bool { return c.status.State.Running != nil }

// serves reports whether the pod's readiness depends on the container.
func (c container) serves() bool { return c.role == mainContainer || c.role == sidecar }

// isSimulated is false for a status that a user has replaced, whose image and resources say nothing.
func (c container) isSimulated() bool { return strings.HasPrefix(c.status.ContainerID, idPrefix) }

func (c container) needsNewImage() bool {
	return c.serves() && c.isRunning() && c.isSimulated() && c.status.Image != c.spec.Image
}

func isRestarting(status corev1.ContainerStatus) bool {
	return status.State.Waiting != nil && status.State.Waiting.Reason == creating && status.LastTerminationState.Terminated != nil
}

func waitingStatuses(specs []corev1.Container, waiting corev1.ContainerStateWaiting) (statuses []corev1.ContainerStatus) {
	for _, spec := range specs {
		statuses = append(statuses, corev1.ContainerStatus{
			Name:         spec.Name,
			Image:        spec.Image,
			State:        corev1.ContainerState{Waiting: &waiting},
			Started:      ptr.To(false),
			VolumeMounts: mountStatuses(spec.VolumeMounts),
		})
	}
	return statuses
}

func sortedByName(statuses []corev1.ContainerStatus) []corev1.ContainerStatus {
	slices.SortFunc(statuses, func(a, b corev1.ContainerStatus) int { return strings.Compare(a.Name, b.Name) })
	return statuses
}

func mountStatuses(mounts []corev1.VolumeMount) (statuses []corev1.VolumeMountStatus) {
	for _, mount := range mounts {
		status := corev1.VolumeMountStatus{Name: mount.Name, MountPath: mount.MountPath, ReadOnly: mount.ReadOnly}
		if mount.ReadOnly {
			status.RecursiveReadOnly = ptr.To(corev1.RecursiveReadOnlyDisabled)
			if ptr.Deref(mount.RecursiveReadOnly, corev1.RecursiveReadOnlyDisabled) != corev1.RecursiveReadOnlyDisabled {
				status.RecursiveReadOnly = ptr.To(corev1.RecursiveReadOnlyEnabled)
			}
		}
		statuses = append(statuses, status)
	}
	return statuses
}

// run starts a container from the image that its spec names now.
func (u *update) run(c container) {
	status := c.status
	if status.LastTerminationState.Terminated != nil {
		status.RestartCount++
	}
	identity := fmt.Appendf(nil, "%s/%s/%d", u.pod.UID, c.spec.Name, status.RestartCount)
	status.ContainerID = fmt.Sprintf("%s%x", idPrefix, sha256.Sum256(identity))
	status.Image, status.ImageID = c.spec.Image, imageID(c.spec.Image)
	status.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: u.timestamp()}}
	if c.role != ephemeralContainer {
		status.Ready, status.Started = true, ptr.To(true)
	}
	if status.Resources == nil {
		c.allocate()
	}
}

// imageID is the image's repository with a digest: its own if it has one, and else one that its name decides.
func imageID(image string) string {
	name, digest, pinned := strings.Cut(image, "@")
	if !pinned {
		digest = fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(image)))
	}
	if tag := strings.LastIndex(name, ":"); tag > strings.LastIndex(name, "/") {
		name = name[:tag]
	}
	return name + "@" + digest
}

// exit ends a container.
func (u *update) exit(c container, code int32) {
	ended := &corev1.ContainerStateTerminated{ExitCode: code}
	if c.isRunning() {
		ended.StartedAt = c.status.State.Running.StartedAt
	}
	c.status.State = corev1.ContainerState{Terminated: ended}
	u.describeExit(c)
}

// describeExit completes the status of a container that has exited. A user who says that it has may give only the exit code.
func (u *update) describeExit(c container) {
	ended := c.status.State.Terminated
	reason := "Error"
	if ended.ExitCode == 0 {
		reason = "Completed"
	}
	ended.Reason = cmp.Or(ended.Reason, reason)
	if c.status.ContainerID != "" { // it did run
		ended.ContainerID = c.status.ContainerID
		ended.StartedAt = cmp.Or(ended.StartedAt, ptr.Deref(u.status.StartTime, u.timestamp()))
		ended.FinishedAt = cmp.Or(ended.FinishedAt, u.timestamp())
	}
	c.status.Ready = c.role == initContainer && ended.ExitCode == 0
	if c.role != ephemeralContainer {
		c.status.Started = ptr.To(false)
	}
}

// stop ends the containers of one role that have started and not yet exited.
func (u *update) stop(role role, code int32) {
	for _, c := range u.containers() {
		neverStarted := c.status.State.Waiting != nil && u.pod.Status.Phase == corev1.PodPending
		if c.role == role && c.status.State.Terminated == nil && !neverStarted {
			u.exit(c, code)
		}
	}
}

// tend restarts a container of a running pod when that is due. It reports whether the pod's readiness may have changed.
func (u *update) tend(c container, resized bool) bool {
	switch {
	case !c.serves():
		return false
	case isRestarting(*c.status):
		if !u.reached(u.since.Add(u.Startup)) {
			return false
		}
		u.run(c)
	case c.needsNewImage(), resized && c.isRunning(): // whatever the restart policy
		takes, exitCode := u.shutdown()
		if !u.reached(u.since.Add(takes)) {
			return false
		}
		u.exit(c, exitCode)
		u.restart(c)
	case c.status.State.Terminated == nil || !u.isTrue(corev1.ContainersReady): // a user keeps the pod down
		return false
	default:
		u.describeExit(c)
		if u.restartsAfterExit(c) {
			u.restart(c)
		}
	}
	return true
}

// restart replaces a container that has exited. The new one takes as long to start as the pod did.
func (u *update) restart(c container) {
	c.status.LastTerminationState = c.status.State
	c.status.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: creating}}
	if u.Startup == 0 {
		u.run(c)
	}
}

// restartsAfterExit applies the restart policy to a container that has exited.
func (u *update) restartsAfterExit(c container) bool {
	policy := u.pod.Spec.RestartPolicy
	if c.spec.RestartPolicy != nil {
		policy = corev1.RestartPolicy(*c.spec.RestartPolicy)
	}
	return policy == corev1.RestartPolicyAlways || policy == corev1.RestartPolicyOnFailure && c.status.State.Terminated.ExitCode != 0
}

// everyMainContainer reports whether each main container has a status, and passes the test.
func (u *update) everyMainContainer(test func(container) bool) bool {
	passed := 0
	for _, c := range u.containers() {
		if c.role == mainContainer && test(c) {
			passed++
		}
	}
	return passed == len(u.pod.Spec.Containers)
}

func (u *update) allExitedForGood() bool {
	return u.everyMainContainer(func(c container) bool { return c.status.State.Terminated != nil && !u.restartsAfterExit(c) })
}

func (u *update) phaseByExitCodes() corev1.PodPhase {
	succeeded := func(c container) bool {
		return c.status.State.Terminated != nil && c.status.State.Terminated.ExitCode == 0
	}
	if u.everyMainContainer(succeeded) {
		return corev1.PodSucceeded
	}
	return corev1.PodFailed
}

// startEphemeralContainers runs those that were added to the pod, as by kubectl debug.
func (u *update) startEphemeralContainers() {
	for _, added := range u.pod.Spec.EphemeralContainers {
		if slices.ContainsFunc(u.status.EphemeralContainerStatuses, named(added.Name)) {
			continue
		}
		spec := corev1.Container(added.EphemeralContainerCommon)
		status := corev1.ContainerStatus{Name: spec.Name, VolumeMounts: mountStatuses(spec.VolumeMounts)}
		u.run(container{ephemeralContainer, &spec, &status})
		u.status.EphemeralContainerStatuses = sortedByName(append(u.status.EphemeralContainerStatuses, status))
	}
}
