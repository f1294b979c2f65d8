package format

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/scenarios/internal/expand"
)

const (
	// defaultNodes is .Nodes where nothing gives it.
	defaultNodes = 3
	maxProblems  = 20
	maxWarnings  = 100
)

// loader is the state of one load.
type loader struct {
	options                        Options
	folder                         folder
	strict, observing, bundledOnly bool
	root                           *userfile.Node

	// outside holds the variables that the user set, and globals all that every template sees.
	outside, globals map[string]any
	untrusted        []string
	// first is the default cluster, with the flags applied.
	first clusters.Spec
	// nodes is nil until a template has needed it.
	nodes  *int
	random *rand.Rand
	// seeded is set once the scenario or a module has used a Rand function.
	seeded, randomPrefix bool

	// These are kept by file.
	templates map[string]*expand.Template
	renderers map[string]*renderer
	manifests map[string][]*Object

	// These count toward limits.
	budget                                 expand.Budget
	scenarioValues, manifestValues         userfile.Budget
	modules, steps, entries, manifestBytes int

	// These follow the steps in order.
	bundles map[bundleKey]bundleState
	running map[callKey]*started
	skipped map[Skip]bool
	samples []byte
	secrets []string
	leftOut []string

	scenario *Scenario
	problems []error
	warnings []string
}

// Load reads a scenario from a file, or by a bundled name, and checks it.
func Load(pathOrName string, options Options) (*Scenario, error) {
	return load(pathOrName, options, nil)
}

// load lets edit change the file, once it is decoded. With an edit, pathOrName may be empty.
func load(pathOrName string, options Options, edit func(*loader, *File) error) (*Scenario, error) {
	for options.Seed == 0 {
		options.Seed = rand.Int64N(1 << 53) // which a JSON number holds exactly
	}
	l := &loader{options: options}
	if err := l.run(pathOrName, edit); err != nil {
		return nil, err
	}
	digested := l
	if l.seeded {
		options.Seed = 1
		if again := (&loader{options: options, nodes: l.nodes}); again.run(pathOrName, edit) == nil {
			digested = again
		}
	}
	l.scenario.Digest = digested.digest()
	return l.scenario, nil
}

func (l *loader) run(pathOrName string, edit func(*loader, *File) error) error {
	l.templates, l.manifests = map[string]*expand.Template{}, map[string][]*Object{}
	l.scenarioValues.Limit, l.manifestValues.Limit = MaxScenarioValues, MaxManifestValues
	l.skipped = map[Skip]bool{}
	l.renderers = map[string]*renderer{}
	l.bundles, l.running = map[bundleKey]bundleState{}, map[callKey]*started{}
	l.random = rand.New(rand.NewPCG(uint64(l.options.Seed), 0))
	s := &Scenario{Path: pathOrName, Seed: l.options.Seed, file: &File{Namespace: Namespaces{Delete: true}}}
	l.scenario = s
	if err := l.readVariables(); err != nil {
		return err
	}
	if pathOrName != "" || edit == nil {
		if err := l.readScenario(pathOrName); err != nil {
			return err
		}
	}
	if edit != nil {
		if err := edit(l, s.file); err != nil {
			return err
		}
	}
	for _, steps := range []*[]*Step{&s.file.Setup, &s.file.Steps, &s.file.Teardown} {
		var err error
		if *steps, err = l.inline(*steps, nil); err != nil {
			return err
		}
	}
	for _, name := range l.options.SkipSteps {
		if !slices.Contains(l.leftOut, name) {
			l.warn(fmt.Errorf("--skip-steps %s matches no step", name))
		}
	}
	if l.resolve(); len(l.problems) > 0 {
		return errors.Join(l.problems...)
	}
	if l.nodes != nil {
		if s.Nodes = *l.nodes; s.Clusters[0].Provider != clusters.Existing {
			s.Clusters[0].Nodes = cmp.Or(s.Clusters[0].Nodes, s.Nodes)
		}
	}
	l.recordValues(s)
	s.Strict, s.Warnings = l.strict, l.warnings
	return nil
}

