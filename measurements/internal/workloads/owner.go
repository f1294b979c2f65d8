package workloads

import (
	"slices"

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
	// workload is set on the owners that the tracker selects.
	workload *workload

	pods podview.Tally
	// readyOf counts ready pods by revision, and unready holds the others, to name them.
	readyOf []revisionCount
	unready map[types.UID]*podview.Object
	daemons *daemons
}

type revisionCount struct {
	revision podview.Text
	ready    int
}

func (o *owner) live() bool { return o.object != nil && !o.deleted }

func (o *owner) countPod(pod *podview.Object, sign int) {
	p := &pod.Value
	o.pods.Count(p, sign)
	switch {
	case p.Available():
		i := slices.IndexFunc(o.readyOf, func(c revisionCount) bool { return c.revision == p.Revision })
		if i < 0 {
			o.readyOf = append(o.readyOf, revisionCount{p.Revision, sign})
		} else if o.readyOf[i].ready += sign; o.readyOf[i].ready == 0 {
			o.readyOf = slices.Delete(o.readyOf, i, i+1)
		}
	case sign < 0:
		delete(o.unready, pod.UID)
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
	if !o.live() {
		return 0
	}
	ready := 0
	switch s := &o.object.Value; s.kind {
	case deployment:
		for _, child := range o.children {
			if child.live() && s.rollsOut(&child.object.Value) {
				ready += child.pods.Ready
			}
		}
	case statefulSet:
		for _, c := range o.readyOf {
			if c.revision == s.revision {
				ready = c.ready
			}
		}
		ready += min(o.pods.Ready-ready, s.partition)
	case daemonSet:
		ready = o.daemons.current
	default:
		ready = o.pods.Ready
		for _, child := range o.children {
			ready += child.current()
		}
	}
	return ready
}

// rollsOut reports whether a ReplicaSet is the Deployment's current one. The controller's word counts too,
// as it takes some templates for equal that are spelt differently, such as 1Ki and 1024.
func (s *spec) rollsOut(set *spec) bool {
	return set.template == s.template || s.observed && s.updated > 0 && !s.revision.Empty() && set.revision == s.revision
}

// observed reports whether the controllers have seen the latest spec, also of what a custom resource owns.
func (o *owner) observed() bool {
	s := &o.object.Value
	return s.observed && (s.kind != custom || !slices.ContainsFunc(o.children, func(c *owner) bool { return c.live() && !c.observed() }))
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
func (o *owner) failure() string {
	if !o.live() {
		return ""
	}
	s := &o.object.Value
	if s.kind == custom {
		for _, child := range o.children {
			if failure := child.failure(); failure != "" && s.observed {
				return failure
			}
		}
	}
	if !s.observed {
		return ""
	}
	return s.failure
}
