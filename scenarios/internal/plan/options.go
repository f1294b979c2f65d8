package plan

import (
	"errors"
	"io/fs"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters"
)

// Options are what a scenario is given from outside.
type Options struct {
	// Methods are the measurements that the scenario may name.
	Methods []framework.Method
	// Bundled holds a folder, with a scenario.yaml in it, for each scenario that is known by name.
	Bundled fs.FS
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
	// Monitors is a folder of ServiceMonitors, PodMonitors and PrometheusRules, for a Prometheus that the run starts.
	Monitors string
	// Warnings are the caller's own, such as of a flag that it ignored. They join the scenario's.
	Warnings []string
	// StrictWarnings refuses a scenario that has warnings.
	StrictWarnings bool
	// BeforeBuild makes a warning of a process's program that is not at its path yet, for a scenario that is only checked.
	BeforeBuild bool
}

// ErrWarned marks the error that [Options.StrictWarnings] makes of warnings.
var ErrWarned = errors.New("warnings count as errors with --strict-warnings")
