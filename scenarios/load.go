package scenarios

import (
	"embed"
	"io/fs"
	"slices"

	_ "github.com/plimsoll/plimsoll/examples/shop" // the operator that the bundled scenario of that name starts
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
)

// Scenario is a checked and expanded scenario, ready to run.
type Scenario struct {
	plan *plan.Scenario
}

// LoadOptions are what a scenario is given from outside. The zero value will do.
// Its Methods default to [Methods], and its Bundled to the scenarios that come with Plimsoll.
type LoadOptions = plan.Options

// ErrWarned marks the error that [LoadOptions.StrictWarnings] makes of warnings.
var ErrWarned = plan.ErrWarned

// Load reads a scenario from a file, or by a bundled scenario's name, and checks all that can be checked
// without a cluster. Unless it comes from CountNodes, an error means bad input, and names file and line.
func Load(pathOrName string, options LoadOptions) (*Scenario, error) {
	planned, err := plan.Load(pathOrName, withDefaults(options))
	if err != nil {
		return nil, err
	}
	if err := planned.CheckLikelyProviders(); err != nil {
		return nil, err
	}
	return &Scenario{plan: planned}, nil
}

// Observation says what to measure when there is no load to make.
type Observation = plan.Observation

// LoadObservation returns a scenario of top-level measurements only: no steps and no namespaces.
func LoadObservation(observation Observation, options LoadOptions) (*Scenario, error) {
	planned, err := plan.LoadObservation(observation, withDefaults(options))
	if err != nil {
		return nil, err
	}
	return &Scenario{plan: planned}, nil
}

func withDefaults(options LoadOptions) LoadOptions {
	if options.Methods == nil {
		options.Methods = Methods()
	}
	if options.Bundled == nil {
		options.Bundled = bundledFiles()
	}
	return options
}

// Name is the scenario's name.
func (s *Scenario) Name() string { return s.plan.Redactor.Text(s.plan.Name) }

// Clusters returns the clusters that the scenario runs on, the default one first.
func (s *Scenario) Clusters() []clusters.Spec { return slices.Clone(s.plan.Clusters) }

// Warnings returns what was odd in the input, but not wrong.
func (s *Scenario) Warnings() []string { return slices.Clone(s.plan.Warnings) }

//go:embed bundled
var embedded embed.FS

// bundledFiles holds a folder for each bundled scenario.
func bundledFiles() fs.FS {
	files, _ := fs.Sub(embedded, "bundled") // the name is valid
	return files
}
