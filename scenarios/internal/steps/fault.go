package steps

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/plimsoll/plimsoll/framework/faults"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/reports"
)

const undoTimeout = 5 * time.Minute

// Fault is the `fault` step.
type Fault struct{ faults.Spec }

// Check implements [Kind].
func (f *Fault) Check(c *Check) (string, Action) {
	if !c.Fail(c.At, f.Validate()) && f.Process != "" {
		started, err := stateOf[declared](c).find(c.Cluster.Name, f.Process, "earlier process step")
		if !c.Fail(c.At, err) && f.Replica != nil && *f.Replica >= started.Replicas {
			c.Failf(c.At, "replica is %d, but process %s has %d, counted from 0", *f.Replica, f.Process, started.Replicas)
		}
	}
	return f.String(), f
}

// Supported implements [ProviderChecker].
func (f *Fault) Supported(provider string) error { return faults.Supported(f.Spec, provider) }

// faultSet sees that each of the run's faults is undone.
type faultSet struct {
	mu     sync.Mutex
	active []*injected
	// watched says that undoAll is due before teardown, or after it.
	watched bool
	timers  sync.WaitGroup
}

// injected is a fault that may have acted.
type injected struct {
	*faults.Fault
	run *Run
	// number is its place in the ledger, and mark in the report.
	number, mark int
	// stopTimer ends the wait for its duration, and leaves it in force.
	stopTimer context.CancelFunc
}

// Do implements [Action].
func (f *Fault) Do(ctx context.Context, r *Run) error {
	set, spec := stateOf[faultSet](r), f.Spec
	fault, err := set.inject(ctx, r, spec)
	if err != nil {
		return err
	}
	switch {
	case spec.Duration == 0 && (spec.Type == faults.DeletePods || spec.Type == faults.DeleteLeaseHolder):
		return set.undo(fault) // it is over at once
	case spec.Blocks():
		if err := fault.Hold(ctx); err != nil {
			return err
		}
		return set.undo(fault)
	}
	var timer context.Context
	timer, fault.stopTimer = context.WithCancel(context.Background())
	set.timers.Go(func() {
		if fault.Hold(timer) != nil {
			return
		}
		if err := set.undo(fault); err != nil {
			r.Doubt("a fault outlasted its duration: " + err.Error())
		}
	})
	return nil
}

func (f *faultSet) inject(ctx context.Context, r *Run, spec faults.Spec) (*injected, error) {
	if spec.Type == faults.StopComponent {
		r.Prove(ctx)
	}
	planned, err := faults.Plan(ctx, r.Cluster, spec, r.ID, faults.WithProcesses(r.Processes()))
	if err != nil {
		return nil, err
	}
	fault := &injected{Fault: planned, run: r, stopTimer: func() {}}
	if fault.number, err = r.Ledger.RecordFault(r.Name, planned); err != nil {
		return nil, err
	}
	mark := reports.Fault{Type: string(spec.Type), Cluster: r.Name, Started: time.Now()}
	for _, target := range planned.Targets {
		mark.Targets = append(mark.Targets, target.Name)
	}
	r.Record(func(report *reports.Report, _ *reports.Step) {
		fault.mark, report.Faults = len(report.Faults), append(report.Faults, mark)
	})
	f.mu.Lock()
	if f.active = append(f.active, fault); !f.watched {
		f.watched = true
		r.after(UntilTeardown, f.undoAll)
	}
	f.mu.Unlock()
	r.Logf("fault: %s", planned)

	graceful, release := WithGrace(ctx, inFlightGrace)
	defer release()
	if err := planned.Apply(graceful, r.Cluster); err != nil {
		return nil, errors.Join(err, f.undo(fault))
	}
	fold.FaultApplied.Announce(r.Env, string(spec.Type))
	return fault, nil
}

// undo leaves a fault that it could not undo for undoAll to try again.
func (f *faultSet) undo(fault *injected) error {
	r := fault.run
	ctx, cancel := r.Ending(undoTimeout)
	defer cancel()
	defer context.AfterFunc(r.Alive, cancel)()
	err := fault.Undo(ctx, r.Cluster)
	r.Record(func(report *reports.Report, _ *reports.Step) {
		mark := &report.Faults[fault.mark]
		if at, replica, ok := fault.Strike(); ok {
			mark.Started, mark.Targets = at, []string{replica.Name}
		}
		mark.Seconds, mark.Undone = time.Since(mark.Started).Seconds(), err == nil
	})
	if err != nil {
		return err
	}
	if err := fault.Missed(); err != nil {
		r.Doubt(err.Error())
	}
	r.Ledger.RecordUndo(fault.number)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.active = slices.DeleteFunc(f.active, func(other *injected) bool { return other == fault })
	r.Logf("undone: %s", fault)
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
	for _, fault := range InUndoOrder(remaining, func(fault *injected) faults.Type { return fault.Spec.Type }) {
		fault.run.Statusf("undoing %s", fault)
		if err := f.undo(fault); err != nil && !fault.run.Disposable {
			fault.run.LeftOver(fmt.Sprintf("fault %s: %v", fault, err))
		}
	}
	f.active, f.watched = nil, false
}

// InUndoOrder puts the newest fault first, but stopped components before all, since undoing the others needs them.
func InUndoOrder[T any](oldestFirst []T, typeOf func(T) faults.Type) []T {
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

// UndoFaults undoes every fault of the run that is still in force.
func (s *Settings) UndoFaults() { stateOf[faultSet](s).undoAll() }
