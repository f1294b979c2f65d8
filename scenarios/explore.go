package scenarios

import (
	"cmp"
	"context"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/trials"
	"github.com/plimsoll/plimsoll/scenarios/internal/trials/explore"
)

// ExplorePlan says which process [Explore] disturbs, with which faults, and for how long. The zero value tries everything.
type ExplorePlan = explore.Options

// Explore looks for the faults that a scenario's process does not survive. It returns its report, and the report's folder.
// The findings are in the report's Exploration. Progress goes to the Log and Status of options.Run; Started and Ended are not called.
//
// The seed defaults to 1, so that a finding's ID names the same write in the next search.
//
// An error with no report is a refusal, such as of a scenario that fails with no fault.
// An error with a report means that the report could not be saved.
func Explore(
	ctx context.Context, pathOrName string, wanted ExplorePlan, load LoadOptions, options TrialOptions,
) (report *reports.Report, dir string, err error) {
	load.Seed = cmp.Or(load.Seed, 1)
	return trials.New(loader(pathOrName, load), options).Explore(ctx, wanted)
}
