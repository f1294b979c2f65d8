package readiness

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll/plimsoll/framework"
)

type node struct {
	zone, region string
	ready        bool
}

var nodeView = framework.NewView(func(n *corev1.Node) node {
	return node{
		zone:   n.Labels[corev1.LabelTopologyZone],
		region: n.Labels[corev1.LabelTopologyRegion],
		ready: slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		}),
	}
}, "metadata.labels", "status.conditions.type", "status.conditions.status")

// topology sums up a cluster's nodes. The zero value is ready.
type topology struct {
	nodes, ready   int
	zones, regions labelValues
	// read is set once the nodes have been listed.
	read bool
}

func (t *topology) apply(e framework.Event[node]) {
	if e.Old != nil {
		t.count(e.Old.Value, -1)
	}
	if e.New != nil {
		t.count(e.New.Value, 1)
	}
}

func (t *topology) count(n node, delta int) {
	t.nodes += delta
	if n.ready {
		t.ready += delta
	}
	t.zones.count(n.zone, delta)
	t.regions.count(n.region, delta)
}

// restart prepares for a new watch, which will show every node again.
func (t *topology) restart() {
	*t = topology{zones: labelValues{kept: t.zones.list()}, regions: labelValues{kept: t.regions.list()}}
}

// labelValues is the set of values that a label has among the nodes.
type labelValues struct {
	nodes map[string]int
	kept  []string
}

func (v *labelValues) count(value string, delta int) {
	if value == "" {
		return
	}
	if v.nodes == nil {
		v.nodes = map[string]int{}
	}
	if v.nodes[value] += delta; v.nodes[value] == 0 {
		delete(v.nodes, value)
	}
}

// list returns the values in order or, if there are none, those that it returned last.
func (v *labelValues) list() []string {
	if len(v.nodes) > 0 {
		v.kept = slices.Sorted(maps.Keys(v.nodes))
	}
	return slices.Clone(v.kept)
}
