package expr

import (
	"cmp"
	"encoding/base64"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/internal/newer"
	"github.com/plimsoll/plimsoll/internal/userfile"
)

// Snapshot is one version of an object, as far as a set's expressions go.
type Snapshot struct {
	fields map[string]any
	typing *typing
	// results are those of the expressions that need no older version: each a value of its output, or an error.
	results []any
}

// typing is a kind's schema, and what follows from it for a set's expressions.
type typing struct {
	schema *valueSchema
	// mistakes has, for each expression, the reason why it cannot be evaluated under the schema, or nil.
	mistakes []error
}

// apply returns an object's fields as CEL is to see them.
func (t *typing) apply(fields map[string]any) any {
	if t.schema == nil {
		return fields // CEL selects from a plain map with no allocation
	}
	return t.schema.NativeToValue(fields)
}

// typingFor takes the OpenAPI schema that the cluster has for a custom kind.
func (s *Set) typingFor(openAPI []byte) *typing {
	schema, err := customSchema(openAPI)
	t := &typing{schema: schema}
	for _, e := range s.exprs {
		t.mistakes = append(t.mistakes, cmp.Or(err, e.checkComparisons(schema)))
	}
	return t
}

// NewView returns the view that keeps what slim makes of an object, which has only the fields that the set reads or keeps.
// No expression may be added afterwards.
func NewView[T any](s *Set, slim func(*unstructured.Unstructured, Snapshot) T) framework.View[T] {
	needsSchema := !s.BuiltIn() && len(s.exprs) > 0
	paths := s.bindFields()
	slimWith := func(types *typing) func(runtime.Object) T {
		return func(object runtime.Object) T {
			snapshot := s.snapshot(object, types)
			return slim(&unstructured.Unstructured{Object: snapshot.fields}, snapshot)
		}
	}
	if needsSchema {
		return framework.NewViewWithSchema(func(openAPI []byte) func(runtime.Object) T { return slimWith(s.typingFor(openAPI)) }, paths...)
	}
	builtIn := &typing{mistakes: make([]error, len(s.exprs))}
	if s.known.affects(&s.kept) { // if not, the JSON form gives the same, and is faster
		builtIn.schema = s.known
	}
	return framework.NewViewOf(s.example, slimWith(builtIn), paths...)
}

func (s *Set) snapshot(object runtime.Object, types *typing) Snapshot {
	var from any = object
	if loose, ok := object.(runtime.Unstructured); ok {
		from = loose.UnstructuredContent()
	} else {
		object.GetObjectKind().SetGroupVersionKind(s.kind) // protobuf carries it outside the object
	}
	snapshot := Snapshot{typing: types, results: make([]any, len(s.exprs))}
	snapshot.fields, _ = s.kept.pick(reflect.ValueOf(from)).(map[string]any)
	for i, e := range s.exprs {
		if !e.readsOld {
			snapshot.results[i] = e.run(&snapshot, nil)
		}
	}
	return snapshot
}

// bindFields decides how objects are decoded, and returns the paths of the fields that are read.
func (s *Set) bindFields() []string {
	if s.BuiltIn() && s.kept.readsNewerField(reflect.TypeOf(s.example)) {
		s.example = &unstructured.Unstructured{} // with a path named, this asks for the server's own JSON
	}
	readsAll := s.kept.whole || s.kept.each != nil
	var paths []string
	switch {
	case s.BuiltIn():
		paths = s.kept.bind(reflect.TypeOf(s.example), "")
	case readsAll:
		paths = []string{"*"}
	default:
		paths = s.kept.paths("")
	}
	if !readsAll {
		paths = append(paths, "metadata.uid") // no path at all would ask for everything
	}
	return paths
}

// paths lists what is read of an unstructured object, so that a replay can tell whether any of it was withheld.
// A path ends before a loop, which may be over a map, and before a key with a dot or with two spellings.
func (f *fields) paths(path string) (paths []string) {
	hasOddKey := func(child *fields) bool { return strings.Contains(child.name, ".") || child.escaped != "" }
	isEnd := f.whole || f.each != nil || len(f.children) == 0 || slices.ContainsFunc(f.children, hasOddKey)
	if isEnd && path != "" {
		return []string{path}
	}
	for _, child := range f.children {
		paths = append(paths, child.paths(strings.TrimPrefix(path+"."+child.name, "."))...)
	}
	return paths
}

// Light drops the fields from a snapshot whose values nobody will ask for, unless an expression needs them later.
func (s *Set) Light(snapshot Snapshot) Snapshot {
	if !s.readsOld {
		snapshot.fields = nil
	}
	return snapshot
}

