package scenarios

import (
	"context"
	"errors"
	"fmt"

	"github.com/plimsoll/plimsoll/framework/recording"
	"github.com/plimsoll/plimsoll/internal/redact"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
	"github.com/plimsoll/plimsoll/scenarios/internal/runner"
)

// ReplayOptions are the new questions to a recorded run. With the zero value, the replay repeats the run's own.
type ReplayOptions struct {
	// Checks adds measurements. Each of its Expect goes to the added ones that have its metric, or else to the recorded ones.
	Checks Observation
	// Load is for Checks. Its Methods also serve the recorded measurements.
	Load LoadOptions
	// ReportDir, if set, gets the new report. It must not hold one yet.
	ReportDir string
}

// Replay judges the run in a report folder again, from its recording and with no cluster. A recording that ends early
// gives an inconclusive report. An error with no report means bad input, such as a corrupt recording.
func Replay(ctx context.Context, dir string, options ReplayOptions) (*reports.Report, error) {
	hasVariables := len(options.Load.Set)+len(options.Load.Overrides) > 0
	if hasVariables && options.Checks.Scenario == "" {
		return nil, errors.New("nothing reads --set or --overrides, as a replay keeps the run's own values: " +
			"give a new limit with --expect, or name a file of checks")
	}
	recorded, err := runner.OpenRecorded(dir)
	if err != nil {
		return nil, err
	}
	defer recorded.File.Close()
	var added *plan.Scenario
	if checks := options.Checks; checks.Scenario != "" || len(checks.Measure) > 0 {
		checks.Expect = nil
		if options.Load.Cluster.Nodes == 0 && len(recorded.Report.Run.Clusters) > 0 {
			options.Load.Cluster.Nodes = recorded.Report.Run.Clusters[0].Nodes
		}
		loaded, err := LoadObservation(checks, options.Load)
		if err != nil {
			return nil, err
		}
		added = loaded.plan
	}
	return recorded.Replay(ctx, withDefaults(options.Load).Methods, added, options.Checks.Expect, options.ReportDir)
}

// History returns the life of each recorded object that matches, with its Events and its children's milestones, and when the run started.
// The Kind may be in any case or in its plural, and an empty Cluster or Namespace matches any.
// With [recording.ErrCut], the histories go as far as the recording does.
func History(ctx context.Context, dir string, object reports.Object) ([]reports.History, reports.Run, error) {
	recorded, err := runner.OpenRecorded(dir)
	if err != nil {
		return nil, reports.Run{}, err
	}
	defer recorded.File.Close()
	inquiry := recording.Inquiry{Objects: []reports.Object{object}, Children: true}
	histories, err := recording.Histories(ctx, recorded.File, recorded.Report, inquiry)
	if len(histories) == 0 && (err == nil || errors.Is(err, recording.ErrCut)) {
		err = fmt.Errorf("it has no %s: only what a measurement watched, a process wrote, or the scenario's record named, is recorded", object)
	}
	if err != nil {
		err = fmt.Errorf("%s: %w", recorded.File.Name(), err)
	}
	// A recording from before the redactor may hold a credential.
	return redact.Copy(nil, histories), recorded.Report.Run, err
}
