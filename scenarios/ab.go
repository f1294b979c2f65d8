package scenarios

import (
	"context"

	"github.com/plimsoll/plimsoll/reports/compare"
	"github.com/plimsoll/plimsoll/scenarios/internal/trials"
)

// ABPlan gives the variables of the two sides that [AB] compares, and its budget.
type ABPlan = trials.ABPlan

// DefaultABBudget is how long [AB] goes on if its plan sets no budget.
const DefaultABBudget = trials.DefaultABBudget

// AB runs a scenario in pairs, once for each side, until some metric has regressed, every gated metric is shown
// to be within its tolerance, or the budget is spent. It returns the comparison, and the folder that holds it and the runs.
// The Setting of each [Trial] is "base" or "new".
//
// An error with no comparison means bad input, or that no run was completed.
// An error with a comparison means that it could not be saved.
func AB(
	ctx context.Context, pathOrName string, wanted ABPlan, load LoadOptions, options TrialOptions,
) (comparison *compare.Comparison, dir string, err error) {
	return trials.New(loader(pathOrName, load), options).AB(ctx, wanted)
}
