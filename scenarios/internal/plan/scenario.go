// Package plan turns what a scenario file says, a [File], into the plan that is run, a [Scenario].
// It inlines modules, has each step checked by its kind, and works out when each measurement starts and is gathered.
// It never reaches a cluster.
package plan

import (
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/prometheus"
	"github.com/plimsoll/plimsoll/internal/redact"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/scenarios/internal/claims"
	"github.com/plimsoll/plimsoll/scenarios/internal/ignore"
	"github.com/plimsoll/plimsoll/scenarios/internal/source"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

// APIVersion is the value of apiVersion that makes a file strict.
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
	// Variables are those that the templates read, each with its default as written.
	Variables map[string]string
	// Values are the template variables that were set from outside, with credentials withheld.
	Values map[string]string
	// Warnings are ready to print.
	Warnings []string
	// Redactor knows the secrets that the scenario was given. All that a run prints or writes goes through it.
	Redactor *redact.Redactor
	// Claims are all that has to happen before a run can pass.
	Claims claims.List
	// Skips are the measurements, or parts of them, that will not be measured.
	Skips []Skip
	// Monitors are for a Prometheus that the run starts.
	Monitors []prometheus.Monitor

	// Clusters has at least one entry, each with a Name and a Provider. The first is the default.
	Clusters []clusters.Spec
	// PeakPods has, for each of Clusters, the most pods that the phases ask of it at one time.
	PeakPods []int

	Requires    []string
	Namespace   steps.Namespaces
	ChaosMonkey steps.ChaosMonkey
	Record      []Recorded
	// Ignore and Patience are for an exploration.
	Ignore   ignore.Rules
	Patience time.Duration

	// These are carried out in this order.
	Setup []*Step
	// Starts start the top-level measurements.
	Starts []*Call
	Steps  []*Step
	// FinalGathers gather the top-level measurements, and those that would otherwise go unreported.
	// A run that ends early makes [Scenario.GathersAfter] in their place.
	FinalGathers []*Call
	Teardown     []*Step
	// TeardownGathers gather the measurements that teardown starts and leaves unreported.
	TeardownGathers []*Call

	// earlyGathers serves only [Scenario.GathersAfter], and file only [Scenario.Expanded].
	earlyGathers []earlyGather
	file         *File
}

// Step is a checked step. It has either an Action or Calls.
type Step struct {
	At            Position
	Name, Cluster string
	Action        steps.Action
	// Calls are made side by side.
	Calls []*Call
	// Fatal ends the run if the Action fails, even in a file that is not strict.
	Fatal bool
}

// AllSteps lists the steps in the order in which they run.
func (s *Scenario) AllSteps() []*Step { return slices.Concat(s.Setup, s.Steps, s.Teardown) }

// Calls lists every mention of a measurement in the file.
func (s *Scenario) Calls() []*Call {
	calls := slices.Clone(s.Starts)
	for _, step := range s.AllSteps() {
		calls = append(calls, step.Calls...)
	}
	return calls
}

// ClusterIndex returns the index in Clusters of the cluster with that name, or -1.
func (s *Scenario) ClusterIndex(name string) int {
	return slices.IndexFunc(s.Clusters, func(spec clusters.Spec) bool { return spec.Name == name })
}

// Expanded returns the scenario as a file would hold it, with templates run, modules inlined and defaults filled in.
// Secrets are withheld.
func (s *Scenario) Expanded() *userfile.Node {
	return source.Redacted(s.Redactor, userfile.Encode(s.file))
}
