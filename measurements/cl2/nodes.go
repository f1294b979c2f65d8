package cl2

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
	"github.com/plimsoll/plimsoll/measurements/internal/timing"
	"github.com/plimsoll/plimsoll/reports"
)

const nodesName, nodeHealthName = "WaitForNodes", "NodeHealthTracker"

type node struct {
	ready bool
	// unusable says why new pods stay away from a Ready node.
	unusable string
	// detectsOOMs marks a node on which node-problem-detector's kernel monitor runs.
	detectsOOMs bool
}

var nodeView = framework.NewView(func(object *corev1.Node) (n node) {
	for _, c := range object.Status.Conditions {
		n.ready = n.ready || c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		n.detectsOOMs = n.detectsOOMs || c.Type == "KernelDeadlock"
	}
	builtIn := []string{
		corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable, corev1.TaintNodeUnschedulable, corev1.TaintNodeMemoryPressure,
		corev1.TaintNodeDiskPressure, corev1.TaintNodeNetworkUnavailable, corev1.TaintNodePIDPressure,
	}
	for _, taint := range object.Spec.Taints {
		if slices.Contains(builtIn, taint.Key) {
			n.unusable = taint.Key
		}
	}
	if object.Spec.Unschedulable {
		n.unusable = "cordoned"
	}
	return n
}, "spec.unschedulable", "spec.taints.key", "status.conditions.type", "status.conditions.status")

type nodesConfig struct {
	MinDesiredNodeCount *int `json:"minDesiredNodeCount" doc:"The fewest usable nodes. Required."`
	MaxDesiredNodeCount *int `json:"maxDesiredNodeCount" doc:"The most usable nodes. Required."`
	selector
	Timeout         time.Duration `json:"timeout"         doc:"Default: 30m."`
	RefreshInterval time.Duration `json:"refreshInterval" doc:"No effect: the wait ends at the event that satisfies it."`
}

func (c nodesConfig) Validate() error {
	err := errors.Join(requiredCount("minDesiredNodeCount", c.MinDesiredNodeCount), requiredCount("maxDesiredNodeCount", c.MaxDesiredNodeCount))
	if err == nil && *c.MinDesiredNodeCount > *c.MaxDesiredNodeCount {
		err = errors.New("minDesiredNodeCount is above maxDesiredNodeCount")
	}
	return errors.Join(err, selection.Validate(c.query()), selection.NotNegative("timeout", c.Timeout))
}

func nodeHealth(n *framework.Object[node]) (standing, string) {
	if !n.Value.ready {
		return pending, "not ready"
	}
	return wanted, ""
}

func nodeUsability(n *framework.Object[node]) (standing, string) {
	if n.Value.ready && n.Value.unusable != "" {
		return pending, n.Value.unusable
	}
	return nodeHealth(n)
}

func nodesMethod() framework.Method {
	return framework.Define(framework.Method{
		Name: nodesName, Summary: "Waits for a number of nodes that are Ready, uncordoned and free of the built-in condition taints.",
		PassRule: "Within the timeout their number is within the bounds.",
		Metrics:  []framework.MetricInfo{foundMetric, othersMetric}, SingleCall: true,
	}, func(config nodesConfig) *countWait {
		least, most := *config.MinDesiredNodeCount, *config.MaxDesiredNodeCount
		return &countWait{
			method: nodesName, timeout: cmp.Or(config.Timeout, 30*time.Minute),
			goal: fmt.Sprintf("%d to %d usable %s", least, most, selection.Describe("nodes", config.query())),
			done: func(c *census) bool { return least <= c.counts[wanted] && c.counts[wanted] <= most },
			watch: func(loop *framework.Loop, c *census) {
				framework.Watch(loop, nodeView, config.query(), func(e framework.Event[node]) { countEvent(c, e, nodeUsability) })
			},
		}
	})
}

