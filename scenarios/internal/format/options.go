package format

import (
	"io/fs"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters"
)

// Options are what a scenario is given from outside.
type Options struct {
	// Bundled holds a folder for each bundled scenario, with a scenario.yaml in it. It may be nil.
	Bundled fs.FS
	// Methods are the measurements that the scenario may name.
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
}
