package workloads

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/measurements/internal/podview"
)

// owner is an object in the tree of ownership. The streams have no order between them, so an owner
// exists from its first mention, and its counts do not depend on what arrived first.
type owner struct {
	uid      podview.Text
	parent   *owner
	children []*owner
	// object is nil until the owner's own stream has shown it, and stays after its deletion.
	object  *object
	deleted bool
	// expired is set once a deleted owner has been kept long enough for late pods to find it.
	expired bool
	// isPod marks a pod that owns something. It has no object.
	isPod bool
	// workload is set on the owners that the tracker selects.
	workload *workload

	pods podview.Tally
	// unready holds the pods that are not available, to name them.
	unready    map[types.UID]*podview.Object
	newlyReady minReadyTimers
	// daemons is set for a DaemonSet, and stateful for a StatefulSet.
	daemons  *daemons
	stateful *statefulPods
}

func (o *owner) is(k kind) bool { return o.object != nil && o.object.Value.kind == k }

func (o *owner) live() bool { return o.object != nil && !o.deleted }

func (o *owner) countPod(pod *podview.Object, sign int) {
	p := &pod.Value
	o.pods.Count(p, sign)
	switch {
	case p.Available():
		if p.Owner().Kind == "StatefulSet" {
			o.statefulPods().countPod(pod, sign)
		}
	case sign < 0:
		delete(o.unready, pod.UID)
		if len(o.unready) == 0 {
			o.unready = nil // an empty map would keep its memory
		}
	case o.unready == nil:
		o.unready = map[types.UID]*podview.Object{pod.UID: pod}
	default:
		o.unready[pod.UID] = pod
	}
	if o.daemons != nil {
		o.daemons.countPod(pod, sign)
	}
}

// unused reports whether nothing refers to the owner, and it does not exist either.
func (o *owner) unused() bool {
	return o.pods.Total() == 0 && len(o.children) == 0 && (o.object == nil || o.expired)
}

// isOrIsBelow is false for a nil owner.
func (o *owner) isOrIsBelow(ancestor *owner) bool {
	for ; o != nil; o = o.parent {
		if o == ancestor {
			return true
		}
	}
	return false
}

func (o *owner) removeChild(child *owner) {
	o.children = slices.DeleteFunc(o.children, func(c *owner) bool { return c == child })
}

// walk visits the owner and all below it.
func (o *owner) walk(visit func(*owner)) {
	visit(o)
	for _, child := range o.children {
		child.walk(visit)
	}
}

func (o *owner) allPods() podview.Tally {
	pods := o.pods
	for _, child := range o.children {
		pods.Add(child.allPods(), 1)
	}
	return pods
}

// selected returns the workload that the owner belongs to, or nil.
func (o *owner) selected() *workload {
	for ; o != nil; o = o.parent {
		if o.workload != nil {
			return o.workload
		}
	}
	return nil
}

// currentReady counts the ready pods that are of the revision they should be.
func (o *owner) currentReady() int {
	ready := o.pods.Ready
	switch {
	case !o.live() && !o.isPod:
		return 0
	case o.daemons != nil:
		return o.daemons.current
	case o.is(statefulSet):
		ready = o.statefulPods().current
	case o.is(deployment):
		if set := o.currentSet(); set != nil {
			return set.currentReady()
		}
		return 0
	}
	for _, child := range o.children {
		ready += child.currentReady()
	}
	return ready
}

// currentSet returns the ReplicaSet that has a Deployment's template, or nil. If none has, the revision annotation
// decides, because the controller takes some templates for equal that are spelt differently, such as 1Ki and 1024.
func (o *owner) currentSet() (best *owner) {
	// The template outweighs the revision, which lags behind a rollback.
	const templateScore, revisionScore, liveScore = 4, 2, 1
	s := &o.object.Value
	revisionIsCurrent := s.observed && s.updated > 0 && !s.revision.Empty()
	bestScore := 0
	for _, child := range o.children {
		if child.object == nil {
			continue
		}
		sameTemplate := child.object.Value.template == s.template
		sameRevision := revisionIsCurrent && child.object.Value.revision == s.revision
		if !sameTemplate && !sameRevision {
			continue
		}
		score := templateScore*oneIf(sameTemplate) + revisionScore*oneIf(sameRevision) + liveScore*oneIf(child.live())
		if score > bestScore {
			best, bestScore = child, score
		}
	}
	return best
}

// settled reports whether a live owner's controller says that all is done, and can be believed.
func (o *owner) settled() bool {
	if len(o.newlyReady) > 0 {
		return false
	}
	switch s := &o.object.Value; s.kind {
	case deployment:
		// A Deployment's status adds up those of its ReplicaSets, even if those are out of date.
		return s.settled && !slices.ContainsFunc(o.children, func(set *owner) bool {
			return set.live() && (!set.object.Value.observed || len(set.newlyReady) > 0)
		})
	case statefulSet:
		return s.settled && o.statefulPods().outOfRange == 0
	case daemonSet:
		if o.daemons != nil {
			return s.settled && s.served >= o.daemons.desired
		}
		return s.settled && s.served >= s.desired
	default:
		return s.settled
	}
}

// newestRevision is the revision that a DaemonSet's pods should have.
func (o *owner) newestRevision() podview.Text {
	var newest spec
	for _, child := range o.children {
		if child.live() && child.object.Value.ordinal > newest.ordinal {
			newest = child.object.Value
		}
	}
	return newest.revision
}

// failure is why a controller has given up on the workload, or on a Deployment that the workload owns.
func (o *owner) failure() (why string) {
	if !o.live() || !o.object.Value.observed {
		return ""
	}
	s := &o.object.Value
	switch {
	case s.kind == custom:
		o.visitParts(false, func(part *owner, _ bool) {
			if why == "" && part.is(deployment) {
				why = part.failure()
			}
		})
		return why
	case s.kind == deployment && s.failure != "" && o.deadlineIsOutdated():
		return ""
	default:
		return s.failure
	}
}

// deadlineIsOutdated reports whether a Deployment's ProgressDeadlineExceeded is about an earlier spec. The controller
// leaves the condition until there is progress, and only its message says which ReplicaSet, if any, timed out.
func (o *owner) deadlineIsOutdated() bool {
	s := &o.object.Value
	set := o.currentSet()
	_, fromName, namesSet := strings.Cut(s.failure, `ReplicaSet "`)
	namesAnotherSet := namesSet && (set == nil || !strings.HasPrefix(fromName, set.object.Name+`"`))
	// The message names the Deployment only while there is no ReplicaSet.
	gotSetSince := set != nil && strings.Contains(s.failure, `Deployment "`)
	return namesAnotherSet || gotSetSince || o.currentReady() >= s.desired
}
