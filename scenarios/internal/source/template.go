package source

import (
	"cmp"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll/plimsoll/internal/newer"
	"github.com/plimsoll/plimsoll/internal/redact"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/scenarios/internal/expand"
)

// renderer is shared by the bundle entries that use one template file.
type renderer struct {
	mu       sync.Mutex
	template *expand.Template
	decoder  *userfile.Decoder
	source   rand.PCG
	// last and its parsed documents save parsing a render that differs only in its name and namespace.
	last      *expand.Output
	documents []*userfile.Node
	// models are the objects of last, if every copy in a namespace has the same but for its name and namespace.
	models []*Object
}

// ObjectTemplate is a bundle entry's template, with its variables.
type ObjectTemplate struct {
	*renderer
	path, basename string
	strict         bool
	input          expand.Input
	redactor       *redact.Redactor
	// seed is the run's, and ordinal tells the entry apart from others that make the same names.
	seed    uint64
	ordinal int
	// manifest is set in place of the renderer's template, for an object that the scenario itself holds.
	manifest *userfile.Node
}

// ObjectTemplate reads a resolved file, whose objects are to be named after basename.
func (r *Reader) ObjectTemplate(file, basename string, fill map[string]any) (*ObjectTemplate, error) {
	t, err := r.Template(file)
	if err != nil {
		return nil, err
	}
	variables, err := r.variablesFor(t, fill, ObjectVariables()...)
	if err != nil {
		return nil, err
	}
	variables["BaseName"] = basename
	if r.renderers[file] == nil {
		r.renderers[file] = &renderer{template: t, decoder: newObjectDecoder()}
	}
	r.entries++
	shared := r.renderers[file]
	return &ObjectTemplate{
		renderer: shared, path: file, basename: basename, strict: r.Strict, seed: r.seed, ordinal: r.entries, redactor: r.Redactor,
		input: expand.Input{Variables: variables, Outside: r.untrusted, Include: r.folder.include, Random: rand.New(&shared.source)},
	}, nil
}

// ManifestTemplate is [Reader.ObjectTemplate] for a manifest, which is not rendered again: its text stays text.
func (r *Reader) ManifestTemplate(manifest *userfile.Node, basename string) *ObjectTemplate {
	manifest.TakeOldBooleans()
	return &ObjectTemplate{
		renderer: &renderer{decoder: newObjectDecoder()}, basename: basename, strict: r.Strict, redactor: r.Redactor, manifest: manifest,
	}
}

func newObjectDecoder() *userfile.Decoder {
	return &userfile.Decoder{ExactCase: true, Newer: newer.Field}
}

// Render returns the objects of one copy, each named BASENAME-index and placed in namespace.
// A blank render gives none. It is safe for concurrent use.
func (t *ObjectTemplate) Render(namespace string, index int) ([]*Object, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.objects(copyOptions{
		namespace: namespace, index: index, seed: t.seedFor(t.seed, namespace, index),
		warn:  func(error) {}, // the samples have given the warnings
		learn: t.learnSecret,
	})
}

// learnSecret tells the redactor of a copy that is a Secret, whose data may differ from that of the samples.
func (t *ObjectTemplate) learnSecret(manifest *userfile.Node) {
	if isSecret(manifest) {
		t.redactor.AddObject(manifest.JSON())
	}
}

// seedFor makes a copy's random values independent of the order in which copies are rendered.
func (t *ObjectTemplate) seedFor(seed uint64, namespace string, index int) [2]uint64 {
	hash := fnv.New64a()
	hash.Write([]byte(namespace + "/" + strconv.Itoa(index) + "/" + strconv.Itoa(t.ordinal)))
	return [2]uint64{seed, hash.Sum64()}
}

// Sample renders a copy for checking and for the digest, with a fixed seed.
func (r *Reader) Sample(t *ObjectTemplate, namespace string, index int) ([]*Object, error) {
	objects, err := t.objects(copyOptions{
		namespace: namespace, index: index, seed: [2]uint64{1, uint64(index)}, warn: r.Warn, learn: r.learnSecrets,
	})
	r.addToDigest(objects)
	return objects, err
}

// copyOptions say which copy of a template to render, and what to do on the way.
type copyOptions struct {
	namespace string
	index     int
	seed      [2]uint64
	warn      func(error)
	// learn is shown each manifest before it is checked, as an error may quote a secret.
	learn func(*userfile.Node)
}

func (t *ObjectTemplate) objects(o copyOptions) ([]*Object, error) {
	name := t.basename + "-" + strconv.Itoa(o.index)
	if t.manifest != nil {
		return t.check([]*userfile.Node{t.manifest.Copy()}, name, o)
	}
	t.source.Seed(o.seed[0], o.seed[1])
	out, err := t.render(name, o.namespace, o.index, func(err error) error {
		if t.strict {
			return err
		}
		o.warn(err)
		return nil
	})
	if err != nil {
		return nil, err
	}
	isRepeat := out.Same(t.last) && o.namespace != ""
	if isRepeat && t.models != nil {
		objects := make([]*Object, len(t.models))
		for i, model := range t.models {
			objects[i] = model.renamed(name, o.namespace)
		}
		return objects, nil
	}
	documents, err := t.parse(out)
	if err != nil {
		return nil, err
	}
	objects, err := t.check(documents, name, o)
	if err == nil && isRepeat && !slices.ContainsFunc(t.documents, variesBeyondPlace) {
		t.models = objects
	}
	return objects, err
}

