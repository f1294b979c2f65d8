package workloads

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/podview"
)

const (
	mostKindsFollowed = 20
	followPatience    = 10 * time.Second
)

// chains is what it takes to follow any chain of owners from a pod up to a custom resource.
type chains struct {
	// kinds are those that are watched.
	kinds map[schema.GroupKind]bool
	// followed are the watches that owner references led to, and readable those of them that the cluster has answered.
	followed, readable []*fold.Source
	// podOwners is by the pod's UID, as a pod can be an owner too.
	podOwners map[types.UID]*owner
}

func newChains(of source) *chains {
	c := &chains{kinds: map[schema.GroupKind]bool{}, podOwners: map[types.UID]*owner{}}
	c.kinds[schema.FromAPIVersionAndKind(of.apiVersion, of.name).GroupKind()] = true
	for _, kind := range []string{"Deployment", "ReplicaSet", "StatefulSet"} {
		c.kinds[schema.GroupKind{Group: "apps", Kind: kind}] = true
	}
	return c
}

// referredTo returns the owner that a reference names. Under a custom resource, it sees to it that its own owner is found too.
func (t *Tracker) referredTo(ref podview.Owner, when fold.Moment) *owner {
	o := t.owner(ref.UID)
	switch {
	case t.chains == nil || o.object != nil || o.isPod:
	case ref.APIVersion == "v1" && ref.Kind == "Pod":
		o.isPod = true
		t.link(o, t.chains.podOwners[types.UID(ref.UID.String())], when)
	default:
		t.follow(ref)
	}
	return o
}

// follow watches a kind that may stand between the workloads and their pods. As it may
// as well belong to a stranger in the namespace, one that cannot be read is left out.
func (t *Tracker) follow(ref podview.Owner) {
	c, kind := t.chains, schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()
	if c.kinds[kind] || len(c.followed) == mostKindsFollowed {
		return
	}
	c.kinds[kind] = true
	src, err := sourceOf(ref.APIVersion, ref.Kind)
	if err != nil {
		return // such as a Node, which owns its static pods
	}
	query := framework.Query{APIVersion: ref.APIVersion, Kind: ref.Kind, Namespace: t.options.Query.Namespace}
	watch := fold.Watch(t.sources, src.view, query, t.onBetween).Optional(followPatience)
	c.followed = append(c.followed, watch.Observe(func() {
		if watch.Whole() && !slices.Contains(c.readable, watch) {
			c.readable = append(c.readable, watch)
		}
	}))
}

// chainPod keeps what a pod owns under the pod's own owner, also once the pod has gone.
func (t *Tracker) chainPod(e podview.Change, parent *owner) {
	uid := e.Object().UID
	if t.chains.podOwners[uid] = parent; parent == nil {
		delete(t.chains.podOwners, uid)
	}
	if o := t.owners[podview.Intern(string(uid))]; o != nil && e.New != nil {
		t.link(o, parent, e.When)
	}
}

// parts visits the workloads under a custom resource, however deep. beside marks those
// whose pods its scale does not count: Jobs, DaemonSets, and all that a pod owns.
func (o *owner) parts(beside bool, visit func(part *owner, beside bool)) {
	for _, child := range o.children {
		beside := beside || child.isPod || child.is(job) || child.is(daemonSet)
		if child.isPod || child.live() && !o.is(deployment) {
			visit(child, beside)
		}
		child.parts(beside, visit)
	}
}

// judgeParts fills in the counts of a custom resource, and reports whether all that it owns is settled.
func (w *workload) judgeParts(c *counts) (settled bool) {
	c.expected, c.unknown, c.odd, settled = w.scale.replicas, one(!w.scale.known), one(w.owner.object.Value.odd), true
	w.owner.parts(false, func(part *owner, beside bool) {
		if part.isPod {
			c.expected += part.pods.Active
			return
		}
		s := &part.object.Value
		if beside && s.kind != custom {
			c.expected += s.desired
		}
		c.unobserved |= one(!s.observed)
		// What a Job's end means is for the operator to say.
		settled = settled && (s.kind == job || part.settled())
	})
	return settled
}
