package workloads

import (
	"slices"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/measurements/internal/podview"
	"github.com/plimsoll/plimsoll/measurements/internal/timing"
)

// linger is how long a deleted owner is remembered at least, for pods whose stream is behind.
const linger = time.Minute

func (t *Tracker) onPod(e podview.Event) {
	before, after := t.ownerOfPod(e.Old, e.Initial), t.ownerOfPod(e.New, e.Initial)
	if before != nil {
		before.countPod(e.Old, -1)
	}
	if after != nil {
		after.countPod(e.New, 1)
	}
	at := timing.Of(e)
	if before != after {
		t.touch(before, at)
	}
	t.touch(after, at)
	if !e.Partial {
		t.record(e.At, change{before: e.Old, after: e.New})
	}
}

func (t *Tracker) ownerOfPod(pod *podview.Object, initial bool) *owner {
	if pod == nil {
		return nil
	}
	ref := pod.Value.Owner()
	if o := t.owners[ref.UID]; o != nil {
		return o
	}
	viaSet := t.source.kind == deployment && ref.Kind == "ReplicaSet"
	if ref.UID.Empty() || !viaSet && t.source.kind != custom && ref.Kind != t.source.name {
		return nil
	}
	o := t.owner(ref.UID)
	if t.source.kind == daemonSet {
		t.placeDaemons(o)
	}
	// A rollout's first pods can outrun their ReplicaSet. Left uncounted, they would fake a dip or hide a peak,
	// so the ReplicaSet's name stands in for its owner reference until that arrives.
	if name, ok := strings.CutSuffix(ref.Name, "-"+pod.Value.Revision.String()); ok && ref.Kind == "ReplicaSet" && !initial {
		if parent := t.deploymentNamed(pod.Namespace, name); parent != nil {
			o.parent, parent.children = parent, append(parent.children, o)
		}
	}
	return o
}

func (t *Tracker) deploymentNamed(namespace, name string) *owner {
	if w := t.byName[[2]string{namespace, name}]; w != nil && t.source.kind == deployment {
		return w.owner
	}
	if t.source.kind != custom {
		return nil
	}
	for _, w := range t.workloads {
		for _, c := range w.owner.children {
			if c.live() && c.object.Value.kind == deployment && c.object.Namespace == namespace && c.object.Name == name {
				return c
			}
		}
	}
	return nil
}

func (t *Tracker) onBetween(e framework.Event[spec]) {
	at := timing.Of(e)
	o := t.store(e)
	var parent *owner
	if uid := o.object.Value.owner; !uid.Empty() {
		parent = t.owner(uid)
	}
	// Anybody can write owner references, so they can form a cycle.
	for above := parent; above != nil; above = above.parent {
		if above == o {
			parent = nil
		}
	}
	if former := o.parent; former != parent {
		o.parent = parent
		if parent != nil {
			parent.children = append(parent.children, o)
		}
		if former != nil {
			former.children = slices.DeleteFunc(former.children, func(c *owner) bool { return c == o })
			t.touch(former, at)
		}
	}
	if parent != nil && parent.workload != nil && t.source.kind == custom && parent.object.Value.template == 0 && rolled(e) {
		t.rollouts++
	}
	if parent != nil && t.source.kind == daemonSet {
		if parent.daemons == nil {
			t.placeDaemons(parent)
		}
		parent.daemons.setRevision(parent.newestRevision())
	}
	t.touch(o, at)
	if !e.Partial {
		t.record(e.At, change{})
	}
}

func rolled(e framework.Event[spec]) bool {
	return e.Old != nil && e.New != nil && e.Old.Value.template != e.New.Value.template
}

// store puts an event's object into the tree.
func (t *Tracker) store(e framework.Event[spec]) *owner {
	if e.New != nil {
		o := t.owner(podview.Intern(string(e.New.UID)))
		o.object, o.deleted, o.expired = e.New, false, false
		return o
	}
	o := t.owner(podview.Intern(string(e.Old.UID)))
	o.object, o.deleted = e.Old, true
	t.expireLater(o)
	return o
}

