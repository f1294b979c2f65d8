package hub

import (
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
)

// View says which parts of an object a measurement needs, and turns the object into the value that is kept.
type View struct {
	// New returns an empty object of the watched type.
	New func() runtime.Object
	// Fields are the JSON paths that are decoded of a typed object. With none, the whole object is decoded.
	// An unstructured view that names fields is never fed by way of a Go type, which might lack those fields.
	Fields []string
	Slim   SlimFunc
	// SlimFor takes the place of Slim in a view that needs the schema of a custom kind.
	SlimFor func(schema []byte) SlimFunc
}

// SlimFunc returns the value that is kept of an object.
type SlimFunc func(runtime.Object, Identity) any

func (v *View) needsSchema() bool { return v.SlimFor != nil }

// Identity names an object.
type Identity struct {
	Namespace, Name string
	UID             types.UID
}

// Record is one version of an object, as a [View] has slimmed it.
type Record struct {
	Identity
	ResourceVersion string
	Value           any
	// whole is the object for the recording. It is empty if the stream is not recorded.
	whole payload
}

// Key identifies a stream: a selection of objects, and the view of them. Recordings store it as JSON.
type Key struct {
	View                         *View `json:"-"`
	APIVersion, Kind             string
	Namespace, Name              string `json:",omitempty"`
	LabelSelector, FieldSelector string `json:",omitempty"`
}

func (k Key) String() string {
	text := k.Kind
	if k.Name != "" {
		text += " " + k.Name
	}
	if k.Namespace != "" {
		text += " in " + k.Namespace
	}
	if selectors := strings.Trim(k.LabelSelector+","+k.FieldSelector, ","); selectors != "" {
		text += " (" + selectors + ")"
	}
	return text
}

// normalize fills in the kind and respells the selectors, so that equal selections share a stream.
func (k Key) normalize() (Key, labels.Selector, error) {
	if object := k.View.New(); isTyped(object) {
		kinds, _, err := scheme.Scheme.ObjectKinds(object)
		if err == nil {
			k.APIVersion, k.Kind = kinds[0].ToAPIVersionAndKind()
		}
	}
	if _, err := schema.ParseGroupVersion(k.APIVersion); err != nil || k.APIVersion == "" || k.Kind == "" {
		return k, nil, fmt.Errorf("apiVersion %q and kind %q name no kind", k.APIVersion, k.Kind)
	}
	if strings.ContainsAny(k.Namespace, "/%.") {
		return k, nil, fmt.Errorf("%q is not a namespace's name", k.Namespace)
	}
	selector, err := labels.Parse(k.LabelSelector)
	if err != nil {
		return k, nil, fmt.Errorf("label selector %q: %w", k.LabelSelector, err)
	}
	if _, err := fields.ParseSelector(k.FieldSelector); err != nil {
		return k, nil, fmt.Errorf("field selector %q: %w", k.FieldSelector, err)
	}
	k.LabelSelector = selector.String()
	return k, selector, nil
}

func isTyped(object runtime.Object) bool {
	_, unstructured := object.(runtime.Unstructured)
	return !unstructured
}

func formatVersion(version uint64) string { return strconv.FormatUint(version, 10) }

func laterVersion(a, b string) string {
	if parseVersion(b) > parseVersion(a) {
		return b
	}
	return a
}

// parseVersion reads a resourceVersion as a number. An aggregated API may use other
// forms: those read as 0, which is never taken to be ahead of anything.
func parseVersion(resourceVersion string) uint64 {
	version, err := strconv.ParseUint(resourceVersion, 10, 64)
	if err != nil {
		return 0
	}
	return version
}
