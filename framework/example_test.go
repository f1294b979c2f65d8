package framework_test

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/reports"
)

type cordonsConfig struct {
	LabelSelector string `json:"labelSelector" doc:"Which nodes to count."`
}

// cordons counts the nodes that take no new pods.
type cordons struct {
	config          cordonsConfig
	loop            *framework.Loop
	nodes, cordoned int
}

var (
	unschedulable = framework.NewView(func(n *corev1.Node) bool { return n.Spec.Unschedulable }, "spec.unschedulable")
	cordoned      = framework.MetricInfo{Name: "cordoned", Unit: reports.Count, Better: reports.Lower, Exact: true}
)

func (c *cordons) Start(ctx context.Context, env *framework.Env) error {
	count := func(node *framework.Object[bool], by int) {
		if node != nil {
			c.nodes += by
			if node.Value {
				c.cordoned += by
			}
		}
	}
	c.loop = env.NewLoop()
	framework.Watch(c.loop, unschedulable, framework.Query{LabelSelector: c.config.LabelSelector}, func(e framework.Event[bool]) {
		count(e.Old, -1)
		count(e.New, 1)
	})
	return c.loop.Sync(ctx)
}

func (c *cordons) Gather(ctx context.Context) (result reports.Result, _ error) {
	c.loop.Settle(ctx, framework.State, 0, nil, func(stale error) {
		if stale != nil {
			result.Doubt(stale.Error())
		} else if c.nodes > 0 {
			result.Add(cordoned.Of(float64(c.cordoned), c.nodes))
		}
		result.Require("cordoned == 0", "")
	})
	return result, nil
}

func ExampleDefine() {
	method := framework.Define(
		framework.Method{Name: "Cordons", PassRule: "No node is cordoned.", Metrics: []framework.MetricInfo{cordoned}},
		func(config cordonsConfig) *cordons { return &cordons{config: config} },
	)
	info, known := method.Metric("cordoned")
	fmt.Println(method.Name, known, info.Unit, method.TakesGatherParams())
	// Output: Cordons true count false
}
