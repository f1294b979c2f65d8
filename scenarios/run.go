package scenarios

import (
	"context"
	"errors"
	"io"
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
type RunOptions struct {
	// Cluster takes the place of the scenario's first cluster, and Clusters of those that it names.
	// The run cleans up after itself in them, and does not close them.
	Cluster  clusters.Cluster
	Clusters map[string]clusters.Cluster
	// Provider holds the machine's settings. Its KeepAs and Progress give way to Keep and Log.
	Provider clusters.Options
	// ReportDir gets report.json, junit.xml, report.html and commands' output. It must not hold a report yet.
	ReportDir string
	// Timeout, if set, cuts the run short as the end of its context does. Teardown and clean-up come on top.
	Timeout time.Duration
	// CleanupTimeout replaces the scenario's deleteNamespaceTimeout.
	CleanupTimeout time.Duration
	// Keep leaves the run's clusters and objects in place. Faults are undone all the same.
	Keep bool
	// FailOnSkip fails a run in which a measurement, or a part of one, is skipped.
	FailOnSkip bool
	// Record says whether ReportDir gets a recording: "on", "off", or by default "auto", which is on unless a cluster is an existing one.
	Record string
	// RecordLimit is the size in bytes at which the recording ends. Default: 1 GiB.
	RecordLimit int64
	// PrometheusURL is the server that Prometheus queries go to.
	PrometheusURL string
	// Prometheus starts one on this machine for the run, unless there is a PrometheusURL. It scrapes every PrometheusInterval. Default: 5s.
	Prometheus         bool
	PrometheusInterval time.Duration
	// AllowSkip names the methods whose limits may go unjudged. In a run with a Prometheus, any other's make it inconclusive.
	AllowSkip []string
	// MetricsAddr, if set, is where live values are served, at /metrics. With no host, that is on loopback.
	MetricsAddr string
	// Workers, if above zero, is how many pods send the phases, requests and churn of the first cluster, in place of this process.
	// WorkerImage holds this version of Plimsoll. It is a name or, for a kind cluster, an archive that ends in .tar.
	// WorkerContext, if set, is the kubeconfig context of another cluster for them to run in.
	Workers       int
	WorkerImage   string
	WorkerContext string
	// CommandOutput, if set, gets a copy of commands' output.
	CommandOutput io.Writer
	// Log is told what has happened, and Status what is going on, a line at a time. Calls never overlap. Both may be nil.
	Log    func(line string)
	Status func(line string)
}

// Run runs a scenario and cleans up. If ctx ends, it still gathers, tears down, reports and cleans up.
//
// A failed run is a verdict, not an error. An error with no report means bad options, with nothing touched.
// An error with a report means that a cluster could not be had, or that the report could not be saved.
func Run(ctx context.Context, scenario *Scenario, options RunOptions) (*reports.Report, error) {
	return runner.Run(ctx, scenario.plan, runner.Options(options))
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
	planned.Dir, planned.Namespace.Number, planned.ChaosMonkey = "", 0, steps.ChaosMonkey{}
	planned.Setup, planned.Steps, planned.Teardown = nil, nil, nil
	step := &plan.Step{Cluster: planned.Clusters[0].Name}
	switch {
	case window.For < 0 || window.For > 0 && len(window.Command) > 0:
		return nil, errors.New("observe either for a time above zero, or around a command")
	case len(window.Command) > 0:
		step.Name, step.Action = "run "+filepath.Base(window.Command[0]), &steps.Exec{Command: slices.Clone(window.Command)}
		planned.Steps = append(planned.Steps, step)
	case window.For > 0:
		step.Name, step.Action = "observe for "+window.For.String(), steps.Sleep(window.For)
		planned.Steps = append(planned.Steps, step)
	}
	return runner.Run(ctx, &planned, runner.Options(options))
}

// CleanupOptions say how to clean up after a run.
type CleanupOptions struct {
	// Cluster is an existing cluster to clean, in place of the first one in the run's record.
	// With it, a run that left no record on this machine is cleaned up by its label alone.
	Cluster *clusters.Spec
	// Provider holds the machine's settings. Records are kept in its CacheDir.
	Provider clusters.Options
	// Timeout bounds the wait until objects are gone. Default: 10 minutes.
	Timeout time.Duration
	// Log is told what has happened, a line at a time. It may be nil.
	Log func(line string)
}

// Cleanup undoes the faults of a run that was killed, and removes its objects and nothing else.
// It refuses a run that is still going on, and may be repeated. It returns what it could not remove.
func Cleanup(ctx context.Context, runID string, options CleanupOptions) (left []string, err error) {
	return runner.Cleanup(ctx, runID, runner.CleanupOptions(options))
}

// Uncleaned lists the runs on this machine that have ended and left something for [Cleanup].
// Each has only its ID, Scenario and Started.
func Uncleaned(options clusters.Options) ([]reports.Run, error) { return runner.Uncleaned(options) }
