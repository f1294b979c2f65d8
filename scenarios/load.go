package scenarios

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
	"github.com/plimsoll/plimsoll/scenarios/internal/runner"
)

// Scenario is a checked and expanded scenario, ready to run.
type Scenario struct {
	plan *plan.Scenario
}

// LoadOptions are what a scenario is given from outside. The zero value will do.
type LoadOptions struct {
	// Methods are the measurements that the scenario may name. Default: [Methods].
	Methods []framework.Method
	// Cluster's non-zero fields override those of the scenario's first cluster. Its Nodes is also .Nodes.
	Cluster clusters.Spec
	// CountNodes gives .Nodes for an existing cluster. It is called at most once, and only if a template needs it.
	CountNodes func(clusters.Spec) (int, error)
	// Overrides are YAML files of variables. Later ones win.
	Overrides []string
	// Environ is the environment, as from os.Environ. Its CL2_ variables win over Overrides.
	Environ []string
	// Set holds KEY=VALUE variables, which win over all others.
	Set []string
	// Seed decides the Rand functions and the default namespace prefix. Zero picks one.
	Seed int64
	// ImageRegistry is .ImageRegistry. Default: registry.k8s.io.
	ImageRegistry string
	// SkipSteps names steps to leave out.
	SkipSteps []string
	// Overwrite holds settings such as Namespace.Prefix=x, which replace the file's.
	Overwrite []string
	// Monitors is a folder of ServiceMonitors, PodMonitors and PrometheusRules, for [RunOptions.Prometheus].
	Monitors string
	// Warnings are the caller's own, such as of a flag that it ignored. They join the scenario's.
	Warnings []string
	// StrictWarnings refuses a scenario that has warnings.
	StrictWarnings bool
}

// ErrWarned marks the error that [LoadOptions.StrictWarnings] makes of warnings.
var ErrWarned = errors.New("warnings count as errors with --strict-warnings")

// Load reads a scenario from a file, or by a bundled scenario's name, and checks all that can be checked
// without a cluster. Unless it comes from CountNodes, an error means bad input, and names file and line.
func Load(pathOrName string, options LoadOptions) (*Scenario, error) {
	planned, err := plan.Load(pathOrName, options.forFormat())
	if err == nil {
		err = runner.CheckProviders(planned)
	}
	return options.loaded(planned, err)
}

// Observation says what to measure when there is no load to make.
type Observation struct {
	// Scenario, if set, is a file or a bundled name. Only its clusters and top-level measurements are used.
	Scenario string
	// Measure adds measurements, each METHOD or METHOD:key=value,key=value.
	Measure []string
	// Expect adds expectations. Each goes to every measurement that has its metric.
	Expect []string
}

// LoadObservation returns a scenario of top-level measurements only: no steps and no namespaces.
func LoadObservation(observation Observation, options LoadOptions) (*Scenario, error) {
	return options.loaded(plan.LoadObservation(plan.Observation(observation), options.forFormat()))
}

func (o LoadOptions) loaded(planned *plan.Scenario, err error) (*Scenario, error) {
	if err != nil {
		return nil, err
	} else if o.StrictWarnings && len(planned.Warnings) > 0 {
		return nil, fmt.Errorf("%s\n%w", strings.Join(planned.Warnings, "\n"), ErrWarned)
	}
	return &Scenario{plan: planned}, nil
}

func (o LoadOptions) forFormat() plan.Options {
	if o.Methods == nil {
		o.Methods = Methods()
	}
	return plan.Options{
		Bundled: bundledFiles(), Methods: o.Methods, Cluster: o.Cluster, CountNodes: o.CountNodes,
		Overrides: o.Overrides, Environ: o.Environ, Set: o.Set, Seed: o.Seed,
		ImageRegistry: o.ImageRegistry, SkipSteps: o.SkipSteps, Overwrite: o.Overwrite, Warnings: o.Warnings, Monitors: o.Monitors,
	}
}

// Name is the scenario's name.
func (s *Scenario) Name() string { return s.plan.Name }

// Clusters returns the clusters that the scenario runs on, the default one first.
func (s *Scenario) Clusters() []clusters.Spec {
	return append([]clusters.Spec(nil), s.plan.Clusters...)
}

// Warnings returns what was odd in the input, but not wrong.
func (s *Scenario) Warnings() []string { return append([]string(nil), s.plan.Warnings...) }

//go:embed bundled
var embedded embed.FS

// bundledFiles holds a folder for each bundled scenario.
func bundledFiles() fs.FS {
	files, _ := fs.Sub(embedded, "bundled") // the name is valid
	return files
}
