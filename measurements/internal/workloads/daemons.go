package workloads

import (
	"slices"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/measurements/internal/podview"
)

// daemons compares a DaemonSet's pods with its nodes, node by node: totals alone
// would let a pod on the wrong node stand in for a missing one.
type daemons struct {
	nodes    map[podview.Text]nodePods
	revision podview.Text
	daemonCounts
}

// nodePods are a DaemonSet's pods on one node.
type nodePods struct {
	fit  Fit
	pods []*podview.Object
}

type daemonCounts struct {
	// desired counts the nodes that should have a pod.
	desired int
	// served counts the desired nodes with a ready pod, and current those with a ready pod of the current revision.
	served, current int
	// surplus counts the pods that the controller is about to delete.
	surplus int
	// misscheduled counts the pods on nodes that are not desired.
	misscheduled int
}

// count adds a node to the counts for a sign of 1, and takes it away for -1.
func (d *daemons) count(node nodePods, sign int) {
	var active int
	var served, current bool
	for _, object := range node.pods {
		pod := &object.Value
		if pod.Finished() || pod.Terminating {
			continue
		}
		active++
		if pod.Available() {
			served = true
			current = current || pod.Revision == d.revision
		}
	}
	switch node.fit {
	case Desired:
		d.desired += sign
		d.served += sign * oneIf(served)
		d.current += sign * oneIf(current)
		d.surplus += sign * max(active-1, 0)
	case evicts:
		d.surplus += sign * active
		d.misscheduled += sign * active
	case keeps:
		d.misscheduled += sign * active
	}
}

func (d *daemons) change(name podview.Text, edit func(*nodePods)) {
	node := d.nodes[name]
	d.count(node, -1)
	edit(&node)
	d.count(node, 1)
	if node.fit == noSuchNode && len(node.pods) == 0 {
		delete(d.nodes, name)
	} else {
		d.nodes[name] = node
	}
}

func (d *daemons) countPod(pod *podview.Object, sign int) {
	d.change(pod.Value.Node, func(node *nodePods) {
		if sign > 0 {
			node.pods = append(node.pods, pod)
		} else {
			node.pods = slices.DeleteFunc(node.pods, func(p *podview.Object) bool { return p.UID == pod.UID })
		}
	})
}

func (d *daemons) place(placement *Placement, name podview.Text, object *framework.Object[Node]) {
	d.change(name, func(node *nodePods) { node.fit = placement.Fit(object) })
}

func (d *daemons) setRevision(revision podview.Text) {
	if revision == d.revision {
		return
	}
	d.revision = revision
	d.daemonCounts = daemonCounts{}
	for _, node := range d.nodes {
		d.count(node, 1)
	}
}
