package scenarios

import (
	"cmp"
	"context"
	"slices"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
	"github.com/plimsoll/plimsoll/scenarios/internal/trials"
	"github.com/plimsoll/plimsoll/scenarios/internal/trials/loadline"
)

type (
	// TrialOptions say where the runs of [Repeat] and [Search] go, and who is told of each.
	TrialOptions = trials.Options
	// Trial is one of those runs.
	Trial = trials.Trial
	// SearchPlan names the variable that [Search] varies, with its range and the precision that is wanted.
	SearchPlan = loadline.Plan
)

// NodesVariable is the name by which a [SearchPlan] varies the size of the first cluster.
const NodesVariable = trials.NodesVariable

// Repeat loads and runs a scenario count times, each into the next free folder run-N, and returns the verdicts.
// A run that fails does not end the series. An error does, and so does the end of ctx.
func Repeat(ctx context.Context, pathOrName string, count int, load LoadOptions, options TrialOptions) ([]reports.Verdict, error) {
	return trials.New(loader(pathOrName, load), options).Repeat(ctx, count)
}

// Search looks for the largest value of a variable at which a scenario passes. It returns its report, and the report's folder.
//
// An error with no report means that no trial ran. An error with a report means that the report could not be saved.
func Search(
	ctx context.Context, pathOrName string, wanted SearchPlan, load LoadOptions, options TrialOptions,
) (report *reports.Report, dir string, err error) {
	return trials.New(loader(pathOrName, load), options).Search(ctx, wanted)
}

func loader(pathOrName string, common LoadOptions) trials.Loader {
	return func(change trials.Change) (*plan.Scenario, error) {
		options := common
		options.Set = slices.Concat(common.Set, change.Set)
		options.Seed = cmp.Or(change.Seed, common.Seed)
		if change.Nodes > 0 {
			options.Cluster.Nodes = change.Nodes
		}
		scenario, err := Load(pathOrName, options)
		if err != nil {
			return nil, err
		}
		return scenario.plan, nil
	}
}