var unhealthyMetric = framework.MetricInfo{Name: "unhealthy.max", Unit: reports.Count, Better: reports.Lower, Exact: true, Doc: "The most nodes that were not Ready at one time."}

type nodeHealthConfig struct {
	Threshold *int     `json:"threshold" doc:"How many nodes may be unhealthy at once. Default: 4."`
	Ratio     *float64 `json:"ratio"     doc:"The share of the nodes that may be, if that is more. Default: 0.01."`
}

func (c nodeHealthConfig) Validate() error {
	return errors.Join(selection.NotNegative("threshold", ptr.Deref(c.Threshold, 0)), selection.NotNegative("ratio", ptr.Deref(c.Ratio, 0)))
}

func nodeHealthMethod() framework.Method {
	return framework.Define(framework.Method{
		Name: nodeHealthName, Summary: "Follows how many nodes are not Ready.",
		PassRule: "At no time were more nodes unhealthy than the threshold, or the ratio of all nodes if that is more.",
		Metrics:  []framework.MetricInfo{unhealthyMetric}, NeedsStart: true,
	}, func(config nodeHealthConfig) *nodeHealthTracker { return &nodeHealthTracker{config: config} })
}

type nodeHealthTracker struct {
	config     nodeHealthConfig
	env        *framework.Env
	loop       *framework.Loop
	nodes      census
	seen, peak int
	breach     string
	timeline   reports.Timeline
	// unchecked is set while the census is in the middle of a list, and so is no state that the cluster was in.
	unchecked bool
}

func (m *nodeHealthTracker) Start(ctx context.Context, env *framework.Env) (err error) {
	m.env = env
	m.loop, err = follow(ctx, env, func(loop *framework.Loop) {
		framework.Watch(loop, nodeView, framework.Query{}, func(e framework.Event[node]) {
			countEvent(&m.nodes, e, nodeHealth)
			if m.unchecked = e.Initial || e.Partial; !m.unchecked {
				m.check(e.At)
			}
		}).OnSight(func(sight framework.Sight) {
			if m.unchecked && sight.Synced && !sight.Blind {
				m.check(env.Now())
			}
		})
	})
	return err
}

func (m *nodeHealthTracker) check(at time.Time) {
	unhealthy := m.nodes.counts[pending]
	m.seen, m.peak, m.unchecked = max(m.seen, m.nodes.total()), max(m.peak, unhealthy), false
	m.timeline.Set(at, float64(unhealthy))
	allowed := max(float64(ptr.Deref(m.config.Threshold, 4)), ptr.Deref(m.config.Ratio, 0.01)*float64(m.nodes.total()))
	if float64(unhealthy) > allowed && m.breach == "" {
		m.breach = fmt.Sprintf("%d of %d nodes were unhealthy, with %d allowed%s", unhealthy, m.nodes.total(), int(allowed), m.nodes.explain())
	}
}

func (m *nodeHealthTracker) Gather(ctx context.Context) (reports.Result, error) {
	r := reports.Result{Method: nodeHealthName}
	stale := m.loop.CatchUp(ctx, framework.History)
	m.loop.Do(func() {
		if m.seen == 0 {
			r.Doubt("no node was seen")
			return
		}
		peak := unhealthyMetric.Of(float64(m.peak), m.seen)
		lost, lossy := timing.LongestLoss(m.loop.BlindSpells())
		if lossy || stale != nil {
			peak = peak.Between(peak.Value, math.Inf(1))
		}
		r.Add(peak)
		r.AddTimeline(reports.Metric{Name: "unhealthy", Unit: reports.Count}, &m.timeline, m.env.Now())
		switch {
		case m.breach != "":
			r.Decide(peak.Name, reports.Fail, m.breach)
		case stale != nil:
			r.Doubt(stale.Error())
		case lossy:
			r.Decide(peak.Name, reports.Inconclusive, "the nodes went unseen for "+reports.Seconds.Format(lost))
		default:
			r.Decide(peak.Name, reports.Pass, "")
		}
	})
	return r, nil
}
