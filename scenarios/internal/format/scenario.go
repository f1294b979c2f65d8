// Package format turns a scenario file into a checked, fully expanded [Scenario].
// It renders templates, inlines modules and resolves measurements, and never reaches a cluster.
package format

import (
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/reports"
)

// APIVersion is the first line's value that makes a file strict.
const APIVersion = "plimsoll/v1"

// Position is a place in a user's file.
type Position = userfile.Position

// Scenario is a loaded scenario. Every default is filled in, and every name refers to something.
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
	// Values are the template variables that were set from outside.
	Values map[string]string
	// Warnings are ready to print.
	Warnings []string
	// Skips are the measurements, or parts of them, that will not be measured.
	Skips []Skip

	// Clusters has at least one entry, each with a Name and a Provider. The first is the default.
	Clusters    []clusters.Spec
	Requires    []string
	Namespace   Namespaces
	TuningSets  []*TuningSet
	ChaosMonkey ChaosMonkey

	Setup []*Step
	// Measurements start after Setup and are gathered after Steps. Their Action is [Once].
	Measurements []*Call
	Steps        []*Step
	Teardown     []*Step

	// Variables are those that its templates read, each with its default as written.
	Variables map[string]string

	file *File
}

// Skip is something that a scenario asks for and Plimsoll does not measure.
type Skip struct {
	At                 Position
	Method, Identifier string
	Reason             string
}

// Namespaces says which namespaces the run makes: Prefix-1 to Prefix-Number, on every cluster.
type Namespaces struct {
	Number         int           `json:"number"                      doc:"How many namespaces to make. Default: 1."`
	Prefix         string        `json:"prefix"                      doc:"They are named PREFIX-1, PREFIX-2 and so on. Default: test- and six random characters."`
	Delete         bool          `json:"deleteAutomanagedNamespaces" render:"always" doc:"Delete them after the run. Default: true."`
	EnableExisting bool          `json:"enableExistingNamespaces"    doc:"Use a namespace that is already there. It is never deleted."`
	DeleteTimeout  time.Duration `json:"deleteNamespaceTimeout"      doc:"How long to wait until they are gone. Default: 10m."`
	DeleteStale    bool          `json:"deleteStaleNamespaces"       doc:"Ignored, with a warning."`
}

// Names lists the namespaces.
func (n Namespaces) Names() []string { return numbered(n.Prefix, 1, n.Number) }

// ChaosMonkey stops random nodes while the steps run.
type ChaosMonkey struct {
	NodeFailure   *NodeFailure   `json:"nodeFailure"   doc:"Stops random nodes while the steps run."`
	ExcludedNodes map[string]any `json:"excludedNodes" doc:"Its keys are the names of nodes to spare."`
}

// NodeFailure is the chaos monkey's schedule.
type NodeFailure struct {
	At                Position      `json:"-"`
	FailureRate       float64       `json:"failureRate"       doc:"The share of nodes to stop each time, from 0 to 1, rounded up."`
	Interval          time.Duration `json:"interval"          doc:"The time between failures."`
	JitterFactor      float64       `json:"jitterFactor"      doc:"Each interval is longer by a random share of up to this."`
	SimulatedDowntime time.Duration `json:"simulatedDowntime" doc:"How long the nodes stay down."`
}

// The values of [Call.Action] that every method takes. Any other is one of Method.Actions.
const (
	// Once builds a new measurement, starts it and gathers it. It shares no state with other calls.
	Once = ""
	// Start starts the measurement, and does nothing if it is running.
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
}
