package kubelet

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
	resourcehelper "k8s.io/component-helpers/resource"
)

// resizeRetry is how often a deferred resize is tried again. A try sends no request.
const resizeRetry = 250 * time.Millisecond

// amounts are the resources that a pod can change in place.
type amounts struct{ milliCPU, memory int64 }

func amountsOf(list corev1.ResourceList) amounts {
	return amounts{list.Cpu().MilliValue(), list.Memory().Value()}
}

func (a amounts) plus(b amounts) amounts {
	return amounts{a.milliCPU + b.milliCPU, a.memory + b.memory}
}
func (a amounts) minus(b amounts) amounts {
	return amounts{a.milliCPU - b.milliCPU, a.memory - b.memory}
}

func requestsOf(pod *corev1.Pod) amounts {
	return amountsOf(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}))
}

// allocatedTo returns what a pod with that status has of its node. While a resize is pending, that is the old size.
func allocatedTo(pod *corev1.Pod, status *corev1.PodStatus) amounts {
	if isFinal(status.Phase) {
		return amounts{}
	}
	if !slices.ContainsFunc(containersOf(&pod.Spec, status), container.wantsResize) {
		return requestsOf(pod)
	}
	allocated := &corev1.Pod{Spec: *pod.Spec.DeepCopy()}
	for _, c := range containersOf(&allocated.Spec, status) {
		if c.wantsResize() {
			c.spec.Resources = *c.status.Resources
		}
	}
	return requestsOf(allocated)
}

func (c container) wantsResize() bool {
	has, wants := c.status.Resources, &c.spec.Resources
	differ := func(a, b corev1.ResourceList) bool { return !maps.EqualFunc(a, b, resource.Quantity.Equal) }
	return has != nil && c.isSimulated() && (differ(has.Requests, wants.Requests) || differ(has.Limits, wants.Limits))
}

// allocate gives a container the resources in its spec.
func (c container) allocate() {
	c.status.Resources = &corev1.ResourceRequirements{Requests: c.spec.Resources.Requests, Limits: c.spec.Resources.Limits}
	c.status.AllocatedResources = c.spec.Resources.Requests
}

// restartsToResize reports whether the container's resizePolicy calls for a restart for a resource that changes.
func (c container) restartsToResize() bool {
	has, wants := c.status.Resources, c.spec.Resources
	return c.wantsResize() && slices.ContainsFunc(c.spec.ResizePolicy, func(p corev1.ContainerResizePolicy) bool {
		name := p.ResourceName
		same := has.Requests[name].Equal(wants.Requests[name]) && has.Limits[name].Equal(wants.Limits[name])
		return p.RestartPolicy == corev1.RestartContainer && !same
	})
}

// restartsForResize reports whether a resize that nothing holds back calls for a restart.
func restartsForResize(pod *corev1.Pod) bool {
	return !slices.ContainsFunc(pod.Status.Conditions, isResizePending) &&
		slices.ContainsFunc(containersOf(&pod.Spec, &pod.Status), container.restartsToResize)
}

func isResizePending(c corev1.PodCondition) bool { return c.Type == corev1.PodResizePending }

// resize gives all containers their new sizes, or says why none can have it. It names those that must restart.
func (u *update) resize() (mustRestart sets.Set[string]) {
	resized := slices.DeleteFunc(u.containers(), func(c container) bool { return !c.wantsResize() })
	if len(resized) > 0 {
		if obstacle := u.obstacleToResize(); obstacle.holds {
			u.set(corev1.PodResizePending, obstacle)
			if obstacle.reason == corev1.PodReasonDeferred {
				u.reached(u.now.Add(resizeRetry))
			}
			return nil
		}
	}
	u.status.Conditions = slices.DeleteFunc(u.status.Conditions, isResizePending)
	if slices.ContainsFunc(resized, container.restartsToResize) {
		takes, _ := u.shutdown()
		if !u.reached(u.since.Add(takes)) {
			return nil
		}
	}
	mustRestart = sets.New[string]()
	for _, c := range resized {
		if c.restartsToResize() {
			mustRestart.Insert(c.spec.Name)
		}
		c.allocate()
	}
	return mustRestart
}

// obstacleToResize returns the value of the PodResizePending condition.
func (u *update) obstacleToResize() outcome {
	wanted := requestsOf(u.pod)
	needs := []struct {
		name                    corev1.ResourceName
		wanted, taken, capacity int64
	}{
		{corev1.ResourceMemory, wanted.memory, u.taken.memory, u.capacity.memory},
		{corev1.ResourceCPU, wanted.milliCPU, u.taken.milliCPU, u.capacity.milliCPU},
	}
	for _, n := range needs {
		if n.wanted > n.capacity {
			message := fmt.Sprintf("Node didn't have enough capacity: %s, requested: %d, capacity: %d", n.name, n.wanted, n.capacity)
			return outcome{holds: true, reason: corev1.PodReasonInfeasible, message: message}
		}
	}
	for _, n := range slices.Backward(needs) { // here a kubelet looks at the CPU first
		if n.wanted > 0 && n.wanted > n.capacity-n.taken {
			message := fmt.Sprintf("Node didn't have enough resource: %s, requested: %d, used: %d, capacity: %d",
				n.name, n.wanted, n.taken, n.capacity)
			return outcome{holds: true, reason: corev1.PodReasonDeferred, message: message}
		}
	}
	return outcome{}
}
