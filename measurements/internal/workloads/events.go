package workloads

import (
	"slices"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/podview"
)

// linger is how long a deleted owner is remembered at least, for pods whose stream is behind.
const linger = time.Minute

func (t *Tracker) onPod(e podview.Change) {
	before, after := t.ownerOfPod(e.Old, e), t.ownerOfPod(e.New, e)
	if before != nil {
		before.countPod(e.Old, -1)
	}
	if after != nil {
		after.countPod(e.New, 1)
	}
	t.agePod(e, before, after)
	if t.chains != nil {
		t.chainPod(e, after)
	}
	if before != after {
		t.touch(before, e.When)
	}
	t.touch(after, e.When)
	t.history.cause = e
}

func (t *Tracker) ownerOfPod(pod *podview.Object, e podview.Change) *owner {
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
	o := t.referredTo(ref, e.When)
	if t.source.kind == daemonSet {
		t.placeDaemons(o)
	}
	// A rollout's first pods can outrun their ReplicaSet. Left uncounted, they would fake a dip or hide a peak,
	// so the ReplicaSet's name stands in for its owner reference until that arrives.
	if name, ok := strings.CutSuffix(ref.Name, "-"+pod.Value.Revision.String()); ok && ref.Kind == "ReplicaSet" && !e.Initial {
		if parent := t.deploymentNamed(pod.Namespace, name); parent != nil {
			o.parent, parent.children = parent, append(parent.children, o)
		}
	}
	return o
}

func (t *Tracker) deploymentNamed(namespace, name string) (found *owner) {
	if w := t.byName[[2]string{namespace, name}]; w != nil && t.source.kind == deployment {
		return w.owner
	}
	if t.source.kind != custom {
		return nil
	}
	for _, w := range t.workloads {
		w.owner.walk(func(o *owner) {
			if o.live() && o.is(deployment) && o.object.Namespace == namespace && o.object.Name == name {
				found = o
			}
		})
	}
	return found
}

func (t *Tracker) onBetween(e fold.Change[spec]) {
	o := t.store(e)
	var parent *owner
	if ref := o.object.Value.owner; !ref.UID.Empty() {
		parent = t.referredTo(ref, e.When)
	}
	t.link(o, parent, e.When)
	if parent != nil && parent.workload != nil && t.source.kind == custom && parent.object.Value.template == 0 && !o.is(job) && rolled(e) {
		t.rollouts++
	}
	if parent != nil && t.source.kind == daemonSet {
		if parent.daemons == nil {
			t.placeDaemons(parent)
		}
		parent.daemons.setRevision(parent.newestRevision())
	}
	t.touch(o, e.When)
}

// link moves an owner under another, or under none.
func (t *Tracker) link(o, parent *owner, when fold.Moment) {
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
			t.touch(former, when)
		}
	}
}

func rolled(e fold.Change[spec]) bool {
	return e.Old != nil && e.New != nil && e.Old.Value.template != e.New.Value.template
}

// store puts an event's object into the tree.
func (t *Tracker) store(e fold.Change[spec]) *owner {
	o := t.owner(podview.Intern(string(e.Object().UID)))
	if o.object, o.deleted, o.expired = e.Object(), e.New == nil, false; o.deleted {
		t.expireLater(o)
	} else if e.Old != nil && e.New.Value.minReadySeconds < e.Old.Value.minReadySeconds {
		o.young.forgetAll()
	}
	return o
}

func (t *Tracker) expireLater(o *owner) {
	t.sources.After(linger, func() {
		switch _, behind := t.sources.Behind(); {
		case !o.deleted || t.owners[o.uid] != o:
		case behind || !t.sources.Whole():
			t.expireLater(o)
		default:
			o.expired = true
			t.release(o)
		}
	})
}

func (t *Tracker) onWorkload(e fold.Change[spec]) {
	if e.New != nil && t.single() && (t.below == nil || t.belowSelector != e.New.Value.selector) {
		t.watchBelow(e.New.Value.selector)
	}
	t.keepFailure(e)
	o := t.store(e)
	if o.workload == nil {
		o.workload = &workload{owner: o, serial: t.seen, failedBefore: e.Initial && e.New.Value.failure != ""}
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
	// An object with no generation may have changed its spec at any event.
	if t.source.kind == custom && e.New != nil && (added || edited || e.New.Value.generation == 0) {
		t.readScale(w)
	}
	switch {
	case w.gone():
		t.converge.Abandon(w, e.When)
		t.beginOperation(w)
	case added || rolled || edited && (t.source.kind == custom || e.Old.Value.desired != e.New.Value.desired):
		if !e.Initial {
			t.converge.Start(w, e.When)
		}
		t.beginOperation(w)
	}
	t.update(w, e.When)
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

func (t *Tracker) onNode(e fold.Change[Node]) {
	if samePlace(e) {
		return
	}
	name := podview.Intern(e.Object().Name)
	if t.nodes[name] = e.New; e.New == nil {
		delete(t.nodes, name)
	}
	for _, w := range t.inOrder() {
		w.owner.daemons.place(w.owner.object.Value.placement, name, e.New)
		t.update(w, e.When)
	}
}

// touch brings the counts up to date after a change at or below an owner, which may be nil.
func (t *Tracker) touch(o *owner, when fold.Moment) {
	if w := o.selected(); w != nil {
		t.update(w, when)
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
