// Package source reads the files of a scenario: it finds them, runs their templates with the variables
// from outside, parses them within limits, and collects what is wrong with them.
package source

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/plimsoll/plimsoll/internal/redact"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/scenarios/internal/expand"
)

// MaxScenarioValues is the limit on a scenario's keys and values, with its modules.
const MaxScenarioValues = 200_000

// Reader reads the files of one scenario.
type Reader struct {
	Problems
	// Nodes gives .Nodes to a template that reads it.
	Nodes func() (int, error)
	// ClusterFlag is the provider that the flags choose, if any.
	ClusterFlag string
	// RandomPrefix is the namespace prefix, if the seed chose it. The digest leaves it out.
	RandomPrefix string
	// BeforeBuild says that the scenario is only being checked, so its programs need not exist yet.
	BeforeBuild bool
	// Seeded is set once a file has used a Rand function.
	Seeded bool
	// Redactor learns the secrets of the variables and of the files that are read. It serves the whole run.
	Redactor *redact.Redactor

	seed   uint64
	random *rand.Rand
	folder folder
	// file is the scenario's, once it has been located.
	file string
	// outside holds the variables that the user set.
	outside map[string]any
	// settings say where each was set, and used marks those that reached a template.
	settings  []setting
	used      map[string]bool
	untrusted expand.Outside

	// These are kept by file.
	templates map[string]*expand.Template
	renderers map[string]*renderer
	manifests map[string][]*Object

	// These count toward limits.
	budget                         expand.Budget
	scenarioValues, manifestValues userfile.Budget
	entries, manifestBytes         int

	// samples are the digests of the manifests.
	samples []byte
	// concealed marks the variables that went into a secret place, and inNames those that went into a name.
	concealed, inNames map[string]bool
}

// NewReader returns a reader whose Rand functions follow seed.
func NewReader(seed int64) *Reader {
	r := &Reader{
		Redactor: redact.New(), concealed: map[string]bool{}, inNames: map[string]bool{},
		seed: uint64(seed), outside: map[string]any{}, used: map[string]bool{}, untrusted: expand.Outside{},
		templates: map[string]*expand.Template{}, renderers: map[string]*renderer{}, manifests: map[string][]*Object{},
		manifestValues: userfile.Budget{Limit: MaxManifestValues},
	}
	r.Rewind()
	return r
}

// Rewind forgets what drafts have spent, so that the scenario's file can be rendered again.
func (r *Reader) Rewind() {
	r.random, r.budget, r.scenarioValues = rand.New(rand.NewPCG(r.seed, 0)), expand.Budget{}, userfile.Budget{Limit: MaxScenarioValues}
}

// Locate finds the scenario, from whose folder all other paths then start. A bundled one has no dir.
func (r *Reader) Locate(pathOrName string, bundled fs.FS, bundledOnly bool) (file, dir string, err error) {
	r.folder, file, err = locate(pathOrName, bundled, bundledOnly)
	r.file = file
	if err == nil && r.folder.bundled == nil {
		dir, err = filepath.Abs(r.folder.dir)
	}
	return file, dir, err
}

// Resolve returns the file that a path in the scenario means.
func (r *Reader) Resolve(name string) string {
	if name == "" {
		return ""
	}
	return r.folder.resolve(name)
}

// Read takes a resolved path.
func (r *Reader) Read(file string) ([]byte, error) { return r.folder.read(file) }

// Template reads and parses a resolved path, once.
func (r *Reader) Template(file string) (*expand.Template, error) {
	if t := r.templates[file]; t != nil {
		return t, nil
	}
	source, err := r.folder.read(file)
	if err != nil {
		return nil, err
	}
	t, err := expand.Parse(file, source)
	if err == nil {
		r.templates[file] = t
	}
	return t, err
}

// render runs a template at load time, and parses what it gives. The documents are not yet filled.
func (r *Reader) render(t *expand.Template, in expand.Input, parser userfile.Parser) ([]*userfile.Node, *expand.Output, error) {
	var err error
	in.Variables, err = r.variablesFor(t, in.Variables)
	if err != nil {
		return nil, nil, err
	}
	r.Seeded = r.Seeded || t.Random
	in.Outside, in.Random, in.Include, in.Budget = r.untrusted, r.random, r.folder.include, &r.budget
	out, err := t.Render(in)
	if nodes, reads := in.Variables[NodesVariable]; err != nil && reads && strings.HasSuffix(err.Error(), "division by zero") {
		err = fmt.Errorf("%w (.Nodes is %v: see --nodes)", err, nodes)
	}
	if err != nil {
		return nil, nil, err
	}
	documents, err := out.Parse(parser)
	return documents, out, err
}

