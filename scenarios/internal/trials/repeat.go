package trials

import (
	"context"
	"errors"

	"github.com/plimsoll/plimsoll/reports"
)

// Repeat runs the scenario count times, each into the next free folder run-N, and returns the verdicts.
// A run that fails does not end the series. An error does, and so does the end of ctx.
func (s *Series) Repeat(ctx context.Context, count int) ([]reports.Verdict, error) {
	defer s.removeEmptyDir()
	var verdicts []reports.Verdict
	for range count {
		scenario, err := s.load(Change{})
		if err != nil {
			return verdicts, err
		}
		trial, err := s.run(ctx, scenario, "run", "")
		if trial.Report != nil {
			verdicts = append(verdicts, trial.Verdict)
			err = errors.Join(err, s.ended(trial))
		}
		if err != nil || ctx.Err() != nil {
			return verdicts, err
		}
	}
	return verdicts, nil
}
