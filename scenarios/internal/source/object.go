package source

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/plimsoll/plimsoll/internal/newer"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/scenarios/internal/expand"
)

// Limits on a scenario's manifest files together.
const (
	MaxManifestSize   = 32 << 20
	MaxManifestValues = 750_000
)

// KubeObject is a typed or an unstructured Kubernetes object.
type KubeObject interface {
	metav1.Object
	runtime.Object
}

// Object is one checked manifest.
type Object struct {
	At Position
	metav1.TypeMeta
	// Name and Namespace are the manifest's own, which may be empty, or those that a phase gave it.
	Name, Namespace string

	node *userfile.Node
	// typed is nil for a kind that is not built in, or if its type cannot hold the whole manifest. Copies may share it.
	typed KubeObject
}

// New returns a copy that the caller may change and send. Where it can be, it is the k8s.io/api type,
// which travels as protobuf, and otherwise an *unstructured.Unstructured.
func (o *Object) New() KubeObject {
	if o.typed != nil {
		object := o.typed.DeepCopyObject().(KubeObject)
		object.SetName(o.Name)
		object.SetNamespace(o.Namespace)
		return object
	}
	return &unstructured.Unstructured{Object: o.node.Value().(map[string]any)}
}

// renamed returns the same manifest in another place, without checking it again.
func (o Object) renamed(name, namespace string) *Object {
	o.Name, o.Namespace, o.node = name, namespace, placed(o.node, name, namespace)
	return &o
}

// JSON returns the manifest with only the fields that the user wrote, and Name and Namespace, for a patch.
func (o *Object) JSON() []byte { return o.node.JSON() }

// kindOf returns a manifest's apiVersion and kind, if it has both.
func kindOf(n *userfile.Node) (metav1.TypeMeta, bool) {
	kind := metav1.TypeMeta{APIVersion: n.Get("apiVersion").String(), Kind: n.Get("kind").String()}
	_, err := schema.ParseGroupVersion(kind.APIVersion)
	return kind, err == nil && kind.APIVersion != "" && kind.Kind != "" && !strings.Contains(kind.APIVersion+kind.Kind, expand.NoValue)
}

// newObject checks a manifest, and keeps its node.
func newObject(n *userfile.Node, decoder *userfile.Decoder) (*Object, error) {
	kind, ok := kindOf(n)
	if !ok {
		return nil, n.At.Errorf("the object needs a valid apiVersion and a kind")
	}
	n.TakeOldBooleans()
	o := &Object{At: n.At, TypeMeta: kind, node: n}
	gvk := kind.GroupVersionKind()
	typed, _ := scheme.Scheme.New(gvk) // an error means that the kind is not built in
	builtIn, isBuiltIn := typed.(KubeObject)
	if !isBuiltIn {
		var meta metav1.ObjectMeta
		err := cmp.Or(misspeltKind(n, gvk), decoder.Decode(n.Get("metadata"), &meta))
		o.Name, o.Namespace = meta.Name, meta.Namespace
		return o, err
	}
	if gvk.Group == admissionv1.GroupName {
		dropCABundlePlaceholders(n)
	}
	err := decoder.Decode(n, builtIn)
	o.Name, o.Namespace = builtIn.GetName(), builtIn.GetNamespace()
	if !decoder.Kept { // otherwise the manifest has fields that the type lacks
		o.typed = builtIn
	}
	return o, err
}

// dropCABundlePlaceholders removes a caBundle such as ${CA_BUNDLE}, which an installer was to fill in, from each webhook of a Service.
func dropCABundlePlaceholders(configuration *userfile.Node) {
	configuration.Walk(func(n *userfile.Node) {
		if n.Key != "clientConfig" || n.Get("service").IsNull() {
			return
		}
		if _, err := base64.StdEncoding.DecodeString(n.Get("caBundle").String()); err != nil {
			n.Remove("caBundle")
		}
	})
}

// misspeltKind refuses an unknown kind in the groups to which nothing can add kinds.
func misspeltKind(n *userfile.Node, gvk schema.GroupVersionKind) error {
	if !slices.Contains([]string{"v1", "apps/v1", "batch/v1"}, gvk.GroupVersion().String()) {
		return nil
	}
	at := n.Get("kind").At
	if usual := UsualAPIVersion(gvk.Kind); usual != "" {
		return at.Errorf("%s has no kind %q: its apiVersion is %s", gvk.GroupVersion(), gvk.Kind, usual)
	}
	var kinds []string
	for kind := range scheme.Scheme.KnownTypes(gvk.GroupVersion()) {
		kinds = append(kinds, kind)
	}
	slices.Sort(kinds)
	return at.Errorf("%s has no kind %q%s", gvk.GroupVersion(), gvk.Kind, userfile.Hint(gvk.Kind, kinds))
}

