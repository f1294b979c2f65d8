package workloads

import (
	"time"

	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/podview"
)

// deletedOwnerTTL is how long a deleted owner is remembered at least, for pods whose watch is behind.
const deletedOwnerTTL = time.Minute

// tree holds the owners by UID, and tells progress which workload a change affects.
type tree struct {
	owners   map[podview.Text]*owner
	progress *progress
	sources  *fold.Sources
}

// get returns the owner with a UID, and creates it at its first mention.
func (t *tree) get(uid podview.Text) *owner {
	o := t.owners[uid]
	if o == nil {
		o = &owner{uid: uid}
		t.owners[uid] = o
	}
	return o
}

// store puts an event's object into the tree.
func (t *tree) store(e fold.Change[spec]) *owner {
	o := t.get(podview.Intern(string(e.Object().UID)))
	o.object = e.Object()
	o.deleted = e.New == nil
	o.expired = false
	switch {
	case o.deleted:
		t.expireLater(o)
	case e.Old != nil && e.New.Value.minReadySeconds < e.Old.Value.minReadySeconds:
		o.newlyReady.forgetAll()
	}
	return o
}

func (t *tree) expireLater(o *owner) {
	t.sources.After(deletedOwnerTTL, func() {
		if !o.deleted || t.owners[o.uid] != o {
			return
		}
		if _, behind := t.sources.Behind(); behind || !t.sources.Synced() {
			t.expireLater(o)
			return
		}
		o.expired = true
		t.prune(o)
	})
}

// setParent moves an owner under another, or with a nil parent under none.
func (t *tree) setParent(o, parent *owner, when fold.Moment) {
	// Anybody can write owner references, so they can form a cycle.
	if parent.isOrIsBelow(o) {
		parent = nil
	}
	former := o.parent
	if former == parent {
		return
	}
	o.parent = parent
	if parent != nil {
		parent.children = append(parent.children, o)
	}
	if former != nil {
		former.removeChild(o)
		t.changed(former, when)
	}
}

// changed brings the counts up to date after a change at or below an owner, which may be nil.
func (t *tree) changed(o *owner, when fold.Moment) {
	if w := o.selected(); w != nil {
		t.progress.update(w, when)
	}
	t.prune(o)
}

// prune forgets an owner that nothing refers to any more, and then its parents, so that memory stays flat under churn.
func (t *tree) prune(o *owner) {
	for ; o != nil && o.unused(); o = o.parent {
		if w := o.workload; w != nil {
			if w.overdue {
				return // it still has to fail a gather
			}
			t.progress.forget(w)
		}
		delete(t.owners, o.uid)
		if o.parent != nil {
			o.parent.removeChild(o)
		}
	}
}
