package explore

import (
	"context"
	"slices"

	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

// actionFunc is a step of the explorer's own.
type actionFunc func(context.Context, *steps.Run) error

func (f actionFunc) Do(ctx context.Context, r *steps.Run) error { return f(ctx, r) }

// adapt changes the trial's copy of the plan. Each `settle` of the process becomes a checkpoint, and the last step is always one.
func (t *trial) adapt(scenario *plan.Scenario) {
	scenario.Steps = slices.Clone(scenario.Steps)
	if len(scenario.Steps) == 0 || t.settleOf(scenario.Steps[len(scenario.Steps)-1]) == nil {
		closing := &plan.Step{Name: "wait for process " + t.subject.name, Cluster: t.subject.cluster, Action: actionFunc(t.afterLastStep)}
		scenario.Steps = append(scenario.Steps, closing)
	}
	if !t.judgesLimits {
		leaveOutCosts(scenario)
	}
	all := slices.Concat(scenario.Setup, scenario.Steps)
	for i, step := range all {
		if settle := t.settleOf(step); settle != nil {
			all[i] = withAction(step, func(ctx context.Context, r *steps.Run) error {
				return t.settle(ctx, r, settle, i == len(all)-1)
			})
		}
	}
	scenario.Setup, scenario.Steps = all[:len(scenario.Setup)], all[len(scenario.Setup):]
	scenario.Record = slices.Concat(scenario.Record, t.record)
	t.steps = all
}

// settleOf returns nil unless the step is a `settle` of the process that is explored.
func (t *trial) settleOf(step *plan.Step) *steps.Settle {
	if settle, ok := step.Action.(*steps.Settle); ok && settle.Process == t.subject.name {
		return settle
	}
	return nil
}

func withAction(step *plan.Step, action actionFunc) *plan.Step {
	return &plan.Step{At: step.At, Name: step.Name, Cluster: step.Cluster, Action: action, Fatal: true}
}

// leaveOutCosts removes the measurements that say nothing about objects. A step keeps its place, even if nothing is left of it.
func leaveOutCosts(scenario *plan.Scenario) {
	withoutCosts := func(calls []*plan.Call) []*plan.Call { return slices.DeleteFunc(slices.Clone(calls), measuresCost) }
	for _, calls := range []*[]*plan.Call{&scenario.Starts, &scenario.FinalGathers, &scenario.TeardownGathers} {
		*calls = withoutCosts(*calls)
	}
	for _, section := range []*[]*plan.Step{&scenario.Setup, &scenario.Steps, &scenario.Teardown} {
		*section = slices.Clone(*section)
		for i, step := range *section {
			switch kept := withoutCosts(step.Calls); {
			case len(kept) == len(step.Calls):
			case len(kept) == 0:
				(*section)[i] = withAction(step, func(context.Context, *steps.Run) error { return nil })
			default:
				(*section)[i] = &plan.Step{At: step.At, Name: step.Name, Cluster: step.Cluster, Calls: kept}
			}
		}
	}
	scenario.Claims = nil // the first clean run has met them
}

func measuresCost(call *plan.Call) bool {
	return call.Method.MeasuresCost || call.Needs.Process != "" || len(call.Needs.Queries) > 0
}

// givesTime reports whether a step lets the process work, so that the next step may count on that work being done.
func givesTime(step *plan.Step) bool {
	switch step.Action.(type) {
	case steps.Sleep, *steps.Exec, *steps.Settle:
		return true
	case nil:
		return !step.OnlyStarts()
	}
	return false
}
