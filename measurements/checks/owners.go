package checks

import (
	"container/list"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/expr"
	"github.com/plimsoll/plimsoll/framework/fold"
)

// ownerDelay is how long an owner may take to show on its own watch after an object has named it.
const ownerDelay = 2 * time.Second

type ownerState int

const (
	unseen ownerState = iota
	alive
	gone
)

type owner struct {
	uid     types.UID
	name    string
	state   ownerState
	members list.List
}

// owners watches each kind that a member names as its controller.
type owners struct {
	sources   *fold.Sources
	namespace string
	recount   func(*member)
	watched   map[framework.Query]bool
	byUID     map[types.UID]*owner
	// listed were named by objects that predate the owners' watches, so those that the watches' first lists lack are gone.
	listed []*owner
}

func newOwners(sources *fold.Sources, namespace string, recount func(*member)) *owners {
	all := &owners{
		sources: sources, namespace: namespace, recount: recount,
		watched: map[framework.Query]bool{}, byUID: map[types.UID]*owner{},
	}
	sources.OnSynced(func(fold.Moment) {
		for _, o := range all.listed {
			all.giveUp(o)
		}
		all.listed = nil
	})
	return all
}

// controllerOf returns the controller, or else the first owner, or nil.
func controllerOf(u *unstructured.Unstructured) *metav1.OwnerReference {
	if ref := metav1.GetControllerOfNoCopy(u); ref != nil {
		return ref
	} else if refs := u.GetOwnerReferences(); len(refs) > 0 {
		return &refs[0]
	}
	return nil
}

// adopt gives a member its controller. It keeps that when the reference is taken away, as a deletion that orphans it does.
func (all *owners) adopt(m *member, ref *metav1.OwnerReference, initial bool) {
	if m.owner != nil && m.owner.uid == ref.UID {
		return
	}
	m.leaveOwner(all)
	all.watch(framework.Query{APIVersion: ref.APIVersion, Kind: ref.Kind, Namespace: all.namespace})
	o := all.byUID[ref.UID]
	if o == nil {
		o = &owner{uid: ref.UID}
		all.byUID[o.uid] = o
		if initial {
			all.listed = append(all.listed, o)
		} else {
			all.sources.After(ownerDelay, func() { all.giveUp(o) })
		}
	}
	o.name = ref.Kind + " " + ref.Name
	m.owner, m.inOwner = o, o.members.PushBack(m)
}

func (m *member) leaveOwner(all *owners) {
	if o := m.owner; o != nil {
		o.members.Remove(m.inOwner)
		m.owner = nil
		all.forgetIfUnused(o)
	}
}

func (all *owners) watch(query framework.Query) {
	if all.watched[query] {
		return
	}
	all.watched[query] = true
	keepNothing := func(*unstructured.Unstructured, expr.Snapshot) struct{} { return struct{}{} }
	identity := expr.NewView(expr.NewSet(query.APIVersion, query.Kind), keepNothing)
	fold.Watch(all.sources, identity, query, func(c fold.Change[struct{}]) {
		uid := c.Object().UID
		if all.byUID[uid] == nil {
			all.byUID[uid] = &owner{uid: uid}
		}
		if c.New == nil {
			all.setState(all.byUID[uid], gone)
		} else if c.Old == nil {
			all.setState(all.byUID[uid], alive)
		}
	})
}

// giveUp takes an owner that has not been seen for gone, unless a watch is behind.
func (all *owners) giveUp(o *owner) {
	_, isBehind := all.sources.Behind()
	switch {
	case o.state != unseen:
	case isBehind || !all.sources.Synced():
		all.sources.After(ownerDelay, func() { all.giveUp(o) })
	default:
		all.setState(o, gone)
	}
}

func (all *owners) setState(o *owner, state ownerState) {
	o.state = state
	for e := o.members.Front(); e != nil; e = e.Next() {
		all.recount(e.Value.(*member))
	}
	all.forgetIfUnused(o)
}

func (all *owners) forgetIfUnused(o *owner) {
	if o.state == gone && o.members.Len() == 0 {
		delete(all.byUID, o.uid)
	}
}
