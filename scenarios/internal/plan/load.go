package plan

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/internal/redact"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/scenarios/internal/claims"
	"github.com/plimsoll/plimsoll/scenarios/internal/source"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

// defaultNodes is .Nodes where nothing gives it.
const defaultNodes = 3

// loader is the state of one load.
type loader struct {
	*source.Reader
	options Options
	// observing is set for a scenario that makes no load, and bundledOnly where a name can never mean a file.
	observing, bundledOnly bool

	// root and file are what the scenario says, and scenario is the plan made of it.
	root     *userfile.Node
	file     *File
	scenario *Scenario

	// first is the default cluster, with the flags applied.
	first clusters.Spec
	// nodes is nil until a template has needed it.
	nodes *int
	// modules and steps count toward their limits.
	modules, steps int
	// leftOut names the steps that the options have removed.
	leftOut []string

	// These follow the steps in order.
	state       steps.State
	lifecycles  *lifecycles
	skipped     map[Skip]bool
	limitClaims map[limitLine]*claims.Claim
}

func newLoader(options Options) *loader {
	l := &loader{
		Reader:      source.NewReader(options.Seed),
		options:     options,
		file:        &File{Namespace: steps.Namespaces{Delete: true}},
		skipped:     map[Skip]bool{},
		limitClaims: map[limitLine]*claims.Claim{},
	}
	l.Warnings, l.ClusterFlag = slices.Clone(options.Warnings), options.Cluster.Provider
	l.BeforeBuild = options.BeforeBuild
	l.Misplaced = misplacedKeys(options.Methods)
	l.scenario = &Scenario{Seed: options.Seed, Redactor: l.Redactor, file: l.file}
	l.lifecycles = &lifecycles{loader: l, open: map[Key]*lifecycle{}}
	return l
}

// Load reads a scenario from a file, or by a bundled name, and checks it.
func Load(pathOrName string, options Options) (*Scenario, error) {
	return load(options, func(l *loader) error { return l.readScenario(pathOrName) })
}

// load plans the file that read puts into the loader.
func load(options Options, read func(*loader) error) (*Scenario, error) {
	for options.Seed == 0 {
		options.Seed = rand.Int64N(1 << 53) // which a JSON number holds exactly
	}
	l := newLoader(options)
	if err := l.run(read); err != nil {
		return nil, l.Redactor.Error(err)
	}
	scenario := l.scenario
	if options.StrictWarnings && len(scenario.Warnings) > 0 {
		return nil, fmt.Errorf("%s\n%w", strings.Join(scenario.Warnings, "\n"), ErrWarned)
	}
	if l.Seeded { // the digest is that of seed 1, so that runs with other seeds can be compared
		options.Seed = 1
		again := newLoader(options)
		again.nodes = l.nodes
		if again.run(read) == nil {
			scenario.Digest = again.scenario.Digest
		}
	}
	return scenario, nil
}

func (l *loader) run(read func(*loader) error) error {
	o := l.options
	if err := l.ReadVariables(o.Overrides, o.Environ, o.Set, o.ImageRegistry); err != nil {
		return err
	}
	if err := read(l); err != nil {
		return err
	}
	for _, section := range l.file.sections() {
		inlined, err := l.inline(*section, nil)
		if err != nil {
			return err
		}
		*section = inlined
	}
	l.resolve()
	l.readMonitors(o.Monitors)
	if l.Count() > 0 {
		return l.Err()
	}
	l.finishClusters()
	l.checkUnused()
	if l.Count() > 0 {
		return l.Err()
	}

	s := l.scenario
	s.Strict = l.Strict
	s.Variables, s.Values = l.Variables(), l.Values()
	s.Warnings = redact.Copy(l.Redactor, l.Warnings)
	s.Digest = l.digest()
	return nil
}

// digest leaves out the clusters, which a report describes by itself.
func (l *loader) digest() string {
	work := userfile.Encode(l.file)
	work.Remove("clusters")
	work.Remove("description")
	return l.Digest(work)
}

func (l *loader) readScenario(pathOrName string) error {
	file, dir, err := l.Locate(pathOrName, l.options.Bundled, l.bundledOnly)
	if err != nil {
		return err
	}
	l.scenario.Path, l.scenario.Dir = pathOrName, dir
	draft, err := l.draftScenario(file)
	if err != nil {
		return err
	}
	version := draft.Peek("apiVersion")
	l.Strict = version != nil
	if l.Strict && version.Text != APIVersion {
		return version.At.Errorf("apiVersion is %q, but a scenario's is %s", version.Text, APIVersion)
	}
	l.root, l.file.At = draft.Root, draft.Root.At
	if err := l.decodeDraft(draft, l.options.Overwrite, l.file); err != nil {
		return err
	}
	l.file.Name = cmp.Or(l.file.Name, strings.TrimSuffix(filepath.Base(pathOrName), filepath.Ext(pathOrName)))
	return nil
}

// draftScenario renders the scenario's file. The file may read .Nodes, which its own first cluster decides.
// So the first rendering assumes a count, and the file is rendered again if that count was wrong.
func (l *loader) draftScenario(file string) (*source.Draft, error) {
	assumed := cmp.Or(l.options.Cluster.Nodes, defaultNodes)
	readsNodes := false
	l.Nodes = func() (int, error) {
		readsNodes = true
		return assumed, nil
	}
	earlierWarnings := slices.Clone(l.Warnings)
	draft, err := l.Draft(file, nil, true)
	l.Nodes = l.countNodes
	if draft == nil {
		return nil, err
	}
	if err == nil {
		l.first = firstCluster(draft)
	}
	l.first = l.overridden(l.withPaths(l.first))

	nodes := assumed
	if readsNodes {
		counted, countErr := l.countNodes()
		if countErr != nil {
			return nil, cmp.Or(err, countErr)
		}
		nodes = counted
	}
	if nodes == assumed && !draft.Incomplete {
		return draft, err
	}
	l.Rewind()
	l.Warnings = earlierWarnings
	return l.Draft(file, nil, false)
}

// firstCluster returns the zero value if the clusters have a mistake. Decoding the whole file reports that mistake.
func firstCluster(draft *source.Draft) clusters.Spec {
	var listed []clusters.Spec
	lenient := userfile.Decoder{Warn: func(error) {}}
	if err := lenient.Decode(draft.Peek("clusters"), &listed); err != nil || len(listed) == 0 {
		return clusters.Spec{}
	}
	return listed[0]
}

// decodeDraft finishes the scenario or a module, and decodes it with settings on top.
func (l *loader) decodeDraft(draft *source.Draft, settings []string, into any) error {
	for _, section := range []string{"setup", "steps", "teardown"} {
		if list := draft.Root.GetFold(section); list != nil {
			for _, step := range list.Children {
				if err := steps.Prepare(step, draft); err != nil {
					return err
				}
			}
		}
	}
	if err := cmp.Or(draft.Finish(), overwrite(draft.Root, settings)); err != nil {
		return err
	}
	return l.Decode(draft.Root, into)
}
