package runner

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/plimsoll/plimsoll/framework/faults"
	"github.com/plimsoll/plimsoll/internal/provision"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/format"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
)

// faultSet injects the run's faults, and sees that each is undone.
type faultSet struct {
	*run
	mu     sync.Mutex
	active []*injected
	timers sync.WaitGroup
}

// injected is a fault that may have acted.
type injected struct {
	*faults.Fault
	site *site
	// number is its place in the ledger, and mark in the report.
	number, mark int
	// stopTimer ends the wait for its duration, and leaves it in force.
	stopTimer context.CancelFunc
}

// CheckFaults refuses the faults that can be ruled out without reaching a cluster.
func CheckFaults(plan *format.Scenario) error {
	return checkFaults(plan, func(i int) string { return provision.Foresee(plan.Clusters[i]) })
}

// checkFaults refuses the faults that the clusters cannot have. providerOf takes a cluster's place in the scenario.
func checkFaults(plan *format.Scenario, providerOf func(int) string) error {
	var problems []error
	for _, step := range allSteps(plan) {
		if step.Fault != nil {
			problems = append(problems, step.At.Wrap(faults.Supported(*step.Fault, providerOf(placeOf(plan, step.Cluster)))))
		}
	}
	if chaos := plan.ChaosMonkey.NodeFailure; chaos != nil {
		problems = append(problems, chaos.At.Wrap(faults.Supported(faults.Spec{Type: faults.StopNodes}, providerOf(0))))
	}
	return errors.Join(problems...)
}

func (f *faultSet) runStep(ctx context.Context, s *site, spec faults.Spec) error {
	fault, err := f.inject(ctx, s, spec)
	if err != nil {
		return err
	}
	switch {
	case spec.Duration == 0 && (spec.Type == faults.DeletePods || spec.Type == faults.DeleteLeaseHolder):
		return f.undo(fault) // it is over at once
	case spec.Duration == 0:
		return nil
	case !spec.Background:
		if err := objects.Sleep(ctx, spec.Duration); err != nil {
			return err
		}
		return f.undo(fault)
	}
	var timer context.Context
	timer, fault.stopTimer = context.WithCancel(context.Background())
	f.timers.Go(func() {
		if objects.Sleep(timer, spec.Duration) != nil {
			return
		}
		if err := f.undo(fault); err != nil {
			f.record.problem(reports.Inconclusive, "a fault outlasted its duration: "+err.Error())
		}
	})
	return nil
}

func (f *faultSet) inject(ctx context.Context, s *site, spec faults.Spec) (*injected, error) {
	planned, err := faults.Plan(ctx, s.cluster, spec, f.id)
	if err != nil {
		return nil, err
	}
	fault := &injected{Fault: planned, site: s, stopTimer: func() {}}
	if fault.number, err = f.ledger.Faulting(s.name, planned); err != nil {
		return nil, err
	}
	mark := reports.Fault{Type: string(spec.Type), Cluster: s.name, Started: time.Now()}
	for _, target := range planned.Targets {
		mark.Targets = append(mark.Targets, target.Name)
	}
	f.record.edit(func(report *reports.Report) {
		fault.mark, report.Faults = len(report.Faults), append(report.Faults, mark)
	})
	f.save()
	f.mu.Lock()
	f.active = append(f.active, fault)
	f.mu.Unlock()
	f.logf("fault: %s", planned)

	graceful, release := withGrace(ctx, inFlightGrace)
	defer release()
	if err := planned.Apply(graceful, s.cluster); err != nil {
		return nil, errors.Join(err, f.undo(fault))
	}
	return fault, nil
}

// undo leaves a fault that it could not undo for undoAll to try again.
func (f *faultSet) undo(fault *injected) error {
	ctx, cancel := f.fresh(undoTimeout)
	defer cancel()
	defer context.AfterFunc(fault.site.alive, cancel)()
	err := fault.Undo(ctx, fault.site.cluster)
	f.record.edit(func(report *reports.Report) {
		mark := &report.Faults[fault.mark]
		mark.Seconds, mark.Undone = time.Since(mark.Started).Seconds(), err == nil
	})
	if err != nil {
		return err
	}
	f.ledger.Undone(fault.number)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.active = slices.DeleteFunc(f.active, func(other *injected) bool { return other == fault })
	f.logf("undone: %s", fault)
	return nil
}

// undoAll undoes the faults that are still in force, and names those that it cannot as left over.
func (f *faultSet) undoAll() {
	f.mu.Lock()
	for _, fault := range f.active {
		fault.stopTimer()
	}
	f.mu.Unlock()
	f.timers.Wait()
	remaining := slices.Clone(f.active)
	for _, fault := range inUndoOrder(remaining, func(fault *injected) faults.Type { return fault.Spec.Type }) {
		f.statusf("undoing %s", fault)
		if err := f.undo(fault); err != nil && !fault.site.disposable() {
			f.leftOver(fault.site, fmt.Sprintf("fault %s: %v", fault, err))
		}
	}
	f.active = nil
}

// inUndoOrder puts the newest fault first, but stopped components before all, since undoing the others needs them.
func inUndoOrder[T any](oldestFirst []T, typeOf func(T) faults.Type) []T {
	var components, others []T
	for _, fault := range slices.Backward(oldestFirst) {
		if typeOf(fault) == faults.StopComponent {
			components = append(components, fault)
		} else {
			others = append(others, fault)
		}
	}
	return append(components, others...)
}

// startChaos lets the chaos monkey stop random nodes of the first cluster, each at most once, until stop is called.
func (r *run) startChaos(ctx context.Context) (stop func()) {
	failure := r.plan.ChaosMonkey.NodeFailure
	if failure == nil {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	var monkey sync.WaitGroup
	monkey.Go(func() {
		random := rand.New(rand.NewPCG(uint64(r.plan.Seed), 0))
		hit := map[string]bool{}
		for objects.Sleep(ctx, time.Duration(float64(failure.Interval)*(1+random.Float64()*failure.JitterFactor))) == nil {
			if err := r.strike(ctx, failure, random, hit); err != nil && ctx.Err() == nil {
				r.record.problem(reports.Inconclusive, "the chaos monkey gave up: "+failure.At.Wrap(err).Error())
				return
			}
		}
	})
	return func() {
		cancel()
		monkey.Wait()
	}
}

func (r *run) strike(ctx context.Context, failure *format.NodeFailure, random *rand.Rand, hit map[string]bool) error {
	s := r.sites[0]
	nodes, err := s.client.List(ctx, objects.Nodes, "", objects.Selector{Labels: "!node-role.kubernetes.io/control-plane,!node-role.kubernetes.io/master"})
	if err != nil {
		return err
	}
	nodes = slices.DeleteFunc(nodes, func(node *objects.Meta) bool {
		_, excluded := r.plan.ChaosMonkey.ExcludedNodes[node.Name]
		return excluded || hit[node.Name]
	})
	random.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	const slack = 1e-9 // 0.07 * 100 is a little over 7
	nodes = nodes[:min(len(nodes), int(math.Ceil(failure.FailureRate*float64(len(nodes))-slack)))]
	for _, node := range nodes {
		hit[node.Name] = true
	}
	return each(nodes, func(_ int, node *objects.Meta) error {
		return r.faults.runStep(ctx, s, faults.Spec{Type: faults.StopNodes, Name: node.Name, Duration: max(failure.SimulatedDowntime, time.Millisecond)})
	})
}
