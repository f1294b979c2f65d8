package runner

import (
	"context"
	"slices"

	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

// The API server sleeps in each create of a kind that was defined a moment ago. The run waits that moment out
// before anything that is timed and may lead to such a create. The wait is in no step's time.

// awaitDefinitionsFor waits before a step of the setup or of the scenario's steps, if the step needs that.
func (r *run) awaitDefinitionsFor(ctx context.Context, step *plan.Step) {
	_, isProcess := step.Action.(*steps.Process)
	switch {
	case isProcess: // it times its own requests, and its definitions may have been installed just before the run
		r.cluster(step.Cluster).Client.AwaitDefinitions(ctx)
	case r.isTimedAndMayCreate(step):
		r.awaitDefinitions(ctx)
	}
}

func (r *run) isTimedAndMayCreate(step *plan.Step) bool {
	switch action := step.Action.(type) {
	case nil:
		return slices.ContainsFunc(step.Calls, func(call *plan.Call) bool { return call.Needs.RunsCommand || opensWindow(call) })
	case steps.Sleep:
		return false
	case *steps.Exec: // a command may time itself
		return r.isTiming() || !slices.Contains(r.plan.Setup, step)
	case *steps.Applying:
		return r.isTiming() && !action.OnlyDefines()
	default:
		return r.isTiming()
	}
}

// isTiming reports whether a measurement runs, or a process, which may time its own requests.
func (r *run) isTiming() bool {
	hasProcess := func(c *cluster) bool { return len(c.Processes().Names()) > 0 }
	return r.measurer.isMeasuring() || slices.ContainsFunc(r.clusters, hasProcess)
}

// opensWindow reports whether a call starts a measurement that later steps fall into.
func opensWindow(call *plan.Call) bool {
	return len(call.Operations) > 0 && call.Operations[len(call.Operations)-1].Kind == plan.OpStart
}

func (r *run) awaitDefinitions(ctx context.Context) {
	for _, c := range r.clusters {
		c.Client.AwaitChangedDefinitions(ctx)
	}
}