func (l *loader) readScenario(pathOrName string) error {
	var file string
	var err error
	if l.folder, file, err = locate(pathOrName, l.options.Bundled, l.bundledOnly); err != nil {
		return err
	}
	s := l.scenario
	if l.folder.bundled == nil {
		if s.Dir, err = filepath.Abs(l.folder.dir); err != nil {
			return err
		}
	}
	t, err := l.template(file)
	if err != nil {
		return err
	}
	if err := l.probe(t, file); err != nil {
		return err
	}
	root, err := l.document(t, file, nil)
	if err != nil {
		return err
	}
	if err := overwrite(root, l.options.Overwrite); err != nil {
		return err
	}
	l.root, s.file.At = root, root.At
	if err := l.decode(root, s.file); err != nil {
		return err
	}
	s.file.Name = cmp.Or(s.file.Name, strings.TrimSuffix(filepath.Base(pathOrName), filepath.Ext(pathOrName)))
	return nil
}

// probe renders the scenario on trial, to learn what the real render depends on:
// whether the file is strict, and its first cluster, which decides .Nodes.
func (l *loader) probe(t *expand.Template, file string) error {
	guesses := []int{defaultNodes, 100, 5000} // a template may divide by a share of the nodes
	if _, reads := t.Variables[nodesVariable]; !reads || l.options.Cluster.Nodes > 0 {
		guesses = []int{l.options.Cluster.Nodes}
	}
	trial := &loader{folder: l.folder, globals: l.globals, untrusted: l.untrusted, random: rand.New(rand.NewPCG(uint64(l.options.Seed), 0))}
	trial.scenarioValues.Limit = MaxScenarioValues
	var first error
	for _, guess := range guesses {
		trial.nodes = &guess
		root, err := trial.document(t, file, nil)
		if first = cmp.Or(first, err); err != nil {
			continue
		}
		if version := root.GetFold("apiVersion"); !version.IsNull() {
			if l.strict = true; version.Text != APIVersion {
				return version.At.Errorf("apiVersion is %q, but a scenario's is %s", version.Text, APIVersion)
			}
		}
		var listed []clusters.Spec
		if trial.decode(root.GetFold("clusters"), &listed) == nil && len(listed) > 0 {
			l.first = listed[0]
		}
		l.first = l.overridden(l.withPaths(l.first))
		return nil
	}
	return first
}

// settleNodes sets .Nodes: the flag, else an existing cluster's count, else what the file asks for.
func (l *loader) settleNodes() error {
	if l.nodes == nil {
		nodes := cmp.Or(l.first.Nodes, defaultNodes)
		if l.first.Provider == clusters.Existing && l.options.Cluster.Nodes == 0 && l.options.CountNodes != nil {
			var err error
			if nodes, err = l.options.CountNodes(l.first); err != nil {
				return err
			}
		}
		l.nodes = &nodes
	}
	l.globals[nodesVariable] = *l.nodes
	return nil
}

// lenience returns what takes the warnings that are errors in a strict file, and there nil.
func (l *loader) lenience() func(error) {
	if l.strict {
		return nil
	}
	return l.warn
}

// doubt returns err in a strict file, and otherwise warns of it.
func (l *loader) doubt(err error) error {
	if l.strict {
		return err
	}
	l.warn(err)
	return nil
}

func (l *loader) missing(err error) error {
	return l.doubt(fmt.Errorf("%w: set it, or give it a default with DefaultParam", err))
}

func (l *loader) warn(err error) {
	if len(l.warnings) < maxWarnings && !slices.Contains(l.warnings, err.Error()) {
		l.warnings = append(l.warnings, err.Error())
	}
}

// fail records each error that err joins, placed at at if it has no place, and reports whether there was one.
func (l *loader) fail(at Position, err error) bool {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, each := range joined.Unwrap() {
			l.fail(at, each)
		}
	} else if err = at.Wrap(err); err != nil && len(l.problems) < maxProblems &&
		!slices.ContainsFunc(l.problems, func(seen error) bool { return seen.Error() == err.Error() }) {
		l.problems = append(l.problems, err)
	}
	return err != nil
}

func (l *loader) failf(at Position, format string, args ...any) {
	l.fail(at, at.Errorf(format, args...))
}
