package runner

import (
	"context"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

// setUp does all that comes before the scenario's steps, and reports whether the run goes on.
func (r *run) setUp(ctx context.Context) bool {
	r.startRecording(ctx)
	setup := r.plan.Setup
	if r.prepared != nil {
		setup = setup[r.preparer.ahead:]
	} else if !r.startWorkers(ctx) || !r.makeNamespaces(ctx) {
		return false
	}
	if !r.takeSteps(ctx, setup) || !r.learnKinds(ctx) || !r.startMeasurements(ctx) {
		return false
	}
	if r.plan.ChaosMonkey.NodeFailure != nil {
		_ = stepHost{run: r, cluster: r.clusters[0]}.do(ctx, r.plan.ChaosMonkey) // it only starts work in the background
	}
	return true
}

// makeNamespaces reports whether every cluster has the run's namespaces.
func (r *run) makeNamespaces(ctx context.Context) bool {
	if r.plan.Namespace.Number == 0 {
		return true
	}
	r.Statusf("making namespaces")
	err := steps.Each(r.clusters, func(_ int, c *cluster) error {
		return stepHost{run: r, cluster: c}.do(ctx, r.plan.Namespace)
	})
	if err != nil && ctx.Err() == nil {
		found := findingFor(ctx, err)
		r.reporter.addFinding(found)
		r.logFinding(found)
	}
	return err == nil
}

// startMeasurements starts the top-level measurements, and reports whether the run goes on.
func (r *run) startMeasurements(ctx context.Context) bool {
	if len(r.plan.Starts) == 0 {
		return true
	}
	r.Statusf("starting measurements")
	r.awaitDefinitions(ctx)
	outcomes := r.measurer.makeCalls(ctx, r.plan.Starts, nil)
	if found := weigh(outcomes); found.Verdict == reports.Inconclusive {
		r.logFinding(found)
	}
	return !endsRun(outcomes, r.plan.Strict) && ctx.Err() == nil
}
