package framework

import (
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/framework/internal/hidden"
	"github.com/plimsoll/plimsoll/framework/internal/hub"
)

// View says what to keep of each object. Watches with the same View and the same [Query] share one stream.
type View[T any] struct{ declaration }

type declaration = hidden.Field[*hub.View]

// NewView declares a view. slim takes a pointer to a built-in type, which travels as protobuf,
// or to unstructured.Unstructured for any kind. It runs beside the handlers, and must depend on the object alone.
//
// fields are the JSON paths that slim reads, such as "spec.nodeName" or "status.conditions.type". The rest of a
// built-in object is not decoded. With no fields, all but managedFields is decoded.
// Name, namespace, UID and resourceVersion are always decoded.
func NewView[O any, P interface {
	*O
	runtime.Object
}, T any](slim func(P) T, fields ...string) View[T] {
	empty := func() runtime.Object { return P(new(O)) }
	return newView(empty, func(object runtime.Object) T { return slim(object.(P)) }, fields)
}

// NewViewOf is [NewView] for a type that is known only at run time. empty is a zero object of that type.
func NewViewOf[T any](empty runtime.Object, slim func(runtime.Object) T, fields ...string) View[T] {
	t := reflect.TypeOf(empty).Elem()
	return newView(func() runtime.Object { return reflect.New(t).Interface().(runtime.Object) }, slim, fields)
}

// NewViewWithSchema is [NewView] for unstructured objects whose meaning depends on their CRD.
// slimFor takes the types in the kind's OpenAPI schema, as JSON, and returns the slim function for objects under that schema.
// It is called again when the schema changes. The schema is empty for a kind that has no CRD.
func NewViewWithSchema[T any](slimFor func(schema []byte) func(runtime.Object) T, fields ...string) View[T] {
	var view View[T]
	hidden.Set(&view, &hub.View{
		New:     func() runtime.Object { return &unstructured.Unstructured{} },
		Fields:  fields,
		SlimFor: func(schema []byte) hub.SlimFunc { return withIdentity(slimFor(schema)) },
	})
	return view
}

func newView[T any](empty func() runtime.Object, slim func(runtime.Object) T, fields []string) View[T] {
	var view View[T]
	hidden.Set(&view, &hub.View{New: empty, Fields: fields, Slim: withIdentity(slim)})
	return view
}

func withIdentity[T any](slim func(runtime.Object) T) hub.SlimFunc {
	return func(object runtime.Object, id hub.Identity) any {
		return &Object[T]{Namespace: id.Namespace, Name: id.Name, UID: id.UID, Value: slim(object)}
	}
}

// Query selects objects. The server does the selecting.
type Query struct {
	// APIVersion and Kind are needed only for a view of unstructured objects.
	APIVersion, Kind string
	// Namespace is empty for all namespaces, and is ignored for a kind that has none.
	Namespace     string
	Name          string
	LabelSelector string
	FieldSelector string
	// On is the cluster to watch. Default: the measurement's own.
	On *Env
}

// Object is one version of an object. It is shared between measurements: never change it.
type Object[T any] struct {
	Namespace, Name string
	UID             types.UID
	Value           T
}

// WatchRequest is a request that was made to keep a watch going, as seen on the wire.
type WatchRequest struct {
	// Verb is "list" or "watch".
	Verb string
	// Code is the HTTP status, or that of an error event inside a watch. It is 0 when no answer came.
	Code     int
	Reason   string
	Duration time.Duration
}
