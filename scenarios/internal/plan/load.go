package plan

import (
	"cmp"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/scenarios/internal/source"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

// defaultNodes is .Nodes where nothing gives it.
const defaultNodes = 3

// loader is the state of one load.
type loader struct {
	*source.Reader
	options                Options
	observing, bundledOnly bool

	// root and file are what the scenario says, and scenario is the plan made of it.
	root     *userfile.Node
	file     *File
	scenario *Scenario

	// first is the default cluster, with the flags applied.
	first clusters.Spec
	// nodes is nil until a template has needed it.
	nodes *int
	// These count toward limits.
	modules, steps int

	// These follow the steps in order.
	memory  steps.Memory
	running map[callKey]*started
	// unstarted are the calls that start a measurement afresh while others of its method run.
	unstarted []unstarted
	skipped   map[Skip]bool
	leftOut   []string
}

func newLoader(options Options) *loader {
	file := &File{Namespace: steps.Namespaces{Delete: true}}
	return &loader{
		Reader: source.NewReader(options.Seed), options: options, file: file, scenario: &Scenario{Seed: options.Seed, file: file},
		running: map[callKey]*started{}, skipped: map[Skip]bool{},
	}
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
	l := newLoader(options)
	if err := l.run(pathOrName, edit); err != nil {
		return nil, err
	}
	if l.Seeded { // the digest is that of seed 1, so that runs with other seeds can be compared
		options.Seed = 1
		again := newLoader(options)
		if again.nodes = l.nodes; again.run(pathOrName, edit) == nil {
			l.scenario.Digest = again.scenario.Digest
		}
	}
	return l.scenario, nil
}

func (l *loader) run(pathOrName string, edit func(*loader, *File) error) error {
	s, o := l.scenario, l.options
	s.Path, l.Warnings, l.ClusterFlag = pathOrName, slices.Clone(o.Warnings), o.Cluster.Provider
	err := l.ReadVariables(o.Overrides, o.Environ, o.Set, o.ImageRegistry)
	if err == nil && (pathOrName != "" || edit == nil) {
		err = l.readScenario(pathOrName)
	}
	if err == nil && edit != nil {
		err = edit(l, l.file)
	}
	for _, section := range l.file.sections() {
		if err == nil {
			*section, err = l.inline(*section, nil)
		}
	}
	if err != nil {
		return err
	}
	l.resolve()
	if l.readMonitors(o.Monitors); l.Count() > 0 {
		return l.Err()
	}
	if l.nodes != nil {
		if s.Nodes = *l.nodes; s.Clusters[0].Provider != clusters.Existing {
			s.Clusters[0].Nodes = cmp.Or(s.Clusters[0].Nodes, s.Nodes)
		}
	}
	for i, entry := range l.file.Clusters {
		entry.Spec = s.Clusters[i]
	}
	s.Variables, s.Values = l.Variables(), l.Values()
	l.warnOfIdle()
	s.Strict, s.Warnings = l.Strict, l.Warnings

	// The digest leaves out the clusters, which a report describes by itself.
	work := s.Expanded()
	work.Remove("clusters")
	work.Remove("description")
	s.Digest = l.Digest(work)
	return nil
}

func (l *loader) readScenario(pathOrName string) error {
	file, dir, err := l.Locate(pathOrName, l.options.Bundled, l.bundledOnly)
	if err != nil {
		return err
	}
	l.scenario.Dir = dir
	draft, err := l.draftScenario(file)
	if err != nil {
		return err
	}
	if version := draft.Peek("apiVersion"); !version.IsNull() {
		if l.Strict = true; version.Text != APIVersion {
			return version.At.Errorf("apiVersion is %q, but a scenario's is %s", version.Text, APIVersion)
		}
	}
	l.root, l.file.At = draft.Root, draft.Root.At
	if err := l.decodeDraft(draft, l.options.Overwrite, l.file); err != nil {
		return err
	}
	l.file.Name = cmp.Or(l.file.Name, strings.TrimSuffix(filepath.Base(pathOrName), filepath.Ext(pathOrName)))
	return nil
}

// draftScenario renders the scenario's file. Its first cluster decides .Nodes, which the file may read too:
// until that cluster is known .Nodes has its default, and the file is rendered again if that was wrong.
func (l *loader) draftScenario(file string) (*source.Draft, error) {
	assumed, read := cmp.Or(l.options.Cluster.Nodes, defaultNodes), false
	l.Nodes = func() (int, error) { read = true; return assumed, nil }
	warned := slices.Clone(l.Warnings)
	draft, err := l.Draft(file, nil, true)
	l.Nodes = l.settleNodes
	var listed []clusters.Spec
	if err == nil && (&userfile.Decoder{Warn: func(error) {}}).Decode(draft.Peek("clusters"), &listed) == nil && len(listed) > 0 {
		l.first = listed[0]
	}
	l.first = l.overridden(l.withPaths(l.first))
	nodes := assumed
	if read && draft != nil {
		var uncounted error
		if nodes, uncounted = l.settleNodes(); uncounted != nil {
			return nil, cmp.Or(err, uncounted)
		}
	}
	if draft != nil && (nodes != assumed || draft.Incomplete) {
		l.Rewind()
		l.Warnings = warned
		return l.Draft(file, nil, false)
	}
	return draft, err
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
