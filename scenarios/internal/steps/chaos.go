package steps

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/framework/faults"
	"github.com/plimsoll/plimsoll/internal/times"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/claims"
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

	claim *claims.Claim
}

// Check refuses a schedule that cannot be kept, and adds to the list the claim that the monkey stops a node.
func (m ChaosMonkey) Check(p *source.Problems, list *claims.List) {
	failure := m.NodeFailure
	if failure == nil {
		return
	}
	failure.claim = list.Add(reports.FaultClaim, failure.At, "chaosMonkey stops a node")
	switch {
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

// Do stops random nodes in the background, each at most once, until the last step has ended.
func (m ChaosMonkey) Do(_ context.Context, r *Run) error {
	monkey := &runningMonkey{ChaosMonkey: m, run: r, random: rand.New(rand.NewPCG(uint64(r.Seed), 0)), stopped: map[string]bool{}}
	r.Go(UntilLastStep, func(ctx context.Context) error {
		monkey.stopNodesAtIntervals(ctx)
		if len(monkey.stopped) == 0 {
			r.Evidence.Miss(m.NodeFailure.claim, "the chaos monkey stopped no node before the steps ended")
		}
		return nil
	})
	return nil
}

// runningMonkey is the chaos monkey in one run.
type runningMonkey struct {
	ChaosMonkey
	run    *Run
	random *rand.Rand
	// stopped has the names of the nodes that have had their turn.
	stopped map[string]bool
}

func (m *runningMonkey) stopNodesAtIntervals(ctx context.Context) {
	failure := m.NodeFailure
	for {
		interval := time.Duration(float64(failure.Interval) * (1 + m.random.Float64()*failure.JitterFactor))
		if !times.Sleep(ctx, interval) {
			return
		}
		if err := m.stopSomeNodes(ctx); err != nil && ctx.Err() == nil {
			m.run.Evidence.Miss(failure.claim, "the chaos monkey gave up: "+err.Error())
			return
		}
	}
}

// stopSomeNodes returns once the nodes run again.
func (m *runningMonkey) stopSomeNodes(ctx context.Context) error {
	names, err := m.pickNodes(ctx)
	if err != nil {
		return err
	}
	downtime := max(m.NodeFailure.SimulatedDowntime, time.Millisecond)
	return Each(names, func(_ int, name string) error {
		stop := faults.Spec{Type: faults.StopNodes, Name: name, Duration: downtime}
		err := m.run.Do(ctx, &Fault{Spec: stop, claim: m.NodeFailure.claim})
		var loss *faults.PodLossError
		if errors.As(err, &loss) { // its advice is for a fault step
			return fmt.Errorf("stopping %s would evict pods that this run did not make: %s: add the node to excludedNodes",
				name, strings.Join(loss.Pods, ", "))
		}
		return err
	})
}

func (m *runningMonkey) pickNodes(ctx context.Context) ([]string, error) {
	const workersOnly = "!node-role.kubernetes.io/control-plane,!node-role.kubernetes.io/master"
	workers, err := m.run.Client.List(ctx, objects.Nodes, "", objects.Selector{Labels: workersOnly})
	if err != nil {
		return nil, err
	}
	for name := range m.ExcludedNodes {
		if slices.ContainsFunc(workers, func(node *objects.Meta) bool { return node.Name == name }) {
			continue
		}
		// The name may be a slip for a node that must be spared. ClusterLoader2 ignores it, so its files may too.
		err := fmt.Errorf("excludedNodes names %q, which is no worker node", name)
		if m.run.Strict {
			return nil, err
		}
		m.run.Warnf("%s: %v", m.NodeFailure.At, err)
	}
	var names []string
	for _, node := range workers {
		_, excluded := m.ExcludedNodes[node.Name]
		if !excluded && !m.stopped[node.Name] {
			names = append(names, node.Name)
		}
	}
	m.random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	const slack = 1e-9 // 0.07 * 100 is a little over 7
	count := int(math.Ceil(m.NodeFailure.FailureRate*float64(len(names)) - slack))
	names = names[:min(len(names), count)]
	for _, name := range names {
		m.stopped[name] = true
	}
	return names, nil
}
