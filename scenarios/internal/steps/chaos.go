package steps

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/framework/faults"
	"github.com/plimsoll/plimsoll/internal/times"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/source"
)

// ChaosMonkey stops random nodes while the steps run.
type ChaosMonkey struct {
	NodeFailure   *NodeFailure   `json:"nodeFailure"   doc:"Stops random nodes while the steps run."`
	ExcludedNodes map[string]any `json:"excludedNodes" doc:"Its keys are the names of nodes to spare."`
}

// NodeFailure is the chaos monkey's schedule.
type NodeFailure struct {
	At                Position      `json:"-"`
	FailureRate       float64       `json:"failureRate"       doc:"The share of nodes to stop each time, from 0 to 1, rounded up."`
	Interval          time.Duration `json:"interval"          doc:"The time between failures."`
	JitterFactor      float64       `json:"jitterFactor"      doc:"Each interval is longer by a random share of up to this."`
	SimulatedDowntime time.Duration `json:"simulatedDowntime" doc:"How long the nodes stay down."`
}

// Check refuses a schedule that cannot be kept.
func (m ChaosMonkey) Check(p *source.Problems) {
	failure := m.NodeFailure
	switch {
	case failure == nil:
	case failure.FailureRate <= 0 || failure.FailureRate > 1:
		p.Failf(failure.At, "nodeFailure: failureRate must be above 0 and at most 1")
	case failure.Interval == 0 || failure.JitterFactor < 0:
		p.Failf(failure.At, "nodeFailure: interval must be above zero, and jitterFactor not below it")
	}
}

// Supported implements [ProviderChecker].
func (ChaosMonkey) Supported(provider string) error {
	return faults.Supported(faults.Spec{Type: faults.StopNodes}, provider)
}

// Do stops random nodes, each at most once, until the last step has ended.
func (m ChaosMonkey) Do(_ context.Context, r *Run) error {
	r.Go(UntilLastStep, func(ctx context.Context) error {
		failure, random, hit := m.NodeFailure, rand.New(rand.NewPCG(uint64(r.Seed), 0)), map[string]bool{}
		for times.Wait(ctx, time.Duration(float64(failure.Interval)*(1+random.Float64()*failure.JitterFactor))) == nil {
			if err := m.strike(ctx, r, random, hit); err != nil && ctx.Err() == nil {
				r.Doubt("the chaos monkey gave up: " + failure.At.Wrap(err).Error())
				break
			}
		}
		if len(hit) == 0 {
			r.Warnf("%s: the chaos monkey stopped no node before the steps ended", failure.At)
		}
		return nil
	})
	return nil
}

func (m ChaosMonkey) strike(ctx context.Context, r *Run, random *rand.Rand, hit map[string]bool) error {
	failure := m.NodeFailure
	nodes, err := r.Client.List(ctx, objects.Nodes, "", objects.Selector{Labels: "!node-role.kubernetes.io/control-plane,!node-role.kubernetes.io/master"})
	if err != nil {
		return err
	}
	for name := range m.ExcludedNodes {
		if !slices.ContainsFunc(nodes, func(node *objects.Meta) bool { return node.Name == name }) {
			r.Warnf("%s: excludedNodes names %q, which is no worker node", failure.At, name)
		}
	}
	nodes = slices.DeleteFunc(nodes, func(node *objects.Meta) bool {
		_, excluded := m.ExcludedNodes[node.Name]
		return excluded || hit[node.Name]
	})
	random.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	const slack = 1e-9 // 0.07 * 100 is a little over 7
	nodes = nodes[:min(len(nodes), int(math.Ceil(failure.FailureRate*float64(len(nodes))-slack)))]
	for _, node := range nodes {
		hit[node.Name] = true
	}
	return Each(nodes, func(_ int, node *objects.Meta) error {
		return r.Do(ctx, &Fault{faults.Spec{Type: faults.StopNodes, Name: node.Name, Duration: max(failure.SimulatedDowntime, time.Millisecond)}})
	})
}
