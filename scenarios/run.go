package scenarios

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
	"github.com/plimsoll/plimsoll/scenarios/internal/runner"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

// RunOptions say where and how a scenario runs. With the zero value it gets its own clusters, and writes no report files.
type RunOptions = runner.Options

// Run runs a scenario and cleans up. If ctx ends, it still gathers, tears down, reports and cleans up.
//
// A failed run is a verdict, not an error. An error with no report means bad options, with nothing touched.
// An error with a report means that a cluster could not be had, or that the report could not be saved.
func Run(ctx context.Context, scenario *Scenario, options RunOptions) (*reports.Report, error) {
	return runner.Run(ctx, scenario.plan, options)
}

// Work is what each of a run's [RunOptions.Workers] does in its pod, until ctx ends.
func Work(ctx context.Context, runID string) error { return runner.Work(ctx, runID) }

// Window is how long an observation lasts. With the zero value, it gathers as soon as it has started.
type Window struct {
	For time.Duration
	// Command, in place of For, is a program and its arguments. It runs in the working directory,
	// with KUBECONFIG set to the first cluster, and its failure fails the run.
	Command []string
}

// Observe is [Run] for a scenario from [LoadObservation], with the window as its only step.
func Observe(ctx context.Context, scenario *Scenario, window Window, options RunOptions) (*reports.Report, error) {
	planned := *scenario.plan
	planned.Dir = ""
	step := &plan.Step{Cluster: planned.Clusters[0].Name}
	switch {
	case len(planned.AllSteps()) > 0:
		return nil, errors.New("observe takes a scenario from LoadObservation, which has no steps")
	case window.For < 0 || window.For > 0 && len(window.Command) > 0:
		return nil, errors.New("observe either for a time above zero, or around a command")
	case len(window.Command) > 0:
		step.Name, step.Action = "run "+filepath.Base(window.Command[0]), &steps.Exec{Command: slices.Clone(window.Command)}
	case window.For > 0:
		step.Name, step.Action = "observe for "+window.For.String(), steps.Sleep(window.For)
	}
	if step.Action == nil {
		return runner.Run(ctx, &planned, options)
	}
	return runner.Run(ctx, planned.Around(step), options)
}

// CleanupOptions say how to clean up after a run.
type CleanupOptions = runner.CleanupOptions

// Cleanup undoes the faults of a run that was killed, and removes its objects and nothing else.
// It refuses a run that is still going on, and may be repeated. It returns what it could not remove.
func Cleanup(ctx context.Context, runID string, options CleanupOptions) (left []string, err error) {
	return runner.Cleanup(ctx, runID, options)
}

// Uncleaned lists the runs on this machine that have ended and left something for [Cleanup].
// Each has only its ID, Scenario and Started.
func Uncleaned(options clusters.Options) ([]reports.Run, error) { return runner.Uncleaned(options) }
