package plan

import (
	"io/fs"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters"
)

// Options are scenarios.LoadOptions, where each is explained, and the bundled scenarios.
type Options struct {
	// Bundled holds a folder for each bundled scenario, with a scenario.yaml in it. It may be nil.
	Bundled       fs.FS
	Methods       []framework.Method
	Cluster       clusters.Spec
	CountNodes    func(clusters.Spec) (int, error)
	Overrides     []string
	Environ       []string
	Set           []string
	Seed          int64
	ImageRegistry string
	SkipSteps     []string
	Overwrite     []string
	Monitors      string
	Warnings      []string
}