// ManifestsIn returns the objects of plain manifests, with lists flattened.
func (r *Reader) ManifestsIn(documents []*userfile.Node) ([]*Object, error) {
	var objects []*Object
	var problems []error
	decoder := &userfile.Decoder{ExactCase: true, Newer: newer.Field, Warn: r.lenience(), Notice: r.Warn}
	add := func(n *userfile.Node) {
		r.learnSecrets(n)
		object, err := newObject(n, decoder)
		if err == nil && object.Name == "" && n.Get("metadata").Get("generateName").IsNull() {
			err = n.At.Errorf("the %s has no metadata.name", object.Kind)
		}
		if err == nil {
			objects = append(objects, object)
		} else if len(problems) < maxProblems {
			problems = append(problems, err)
		}
	}
	for _, document := range documents {
		eachManifest(document, add)
	}
	r.addToDigest(objects)
	return objects, errors.Join(problems...)
}

// ReadManifests reads a file or a folder. With values, the files are templates.
func (r *Reader) ReadManifests(name string, values map[string]any) ([]*Object, error) {
	files, err := r.folder.manifestFiles(r.folder.resolve(name))
	if err != nil {
		return nil, err
	}
	var all []*Object
	for _, file := range files {
		objects, err := r.manifestsOf(file, values)
		if err != nil {
			return nil, err
		}
		all = append(all, objects...)
	}
	return all, nil
}

// manifestsOf reads one file. A file that is no template is read only once.
func (r *Reader) manifestsOf(file string, values map[string]any) ([]*Object, error) {
	isTemplate := values != nil
	if objects, isRead := r.manifests[file]; isRead && !isTemplate {
		return objects, nil
	}
	documents, err := r.manifestDocuments(file, values)
	if err != nil {
		return nil, err
	}
	objects, err := r.ManifestsIn(documents)
	if err == nil && !isTemplate {
		r.manifests[file] = objects
	}
	return objects, err
}

func (r *Reader) manifestDocuments(file string, values map[string]any) ([]*userfile.Node, error) {
	parser := userfile.Parser{Budget: &r.manifestValues}
	if values != nil && isKustomization(file) {
		return nil, Position{File: file}.Errorf("a kustomization takes no values: its files are not templates")
	}
	if values != nil {
		t, err := r.Template(file)
		if err != nil {
			return nil, err
		}
		documents, out, err := r.render(t, expand.Input{Variables: values, Missing: r.doubtUnset}, parser)
		for _, document := range documents {
			out.Fill(document)
		}
		return documents, err
	}
	data, err := r.folder.read(file)
	if err == nil && isKustomization(file) {
		data, err = kustomize(file)
		file += " (as built)"
	}
	if err != nil {
		return nil, err
	}
	r.manifestBytes += len(data)
	if r.manifestBytes > MaxManifestSize {
		return nil, Position{File: file}.Errorf("the manifests are over the limit of %d MiB together", MaxManifestSize>>20)
	}
	documents, err := parseManifests(parser, file, data)
	if err != nil && bytes.Contains(data, []byte("{{")) {
		err = fmt.Errorf("%w (if the file is a template, give the step values, even {})", err)
	}
	return documents, err
}

// BuiltInKind spells a built-in kind in its proper letter case, and any other as it is.
func BuiltInKind(kind string) string {
	for known := range newer.Kinds() {
		if strings.EqualFold(known.Kind, kind) {
			return known.Kind
		}
	}
	return kind
}

// UsualAPIVersion returns the stable version of a built-in kind, with the core group first, or nothing.
func UsualAPIVersion(kind string) string {
	var found []string
	for known := range newer.Kinds() {
		if known.Version == "v1" && known.Kind == kind {
			found = append(found, known.GroupVersion().String())
		}
	}
	if slices.Contains(found, "v1") {
		return "v1"
	} else if len(found) == 1 {
		return found[0]
	}
	return ""
}
