package workloads

import (
	"slices"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/measurements/internal/podview"
)

// daemons compares a DaemonSet's pods with its nodes, node by node: totals alone
// would let a pod on the wrong node stand in for a missing one.
type daemons struct {
	slots    map[podview.Text]slot
	revision podview.Text
	daemonCounts
}

type slot struct {
	fit  Fit
	pods []*podview.Object
}

type daemonCounts struct {
	desired int
	// served and current count the desired nodes with a ready pod, and with one of the current revision.
	served, current int
	// surplus pods are about to be deleted by the controller. misscheduled ones are on nodes that are not desired.
	surplus, misscheduled int
}

func (d *daemons) count(s slot, sign int) {
	var active, served, current int
	for _, pod := range s.pods {
		if p := &pod.Value; !p.Finished() && !p.Terminating {
			active++
			if p.Available() {
				served = 1
				if p.Revision == d.revision {
					current = 1
				}
			}
		}
	}
	switch s.fit {
	case Desired:
		d.desired += sign
		d.served += sign * served
		d.current += sign * current
		d.surplus += sign * max(active-1, 0)
	case Evicted:
		d.surplus += sign * active
		d.misscheduled += sign * active
	case Kept:
		d.misscheduled += sign * active
	}
}

func (d *daemons) change(node podview.Text, edit func(*slot)) {
	s := d.slots[node]
	d.count(s, -1)
	edit(&s)
	d.count(s, 1)
	if s.fit == Absent && len(s.pods) == 0 {
		delete(d.slots, node)
	} else {
		d.slots[node] = s
	}
}

func (d *daemons) countPod(pod *podview.Object, sign int) {
	d.change(pod.Value.Node, func(s *slot) {
		if sign > 0 {
			s.pods = append(s.pods, pod)
		} else {
			s.pods = slices.DeleteFunc(s.pods, func(p *podview.Object) bool { return p.UID == pod.UID })
		}
	})
}

func (d *daemons) place(placement *Placement, name podview.Text, node *framework.Object[Node]) {
	d.change(name, func(s *slot) { s.fit = placement.Fit(node) })
}

func (d *daemons) setRevision(revision podview.Text) {
	if revision == d.revision {
		return
	}
	d.revision, d.daemonCounts = revision, daemonCounts{}
	for _, s := range d.slots {
		d.count(s, 1)
	}
}
