package format

import (
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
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
}

// New returns a copy that the caller may change and send. For a built-in kind it is the k8s.io/api type,
// which can travel as protobuf, and otherwise an *unstructured.Unstructured.
func (o *Object) New() KubeObject { return nil }

// JSON returns the manifest with only the fields that the user wrote, and Name and Namespace, for a patch.
func (o *Object) JSON() []byte { return nil }

type objectTemplate struct{}

// Render returns the objects of one copy, each named Basename-index and placed in namespace.
// A blank render gives none. It is safe for concurrent use.
func (e *BundleEntry) Render(namespace string, index int) ([]*Object, error) {
	return nil, errors.ErrUnsupported
}
