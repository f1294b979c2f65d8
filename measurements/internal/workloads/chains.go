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
	maxKindsFollowed = 20
	followPatience   = 10 * time.Second
)

// chains follows any chain of owners from a pod up to a custom resource, and watches each kind that it meets.
type chains struct {
	*scope
	tree    *tree
	onOwner func(fold.Change[spec])
	watched map[schema.GroupKind]bool
	// watches are those that owner references led to. readable are those of them that the cluster has answered.
	watches, readable []*fold.Source
	// podOwners is by the pod's UID, as a pod can be an owner too.
	podOwners map[types.UID]*owner
}

func newChains(selected *scope, tree *tree, onOwner func(fold.Change[spec])) *chains {
	c := &chains{
		scope: selected, tree: tree, onOwner: onOwner,
		watched: map[schema.GroupKind]bool{}, podOwners: map[types.UID]*owner{},
	}
	c.watched[schema.FromAPIVersionAndKind(c.info.apiVersion, c.info.name).GroupKind()] = true
	for _, kind := range []string{"Deployment", "ReplicaSet", "StatefulSet"} {
		c.watched[schema.GroupKind{Group: "apps", Kind: kind}] = true
	}
	return c
}

// findParent makes sure that the parent of an owner will be found. ref is the reference that led to the owner.
func (c *chains) findParent(o *owner, ref podview.Owner, when fold.Moment) {
	if o.object != nil || o.isPod {
		return
	}
	if ref.APIVersion == "v1" && ref.Kind == "Pod" {
		o.isPod = true
		c.tree.setParent(o, c.podOwners[types.UID(ref.UID.String())], when)
		return
	}
	c.watchKind(ref)
}

// watchKind watches a kind that may stand between the workloads and their pods. The watch is
// optional, because the kind may just as well belong to something else in the namespace.
func (c *chains) watchKind(ref podview.Owner) {
	kind := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()
	if c.watched[kind] || len(c.watches) == maxKindsFollowed {
		return
	}
	c.watched[kind] = true
	info, err := kindInfoOf(ref.APIVersion, ref.Kind)
	if err != nil {
		return // such as a Node, which owns its static pods
	}
	query := framework.Query{APIVersion: ref.APIVersion, Kind: ref.Kind, Namespace: c.options.Query.Namespace}
	watch := fold.Watch(c.sources, info.view, query, c.onOwner).Optional(followPatience)
	c.watches = append(c.watches, watch)
	watch.Observe(func() {
		if watch.Synced() && !slices.Contains(c.readable, watch) {
			c.readable = append(c.readable, watch)
		}
	})
}

// onPod keeps what a pod owns under the pod's own owner, also once the pod has gone.
func (c *chains) onPod(e podview.Change, parent *owner) {
	uid := e.Object().UID
	if parent == nil {
		delete(c.podOwners, uid)
	} else {
		c.podOwners[uid] = parent
	}
	if o := c.tree.owners[podview.Intern(string(uid))]; o != nil && e.New != nil {
		c.tree.setParent(o, parent, e.When)
	}
}

// visitParts visits the workloads under a custom resource, however deep. outsideScale marks those
// whose pods the resource's scale does not count: Jobs, DaemonSets, and all that a pod owns.
func (o *owner) visitParts(outsideScale bool, visit func(part *owner, outsideScale bool)) {
	for _, child := range o.children {
		outside := outsideScale || child.isPod || child.is(job) || child.is(daemonSet)
		// A Deployment speaks for its ReplicaSets.
		isWorkload := child.live() && !o.is(deployment)
		if child.isPod || isWorkload {
			visit(child, outside)
		}
		child.visitParts(outside, visit)
	}
}

// countParts fills in the counts of a custom resource, and reports whether all that it owns is settled.
func (w *workload) countParts(c *counts) (settled bool) {
	c.expected = w.scale.replicas
	c.unknown = oneIf(!w.scale.known)
	c.undatable = oneIf(w.owner.object.Value.undatable)
	settled = true
	w.owner.visitParts(false, func(part *owner, outsideScale bool) {
		if part.isPod {
			c.expected += part.pods.Active
			return
		}
		s := &part.object.Value
		if outsideScale && s.kind != custom {
			c.expected += s.desired
		}
		if !s.observed {
			c.unobserved = 1
		}
		// What a Job's end means is for the operator to say.
		if s.kind != job && !part.settled() {
			settled = false
		}
	})
	return settled
}
