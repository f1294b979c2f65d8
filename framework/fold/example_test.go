package fold_test

import (
	"fmt"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/framework/frameworktest"
	"github.com/plimsoll/plimsoll/reports"
)

type cordonsConfig struct {
	LabelSelector string `json:"labelSelector" doc:"Which nodes to count."`
}

var (
	unschedulable = framework.NewView(func(n *corev1.Node) bool { return n.Spec.Unschedulable }, "spec.unschedulable")
	cordoned      = framework.MetricInfo{Name: "cordoned", Unit: reports.Count, Better: reports.Lower, Exact: true}
)

// cordons counts the nodes that take no new pods.
type cordons struct{ nodes, cordoned int }

func (c *cordons) Attach(sources *fold.Sources, config cordonsConfig) error {
	*c = cordons{}
	fold.Watch(sources, unschedulable, framework.Query{LabelSelector: config.LabelSelector}, func(change fold.Change[bool]) {
		c.count(change.Old, -1)
		c.count(change.New, 1)
	})
	return nil
}

func (c *cordons) count(node *framework.Object[bool], by int) {
	if node == nil {
		return
	}
	c.nodes += by
	if node.Value {
		c.cordoned += by
	}
}

func (c *cordons) Write(sheet *fold.Sheet, _ cordonsConfig) {
	if c.nodes > 0 { // with no evidence the figure is left out, and its rule is inconclusive
		sheet.Current(cordoned.Of(float64(c.cordoned), c.nodes))
	}
	sheet.Require(fold.Exactly(cordoned.Name, 0), "")
}

func ExampleDefine() {
	method := fold.Define(
		framework.Method{Name: "Cordons", PassRule: "No node is cordoned.", Metrics: []framework.MetricInfo{cordoned}},
		func() *cordons { return &cordons{} },
	)
	info, known := method.Metric("cordoned")
	fmt.Println(method.Name, known, info.Unit)
	// Output: Cordons true count
}

func TestTheExamplePassesOnlyOnEvidence(t *testing.T) {
	g, cluster, m := NewWithT(t), frameworktest.New(t), fold.New("Cordons", cordonsConfig{}, &cordons{})
	cluster.Start(m)
	g.Expect(cluster.Gather(m).Verdict).To(Equal(reports.Inconclusive), "no nodes")

	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}}
	cluster.Apply(node)
	g.Expect(cluster.Gather(m).Verdict).To(Equal(reports.Pass))

	cluster.Stall()
	node.Spec.Unschedulable = true
	cluster.Apply(node)
	g.Expect(cluster.Gather(m).Verdict).To(Equal(reports.Inconclusive), "a stale view")

	cluster.Resume()
	g.Expect(cluster.Gather(m).Verdict).To(Equal(reports.Fail))
}
