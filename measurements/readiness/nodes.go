package readiness

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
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

// topology sums up a cluster's nodes.
type topology struct {
	// Read is set once the nodes have been listed.
	Read           bool
	Nodes, Ready   int
	Zones, Regions []string
}

// keepingZonesOf returns t with the earlier zones and regions, if no node has any now.
func (t topology) keepingZonesOf(earlier topology) topology {
	if len(t.Zones) == 0 {
		t.Zones = earlier.Zones
	}
	if len(t.Regions) == 0 {
		t.Regions = earlier.Regions
	}
	return t
}

// nodeCounter counts nodes, by what the view keeps of them. The zero value is ready.
type nodeCounter struct {
	nodes map[node]int
	read  bool
}

// watch follows the nodes of a cluster, and calls broke when its connection does.
func (c *nodeCounter) watch(sources *fold.Sources, on *framework.Env, broke func()) *fold.Source {
	source := fold.Watch(sources, nodeView, framework.Query{On: on}, func(change fold.Change[node]) {
		if change.Old != nil {
			c.count(change.Old.Value, -1)
		}
		if change.New != nil {
			c.count(change.New.Value, 1)
		}
	})
	return source.Optional(0).Observe(func() {
		c.read = c.read || source.Synced()
		if _, behind := source.Behind(); behind {
			broke()
		}
	})
}

func (c *nodeCounter) count(n node, delta int) {
	if c.nodes == nil {
		c.nodes = map[node]int{}
	}
	c.nodes[n] += delta
	if c.nodes[n] == 0 {
		delete(c.nodes, n)
	}
}

func (c *nodeCounter) topology() topology {
	t := topology{Read: c.read}
	zones, regions := sets.New[string](), sets.New[string]()
	for n, count := range c.nodes {
		t.Nodes += count
		if n.ready {
			t.Ready += count
		}
		zones.Insert(n.zone)
		regions.Insert(n.region)
	}
	t.Zones, t.Regions = sets.List(zones.Delete("")), sets.List(regions.Delete(""))
	return t
}