// check turns the documents of one copy into objects, with the copy's name and namespace.
func (t *ObjectTemplate) check(documents []*userfile.Node, name string, o copyOptions) ([]*Object, error) {
	t.decoder.Warn, t.decoder.Notice = o.warn, o.warn
	if t.strict {
		t.decoder.Warn = nil
	}
	objects := make([]*Object, 0, len(documents))
	add := func(n *userfile.Node, isListed bool) error {
		// An item of a list keeps a name that is made from the copy's, so that the list can hold several of a kind.
		own := n.Get("metadata").Get("name").String()
		if !isListed || !strings.Contains(own, name) {
			own = name
		}
		place(n, own, o.namespace)
		o.learn(n)
		object, err := newObject(n, t.decoder)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(objects, func(other *Object) bool { return other.TypeMeta == object.TypeMeta && other.Name == own }) {
			return n.At.Errorf("the template has a second %s, which would get the same name: "+
				"make them items of a List, with names such as {{.Name}}-a", object.Kind)
		}
		objects = append(objects, object)
		return nil
	}
	for _, document := range documents {
		var err error
		eachManifest(document, func(n *userfile.Node) { err = cmp.Or(err, add(n, n != document)) })
		if err != nil {
			return nil, err
		}
	}
	return objects, nil
}

// variesBeyondPlace reports whether a document is a list, or has a hole that [place] does not overwrite.
func variesBeyondPlace(document *userfile.Node) (varies bool) {
	if document.Kind != userfile.Map || strings.HasSuffix(document.Get("kind").String(), "List") {
		return true
	}
	placed(document, "name", "namespace").Walk(func(n *userfile.Node) { varies = varies || expand.HasHole(n.Key) || expand.HasHole(n.Text) })
	return varies
}

func (t *ObjectTemplate) render(name, namespace string, index int, missing func(error) error) (*expand.Output, error) {
	in := t.input
	in.Variables["Name"], in.Variables["Namespace"], in.Variables["Index"] = name, namespace, index
	in.Missing = missing
	for _, word := range []string{name, namespace} {
		if word >= "a" && strings.Contains(word, "-") { // so it is text to YAML
			in.Defer = append(in.Defer, word)
		}
	}
	return t.template.Render(in)
}

func (t *renderer) parse(out *expand.Output) ([]*userfile.Node, error) {
	if !out.Same(t.last) {
		parsed, err := out.Parse(userfile.Parser{})
		if err != nil {
			return nil, err
		}
		t.last, t.documents, t.models = out, parsed, nil
	}
	documents := make([]*userfile.Node, len(t.documents))
	for i, n := range t.documents {
		documents[i] = n.Copy()
		out.Fill(documents[i])
	}
	return documents, nil
}

// place forces a manifest's name, and its namespace unless the phase has none.
func place(n *userfile.Node, name, namespace string) {
	if n.Kind != userfile.Map {
		return
	}
	if n.Get("metadata").IsNull() {
		n.Put("metadata", &userfile.Node{At: n.At, Kind: userfile.Map})
	}
	if metadata := n.Get("metadata"); metadata.Kind == userfile.Map {
		metadata.Put("name", userfile.NewScalar(name))
		if namespace != "" {
			metadata.Put("namespace", userfile.NewScalar(namespace))
		}
	}
}

// placed is [place] on a copy, which shares the values that stay.
func placed(manifest *userfile.Node, name, namespace string) *userfile.Node {
	manifest = manifest.ShallowCopy()
	if metadata := manifest.Get("metadata"); metadata != nil {
		manifest.Put(metadata.Key, metadata.ShallowCopy())
	}
	place(manifest, name, namespace)
	return manifest
}

// RenderedKinds renders a copy only to read its kinds, and so allows missing variables.
func (t *ObjectTemplate) RenderedKinds(namespace string) []metav1.TypeMeta {
	if t.manifest != nil {
		return t.LiteralKinds()
	}
	out, err := t.render(t.basename+"-0", namespace, 0, nil)
	if err != nil {
		return nil
	}
	documents, _ := t.parse(out) // a failure gives no kinds
	t.last = nil                 // so that a sample is checked afresh
	return kindsOf(documents)
}

// LiteralKinds reads the kinds from the lines that hold them outside any action.
func (t *ObjectTemplate) LiteralKinds() []metav1.TypeMeta {
	if t.manifest != nil {
		return kindsOf([]*userfile.Node{t.manifest})
	}
	var kept []string
	for line := range strings.Lines(string(t.template.WithoutActions())) {
		if strings.HasPrefix(line, "apiVersion:") || strings.HasPrefix(line, "kind:") || strings.HasPrefix(line, "---") {
			kept = append(kept, line)
		}
	}
	documents, _ := userfile.Parser{}.Parse(t.path, []byte(strings.Join(kept, ""))) // a failure gives no kinds
	return kindsOf(documents)
}

func kindsOf(documents []*userfile.Node) []metav1.TypeMeta {
	var kinds []metav1.TypeMeta
	whole := true
	for _, document := range documents {
		eachManifest(document, func(n *userfile.Node) {
			kind, ok := kindOf(n)
			whole = whole && ok
			if !slices.Contains(kinds, kind) {
				kinds = append(kinds, kind)
			}
		})
	}
	if !whole {
		return nil
	}
	return kinds
}
