package steps

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/framework/faults"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/claims"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/ownership"
	"github.com/plimsoll/plimsoll/scenarios/internal/source"
)

// faultGrace lets a fault's write that is under way at an interruption get its answer, so that the undo finds the change.
// It is short, because the undo waits for it, and a cancelled CI job has only a few seconds left.
const faultGrace = 500 * time.Millisecond

// Fault is the `fault` step.
type Fault struct {
	faults.Spec
	claim *claims.Claim
}

// Check implements [Kind].
func (f *Fault) Check(c *Check) (string, Action) {
	err := f.Validate()
	if err == nil && f.Process != "" {
		err = f.checkProcess(c)
	}
	c.Fail(c.At, err)
	if requests := f.Requests(); err == nil && requests != nil {
		c.Fail(c.At, requests.CheckResource(stateOf[customResources](c).plurals))
	}
	f.claim = c.Claim(reports.FaultClaim, f.String())
	return f.String(), f
}

// customResources are those that the steps checked so far define.
type customResources struct{ plurals []string }

func (known *customResources) add(manifests []*source.Object) {
	for _, manifest := range manifests {
		if manifest.Kind == "CustomResourceDefinition" {
			plural, _, _ := strings.Cut(manifest.Name, ".")
			known.plurals = append(known.plurals, plural)
		}
	}
}

func (f *Fault) checkProcess(c *Check) error {
	started, err := stateOf[declared](c).find(c.Cluster.Name, f.Process, "earlier process step")
	if err == nil && f.Replica != nil && *f.Replica >= started.Replicas {
		return fmt.Errorf("replica is %d, but process %s has %d, counted from 0", *f.Replica, f.Process, started.Replicas)
	}
	return err
}

// Supported implements [ProviderChecker].
func (f *Fault) Supported(provider string) error { return faults.Supported(f.Spec, provider) }

// Do implements [Action].
func (f *Fault) Do(ctx context.Context, r *Run) error {
	fault, err := f.plan(ctx, r)
	if err != nil {
		return err
	}
	if err := fault.apply(ctx); err != nil {
		return errors.Join(err, fault.undo())
	}
	switch {
	case f.Duration == 0 && f.DeletesPods():
		return fault.undo() // it is over at once
	case f.Blocks():
		if err := fault.Hold(ctx); err != nil {
			return err
		}
		return fault.undo()
	}
	fault.undoAfterDuration()
	return nil
}

// plan picks the fault's targets, and enters the fault in the ledger.
func (f *Fault) plan(ctx context.Context, r *Run) (*activeFault, error) {
	if f.Type == faults.StopComponent {
		r.Prove(ctx)
	}
	planned, err := faults.Plan(ctx, r.Cluster, f.Spec, r.ID, faults.WithProcesses(r.Processes()), podOwnership(r))
	if err != nil {
		return nil, err
	}
	fault := newActiveFault(r, planned, f.claim)
	fault.ledgerNumber, err = r.Ledger.RecordFault(r.Name, planned)
	if err != nil {
		return nil, err
	}
	return fault, nil
}

func podOwnership(r *Run) faults.Option {
	if r.madeByRun() {
		return faults.OnOwnCluster()
	}
	return faults.OnSharedCluster(func(ctx context.Context, pod *objects.Meta) (bool, error) {
		return r.belongsToRun(ctx, ownership.Pods(), pod)
	})
}

// apply makes the fault happen. From then on the run sees to it that the fault is undone.
func (f *activeFault) apply(ctx context.Context) error {
	r := f.run
	f.mu.Lock()
	defer f.mu.Unlock()
	stateOf[activeFaults](r).add(f)
	if err := context.Cause(ctx); err != nil {
		return err // the run may have undone its faults already
	}
	delayed := f.Spec.Waits()
	if delayed {
		r.Logf("fault: %s, waiting for its request: %s", f, f.Spec.Requests())
	} else {
		r.Logf("fault: %s", f)
		f.enterInReport() // before it acts, so that the report of a killed run has it
	}
	graceful, release := WithGrace(ctx, faultGrace)
	defer release()
	if err := f.Apply(graceful, r.Cluster); err != nil {
		return err
	}
	f.applied = true
	if !delayed {
		f.announce()
	}
	return nil
}

// announce tells the measurements that the fault is in force.
func (f *activeFault) announce() { fold.FaultApplied.Announce(f.run.Env, string(f.Spec.Type)) }
