package plan

import (
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

// RealNodes is the entry of `requires` that refuses a cluster whose pods are all simulated.
const RealNodes = "realNodes"

// File is the top level of a scenario file, as it is written.
type File struct {
	At          Position `json:"-"`
	APIVersion  string   `json:"apiVersion"  doc:"plimsoll/v1 makes the file strict. Without it, the file is read as ClusterLoader2 would."`
	Name        string   `json:"name"        doc:"What reports call the scenario. Default: the file's name."`
	Description string   `json:"description" doc:"What the scenario is for."`

	Clusters    []*Cluster         `json:"clusters"    doc:"The clusters to run on. The first is the default, and flags override it."`
	Requires    []string           `json:"requires"    doc:"realNodes refuses the local cluster, whose pods run no containers."`
	Namespace   steps.Namespaces   `json:"namespace"   doc:"The namespaces that the run makes."`
	TuningSets  []*steps.TuningSet `json:"tuningSets"  doc:"Named paces for phases."`
	ChaosMonkey steps.ChaosMonkey  `json:"chaosMonkey" doc:"Random node failures."`

	Record []*Recorded `json:"record" doc:"Objects to record beside those that the measurements watch, for replay and history."`

	Explore *Explore `json:"explore" doc:"Settings for plimsoll explore. A run does not read them."`

	Setup        []*WrittenStep        `json:"setup"        doc:"Steps that run before the measurements start."`
	Measurements []*WrittenMeasurement `json:"measurements" doc:"Started before the first step, and gathered after the last."`
	Steps        []*WrittenStep        `json:"steps"        doc:"Run one after another."`
	Teardown     []*WrittenStep        `json:"teardown"     doc:"Steps that always run last."`

	Dependencies          []*steps.Dependency `json:"dependencies"          doc:"ClusterLoader2's add-ons. Simulated nodes play its driver for dynamic resource allocation."`
	AutomanagedNamespaces int                 `json:"automanagedNamespaces" doc:"The old name of namespace.number."`
}

// sections returns the lists of steps, in the order in which they run.
func (f *File) sections() []*[]*WrittenStep {
	return []*[]*WrittenStep{&f.Setup, &f.Steps, &f.Teardown}
}

// WrittenStep is a step as a file writes it.
type WrittenStep struct {
	At      Position        `json:"-"`
	Source  userfile.Source `json:"-"`
	Name    string          `json:"name" doc:"What progress and the report call the step."`
	Cluster string          `json:"cluster" doc:"The cluster to act on. Default: the first."`

	steps.Kinds
	Measurements []*WrittenMeasurement `json:"measurements" doc:"Start or gather measurements, side by side."`
	Module       *Module               `json:"module" doc:"Put the steps of another file here."`
}

// Module is the `module` step.
type Module struct {
	Path   string         `json:"path" doc:"A templated file with steps, from the scenario's folder."`
	Params map[string]any `json:"params" doc:"Variables for that file. They do not reach its own modules or object templates."`
}

// Cluster is an entry of `clusters`.
type Cluster struct {
	At Position `json:"-"`
	clusters.Spec
}

// WrittenMeasurement is a measurement as a file writes it. The loader makes a [Call] of each instance.
type WrittenMeasurement struct {
	At         Position           `json:"-"`
	Source     userfile.Source    `json:"-"`
	Method     string             `json:"method"     doc:"What to measure."`
	Identifier string             `json:"identifier" doc:"Tells apart measurements of one method. Default: the method."`
	Cluster    string             `json:"cluster"    doc:"The cluster to measure. Default: the step's."`
	Action     string             `json:"action"     doc:"start or gather, here or in params. With neither, the measurement is started and gathered in one."`
	Params     *userfile.Node     `json:"params"     doc:"The method's settings. Those given at gather override the start's."`
	Expect     Expectations       `json:"expect"     doc:"Lines such as startup.p99 < 5s. Each replaces the default rule on its metric."`
	Instances  []*WrittenInstance `json:"instances"  doc:"Several measurements that share these params, in place of identifier."`
}

// WrittenInstance is one of several measurements that share params.
type WrittenInstance struct {
	At         Position       `json:"-"`
	Identifier string         `json:"identifier" doc:"Tells it apart from the others."`
	Params     *userfile.Node `json:"params"     doc:"Settings that override the shared ones."`
}

// Expectations are the lines of an `expect`.
type Expectations []*userfile.Node

// DecodeNode takes a list, or a single line.
func (e *Expectations) DecodeNode(n *userfile.Node) error {
	if n.Kind == userfile.List {
		*e = n.Children
	} else {
		*e = Expectations{n}
	}
	return nil
}

// moduleFile is the top level of a module.
type moduleFile struct {
	APIVersion string         `json:"apiVersion"`
	Name       string         `json:"name"`
	Steps      []*WrittenStep `json:"steps"`
}