// Documents renders a file on disk that is no part of the scenario, with the variables from outside.
func (r *Reader) Documents(file string) ([]*userfile.Node, error) {
	text, err := userfile.Read(file)
	if err != nil {
		return nil, err
	}
	t, err := expand.Parse(file, text)
	if err != nil {
		return nil, err
	}
	parser := userfile.Parser{Budget: &r.manifestValues}
	documents, out, err := r.render(t, expand.Input{Missing: r.doubtUnset}, parser)
	for _, document := range documents {
		out.Fill(document)
		document.TakeOldBooleans()
		r.learnSecrets(document)
	}
	return documents, err
}

// doubtUnset takes the error of a variable that has no value.
func (r *Reader) doubtUnset(err error) error { return r.doubt(unset(err)) }

func unset(err error) error {
	return fmt.Errorf("%w: set it, or give it a default with DefaultParam", err)
}

// Draft is a scenario or a module, rendered and parsed, with the values from outside still held back.
type Draft struct {
	Root *userfile.Node
	// Incomplete is set if a function failed, and was passed over.
	Incomplete bool

	reader *Reader
	out    *expand.Output
	// doubts wait until it is known whether the file is strict.
	doubts []error
}

// Draft renders a resolved file. With persist, a function that fails gives its zero value.
func (r *Reader) Draft(file string, params map[string]any, persist bool) (*Draft, error) {
	t, err := r.Template(file)
	if err != nil {
		return nil, err
	}
	d := &Draft{reader: r, Root: &userfile.Node{At: Position{File: file, Line: 1}}}
	in := expand.Input{Variables: params, Missing: func(err error) error { d.doubt(unset(err)); return nil }}
	if persist {
		in.Failed = func() { d.Incomplete = true }
	}
	documents, out, err := r.render(t, in, userfile.Parser{Budget: &r.scenarioValues})
	if len(documents) > 1 {
		d.doubt(documents[1].At.Errorf("a second YAML document starts here, but only the first is read"))
	}
	d.out = out
	if len(documents) > 0 {
		d.Root = documents[0]
	}
	return d, err
}

func (d *Draft) doubt(err error) {
	if len(d.doubts) < maxWarnings {
		d.doubts = append(d.doubts, err)
	}
}

// Peek returns a filled copy of what a top-level key holds.
func (d *Draft) Peek(key string) *userfile.Node {
	n := d.Root.GetFold(key)
	if n != nil {
		n = n.Copy()
		d.out.Fill(n)
	}
	return n
}

// Held returns the values from outside that belong in a node's text.
func (d *Draft) Held(n *userfile.Node) []string { return d.out.Held(n.String()) }

// Embedded parses the YAML in a scalar, which as a block starts on the line after its key.
func (d *Draft) Embedded(n *userfile.Node) ([]*userfile.Node, error) {
	sourceLine := func(line int) int { return n.At.Line + line*min(strings.Count(n.Text, "\n"), 1) }
	return userfile.Parser{SourceLine: sourceLine, Budget: &d.reader.scenarioValues}.Parse(n.At.File, []byte(n.Text))
}

// Finish puts in the values from outside, and rules on the doubts.
func (d *Draft) Finish() error {
	for _, doubt := range d.doubts {
		if err := d.reader.doubt(doubt); err != nil {
			return err
		}
	}
	d.out.Fill(d.Root)
	d.reader.learnSecrets(d.Root)
	d.reader.untrusted.Add(d.out.Filled) // they may go on to other files, as params
	if !d.reader.Strict {
		d.Root.TakeOldBooleans()
	}
	return refuseMissingEvidence(d.Root)
}

// evidenceKey matches the keys of a measurement that say what is measured, or what the limit is.
var evidenceKey = regexp.MustCompile(`(?i)selector$|^namespace|^name$|^kind$|^quer(y|ies)$|^expect$|threshold$`)

// refuseMissingEvidence refuses a measurement's selector, query or limit into which a variable with no value was printed.
// ClusterLoader2 lets that pass, but then the measurement sees nothing, and breaks no limit.
func refuseMissingEvidence(root *userfile.Node) (err error) {
	refuse := func(n *userfile.Node) {
		if err == nil && strings.Contains(n.Text, expand.NoValue) {
			err = unset(n.At.Errorf("a variable in this measurement has no value"))
		}
	}
	root.Walk(func(step *userfile.Node) {
		step.GetFold("measurements").Walk(func(n *userfile.Node) {
			if evidenceKey.MatchString(n.Key) {
				n.Walk(refuse)
			}
		})
	})
	return err
}