// readsNewerField reports whether the tree reads a field that this build's type lacks, and that protobuf would lose.
func (f *fields) readsNewerField(t reflect.Type) bool {
	t = userfile.Elem(t)
	switch {
	case f.deep || f.each != nil && t.Kind() != reflect.Slice:
		return newer.Incomplete(t)
	case t.Kind() == reflect.Slice:
		return f.each != nil && f.each.readsNewerField(t.Elem())
	case t.Kind() == reflect.Map:
		return len(f.children) > 0 && newer.Incomplete(t)
	case t.Kind() != reflect.Struct:
		return false
	}
	all := jsonFields(t)
	return slices.ContainsFunc(f.children, func(child *fields) bool {
		if field, found := all[child.name]; found {
			return child.readsNewerField(field.Type)
		}
		return newer.Field(t, child.name)
	})
}

// bind ties the tree to a built-in type, and returns the paths that must be decoded. It returns none for a whole object.
func (f *fields) bind(t reflect.Type, path string) (paths []string) {
	t = userfile.Elem(t)
	switch {
	case f.whole || hasOwnForm(t):
		f.whole = true
	case t.Kind() == reflect.Slice && f.each != nil:
		paths = f.each.bind(t.Elem(), path)
	case t.Kind() == reflect.Map:
		for _, child := range f.children {
			child.bind(t.Elem(), "")
		}
	case t.Kind() == reflect.Struct && f.each != nil:
		f.whole = true
	case t.Kind() == reflect.Struct:
		paths = f.bindStruct(t, path)
	}
	if len(paths) == 0 && path != "" {
		return []string{path}
	}
	return paths
}

func (f *fields) bindStruct(t reflect.Type, path string) (paths []string) {
	all := jsonFields(t)
	for _, child := range f.children {
		field, found := all[child.name]
		if !found {
			continue
		}
		child.index, child.omitEmpty = field.Index, strings.Contains(field.Tag.Get("json"), ",omit")
		below := child.bind(field.Type, strings.TrimPrefix(path+"."+child.name, "."))
		isInEnvelope := path == "" && (child.name == "kind" || child.name == "apiVersion")
		if field.Tag.Get("protobuf") != "" && !isInEnvelope {
			paths = append(paths, below...)
		}
	}
	return paths
}

// pick returns the parts of a value that are read, as JSON would have them. The value is of a built-in type, or unstructured.
func (f *fields) pick(v reflect.Value) any {
	for v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	switch {
	case !v.IsValid():
		return nil
	case f.whole || v.Kind() == reflect.Map && f.each != nil:
	case v.Kind() == reflect.Slice && f.each != nil:
		items := make([]any, v.Len())
		for i := range items {
			items[i] = f.each.pick(v.Index(i))
		}
		return items
	case v.Kind() == reflect.Map || v.Kind() == reflect.Struct:
		return f.pickChildren(v)
	}
	return jsonForm(v)
}

func (f *fields) pickChildren(v reflect.Value) map[string]any {
	picked := map[string]any{}
	for _, child := range f.children {
		child.pickInto(picked, v, child.name)
		if child.escaped != "" && v.Kind() == reflect.Map {
			child.pickInto(picked, v, child.escaped)
		}
	}
	return picked
}

func (f *fields) pickInto(picked map[string]any, parent reflect.Value, key string) {
	if inner := f.in(parent, key); inner.IsValid() {
		if value := f.pick(inner); value != nil || parent.Kind() == reflect.Map {
			picked[key] = value
		}
	}
}

// in returns the field of a map or a struct. It is not valid where JSON would leave it out.
func (f *fields) in(v reflect.Value, key string) reflect.Value {
	if v.Kind() == reflect.Map {
		return v.MapIndex(reflect.ValueOf(key).Convert(v.Type().Key()))
	} else if f.index == nil {
		return reflect.Value{}
	}
	field, _ := v.FieldByIndexErr(f.index) // an embedded pointer may be nil
	switch kind := field.Kind(); {
	case !f.omitEmpty || kind == reflect.Invalid || kind == reflect.Struct:
	case field.IsZero(), (kind == reflect.Slice || kind == reflect.Map) && field.Len() == 0:
		return reflect.Value{}
	}
	return field
}

func jsonForm(v reflect.Value) any {
	switch v.Kind() {
	case reflect.String:
		return v.String()
	case reflect.Bool:
		return v.Bool()
	case reflect.Int32, reflect.Int64:
		return v.Int()
	}
	switch plain := v.Interface(); plain.(type) {
	case map[string]any, []any, float64:
		return plain
	}
	if data, ok := v.Interface().([]byte); ok {
		return base64.StdEncoding.EncodeToString(data)
	} else if v.Kind() == reflect.Slice && v.Len() == 0 {
		return []any{}
	}
	// The converter takes only structs, and fails for no type of Kubernetes' own.
	converted, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(&struct {
		V any `json:"v"`
	}{v.Interface()})
	return converted["v"]
}
