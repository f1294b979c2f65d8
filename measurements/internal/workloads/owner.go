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
	// expired is set once a deleted owner has lingered long enough for late pods to find it.
	expired bool
	// isPod marks a pod that owns something. It has no object.
	isPod bool
	// workload is set on the owners that the tracker selects.
	workload *workload

	pods podview.Tally
	// unready holds the pods that are not available, to name them.
	unready map[types.UID]*podview.Object
	young   youngPods
	daemons *daemons
	members *members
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
		if delete(o.unready, pod.UID); len(o.unready) == 0 {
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

// current counts the ready pods that are of the revision they should be.
func (o *owner) current() int {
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
			return set.current()
		}
		return 0
	}
	for _, child := range o.children {
		ready += child.current()
	}
	return ready
}

// currentSet returns the ReplicaSet that has a Deployment's template, or nil. Failing that, the controller's word counts,
// as it takes some templates for equal that are spelt differently, such as 1Ki and 1024.
func (o *owner) currentSet() (best *owner) {
	s, bestFit := &o.object.Value, 0
	for _, child := range o.children {
		if child.object == nil {
			continue
		}
		set := &child.object.Value
		// The template outweighs the revision, which lags behind a rollback.
		fit := 4*one(set.template == s.template) + 2*one(s.observed && s.updated > 0 && !s.revision.Empty() && set.revision == s.revision)
		if fit > 0 && fit+one(child.live()) > bestFit {
			best, bestFit = child, fit+one(child.live())
		}
	}
	return best
}

// settled reports whether a live owner's controller says that all is done, and can be believed.
func (o *owner) settled() bool {
	if len(o.young) > 0 {
		return false
	}
	switch s := &o.object.Value; s.kind {
	case deployment:
		// Its status adds up those of its ReplicaSets, whichever generation they speak of.
		return s.settled && !slices.ContainsFunc(o.children, func(set *owner) bool {
			return set.live() && (!set.object.Value.observed || len(set.young) > 0)
		})
	case statefulSet:
		return s.settled && o.statefulPods().strays == 0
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

// failure is why a controller has given up on the workload, or on one that it owns.
func (o *owner) failure() (why string) {
	if !o.live() || !o.object.Value.observed {
		return ""
	}
	switch s := &o.object.Value; {
	case s.kind == custom:
		o.parts(false, func(part *owner, _ bool) {
			if why == "" && part.is(deployment) {
				why = part.failure()
			}
		})
		return why
	case s.kind == deployment && s.failure != "" && o.pastDeadline():
		return ""
	default:
		return s.failure
	}
}

// pastDeadline reports that a Deployment's exceeded deadline speaks of an earlier spec. The controller leaves
// the condition until there is progress, and only its message says which ReplicaSet, if any, was rolled out then.
func (o *owner) pastDeadline() bool {
	s, set := &o.object.Value, o.currentSet()
	if _, rest, named := strings.Cut(s.failure, `ReplicaSet "`); named && (set == nil || !strings.HasPrefix(rest, set.object.Name+`"`)) {
		return true
	}
	return set != nil && strings.Contains(s.failure, `Deployment "`) || o.current() >= s.desired
}
