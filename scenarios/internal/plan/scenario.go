// Package plan turns what a scenario file says, a [File], into the plan that is run, a [Scenario].
// It inlines modules, resolves measurements and has each step checked by its kind. It never reaches a cluster.
package plan

import (
	"slices"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/prometheus"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

// APIVersion is the first line's value that makes a file strict.
const APIVersion = "plimsoll/v1"

// Position is a place in a user's file.
type Position = userfile.Position

// Scenario is the plan of a run. Every default is filled in, and every name refers to something.
type Scenario struct {
	Name        string
	Description string
	// Path is the file, or a bundled scenario's name.
	Path string
	// Dir is the file's folder on disk, where commands run. It is empty for a bundled scenario.
	Dir string
	// Strict files end at a failed step. Others go on, as in ClusterLoader2.
	Strict bool
	// Digest identifies the work asked for. It does not depend on the seed or on where the files are.
	Digest string
	Seed   int64
	// Nodes is the templates' .Nodes.
	Nodes int
	// Values are the template variables that were set from outside, with credentials withheld.
	Values map[string]string
	// Warnings are ready to print.
	Warnings []string
	// Skips are the measurements, or parts of them, that will not be measured.
	Skips []Skip
	// Monitors are for a Prometheus that the run starts.
	Monitors []prometheus.Monitor

	// Clusters has at least one entry, each with a Name and a Provider. The first is the default.
	Clusters    []clusters.Spec
	Requires    []string
	Namespace   steps.Namespaces
	ChaosMonkey steps.ChaosMonkey
	Record      []Recorded

	Setup []*Step
	// Measurements start after Setup and are gathered after Steps. Their Action is [Once].
	Measurements []*Call
	Steps        []*Step
	Teardown     []*Step

	// Variables are those that its templates read, each with its default as written.
	Variables map[string]string

	// file serves only [Scenario.Expanded].
	file *File
}

// Step is a checked step. It has either an Action or Measurements.
type Step struct {
	At            Position
	Name, Cluster string
	Action        steps.Action
	Measurements  []*Call
}

// AllSteps lists the steps in the order in which they run.
func (s *Scenario) AllSteps() []*Step { return slices.Concat(s.Setup, s.Steps, s.Teardown) }

// Expanded returns the scenario as a file would hold it, with templates run, modules inlined and defaults filled in.
func (s *Scenario) Expanded() *userfile.Node { return userfile.Encode(s.file) }

// Skip is something that a scenario asks for and Plimsoll does not measure.
type Skip struct {
	At                 Position
	Method, Identifier string
	Reason             string
	// Limit says that the skip is of a part that has a limit of its own.
	Limit bool
}

// The values of [Call.Action] that every method takes. Any other is one of Method.Actions.
const (
	// Once builds a new measurement, starts it and gathers it. It shares no state with other calls.
	Once = ""
	// Start starts the measurement, and does nothing if it is running, unless [Call.Anew] is set.
	Start = "start"
	// Gather gathers the measurement, and starts it first if it is not running.
	Gather = "gather"
	// Stop, for a method that has this action, also ends the measurement: a later Start builds a new one.
	Stop = "stop"
)

// Call is one mention of a measurement. State is kept by method name, Identifier and Cluster.
type Call struct {
	At Position
	// Method may have Skip set. Config is then nil.
	Method     framework.Method
	Identifier string
	Cluster    string
	Action     string
	// Config is for Method.New, Gather and Act. After a start, it holds the start's params overridden by this call's.
	Config any
	// Expect is for the gather, and includes what the start expected.
	Expect []reports.Expectation
	// Anew is set for a start that ends the measurement of the same name.
	Anew bool
	// limited is set for a skipped method that was given a limit.
	limited bool
}
