// Package spread is a measurement of your own: how many pods share a node.
package spread

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/reports"
)

// Config is also the method's params in a scenario file.
type Config struct {
	Namespace  string `json:"namespace"  doc:"The pods' namespace."`
	MaxPerNode int    `json:"maxPerNode" doc:"The most pods that one node may have. Default: 1."`
}

var (
	busiest = framework.MetricInfo{Name: "busiest", Unit: reports.Count, Better: reports.Lower, Doc: "Pods on the fullest node."}
	nodeOf  = framework.NewView(func(pod *corev1.Pod) string { return pod.Spec.NodeName }, "spec.nodeName")
)

// Method names the measurement for scenario files.
func Method() framework.Method {
	return framework.Define(framework.Method{
		Name: "PodSpread", Summary: "Counts the pods on each node.", PassRule: "busiest <= maxPerNode.", Metrics: []framework.MetricInfo{busiest},
	}, New)
}

// Measurement needs no lock: its loop runs one function at a time.
type Measurement struct {
	config Config
	loop   *framework.Loop
	pods   map[string]int
}

// New returns a measurement that has yet to be started.
func New(config Config) *Measurement { return &Measurement{config: config, pods: map[string]int{}} }

// Start returns once the pods that exist have been counted.
func (m *Measurement) Start(ctx context.Context, env *framework.Env) error {
	m.loop = env.NewLoop()
	framework.Watch(m.loop, nodeOf, framework.Query{Namespace: m.config.Namespace}, func(e framework.Event[string]) {
		if e.Old != nil {
			m.pods[e.Old.Value]--
		}
		if e.New != nil {
			m.pods[e.New.Value]++
		}
	})
	return m.loop.Sync(ctx)
}

// Gather judges a view that has caught up. With no such view, or no pod on a node, the
// metric is left out, and a rule on an absent metric is inconclusive.
func (m *Measurement) Gather(ctx context.Context) (reports.Result, error) {
	result := reports.Result{Method: "PodSpread"}
	m.loop.Settle(ctx, framework.State, 0, nil, func(stale error) {
		most := 0
		for node, pods := range m.pods {
			if node != "" {
				most = max(most, pods)
			}
		}
		if stale != nil {
			result.Doubt(stale.Error())
		} else if most > 0 {
			result.Add(busiest.Of(float64(most), 1))
		}
	})
	result.Require(fmt.Sprint("busiest <= ", max(m.config.MaxPerNode, 1)), "")
	return result, nil
}