func (t *Tracker) expireLater(o *owner) {
	t.loop.After(linger, func() {
		switch {
		case !o.deleted || t.owners[o.uid] != o:
		case t.loop.Blind():
			t.expireLater(o)
		default:
			o.expired = true
			t.release(o)
		}
	})
}

func (t *Tracker) onWorkload(e framework.Event[spec]) {
	at := timing.Of(e)
	if e.New != nil && t.single() && (t.below == nil || t.belowSelector != e.New.Value.selector) {
		t.watchBelow(e.New.Value.selector)
	}
	o := t.store(e)
	if o.workload == nil {
		o.workload = &workload{owner: o}
		t.workloads[o.uid] = o.workload
		t.seen++
	}
	w, name := o.workload, [2]string{o.object.Namespace, o.object.Name}
	if e.New != nil {
		t.byName[name] = w
	} else if t.byName[name] == w {
		delete(t.byName, name)
	}

	added, rolled := e.Old == nil, rolled(e)
	edited := !added && e.New != nil && e.Old.Value.generation != e.New.Value.generation
	if rolled {
		t.rollouts++
	}
	if added || rolled {
		t.placeDaemons(o)
	}
	if t.scales != nil && e.New != nil {
		t.scales.refresh(w, added || edited)
	}
	switch {
	case w.gone():
		if !w.changed.IsZero() {
			t.abandoned++
		}
		w.changed = timing.Moment{}
		t.beginOperation(w)
	case added || rolled || edited && (t.source.kind == custom || e.Old.Value.desired != e.New.Value.desired):
		if w.changed.IsZero() && !e.Initial {
			w.changed = at
		}
		t.beginOperation(w)
	}
	t.update(w, at)
	if !e.Partial {
		t.record(e.At, change{})
	}
}

// placeDaemons gives an owner its node-by-node counts, if DaemonSets are tracked.
func (t *Tracker) placeDaemons(o *owner) {
	if t.source.kind != daemonSet {
		return
	}
	if o.daemons == nil {
		o.daemons = &daemons{slots: map[podview.Text]slot{}}
	}
	if o.workload != nil {
		for name, node := range t.nodes {
			o.daemons.place(o.object.Value.placement, name, node)
		}
	}
}

func (t *Tracker) onNode(e framework.Event[Node]) {
	if samePlace(e) {
		return
	}
	var name podview.Text
	if e.New != nil {
		name = podview.Intern(e.New.Name)
		t.nodes[name] = e.New
	} else {
		name = podview.Intern(e.Old.Name)
		delete(t.nodes, name)
	}
	for _, w := range t.workloads {
		w.owner.daemons.place(w.owner.object.Value.placement, name, e.New)
		t.update(w, timing.Of(e))
	}
	if !e.Partial {
		t.record(e.At, change{})
	}
}

// touch brings the counts up to date after a change at or below an owner, which may be nil.
func (t *Tracker) touch(o *owner, at timing.Moment) {
	if w := o.selected(); w != nil {
		t.update(w, at)
	}
	t.release(o)
}

// release forgets owners that nothing refers to any more, so that memory stays flat under churn.
func (t *Tracker) release(o *owner) {
	for ; o != nil && o.pods.Total() == 0 && len(o.children) == 0 && (o.object == nil || o.expired); o = o.parent {
		if w := o.workload; w != nil {
			if w.overdue {
				return
			}
			t.total.add(w.counts, -1)
			w.counts = counts{}
			delete(t.workloads, o.uid)
		}
		delete(t.owners, o.uid)
		if o.parent != nil {
			o.parent.children = slices.DeleteFunc(o.parent.children, func(c *owner) bool { return c == o })
		}
	}
}

// record notes the totals, if they are those of a state that the cluster was in.
func (t *Tracker) record(at time.Time, cause change) {
	if len(t.torn) == 0 && t.seen > 0 {
		t.history.record(at, &t.total, cause)
	}
}
