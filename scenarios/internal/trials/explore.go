package trials

import (
	"context"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/trials/explore"
)

// Explore looks for the faults that the scenario's process does not survive. It returns its report, and the report's folder.
// The errors are those of [explore.Search.Run].
func (s *Series) Explore(ctx context.Context, options explore.Options) (report *reports.Report, dir string, err error) {
	defer s.removeEmptyDir()
	scenario, err := s.load(Change{})
	if err != nil {
		return nil, "", err
	}
	search, err := explore.New(scenario, options, s.options.Run)
	if err != nil {
		return nil, "", err
	}
	if err := s.chooseDir(scenario); err != nil {
		return nil, "", err
	}
	report, err = search.Run(ctx, s.dir)
	return report, s.dir, err
}
