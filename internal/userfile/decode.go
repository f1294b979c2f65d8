package userfile

import (
	"cmp"
	"encoding"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// Decode reads one YAML document into a struct, by its `json` tags. Keys may have any letter case.
// An unknown or duplicate key is an error, and each error names its line.
func Decode(path string, data []byte, into any) error {
	n, err := Parser{}.ParseOne(path, data)
	if err != nil {
		return err
	}
	return new(Decoder).Decode(n, into)
}

var errOnlyFromGo = errors.New("this can be set only from Go")

// maxProblems is how many mistakes are reported together.
const maxProblems = 20

// Decoder fills Go values from nodes. It reads a quoted number as a number, and a number as text, where the field
// asks for that, and changes the node to match. If a struct has a field At of type [Position], or a field Source of
// type [Source], the decoder sets it to where the struct was written. A Decoder is not safe for concurrent use.
type Decoder struct {
	// Warn, if set, makes two mistakes into warnings. A fraction is cut off where a whole number is needed.
	// An unknown key is removed from its node, unless it is a typo for a known key or is misplaced: those stay errors.
	Warn func(error)
	// Misplaced, if set, reports whether a key that the struct type t lacks belongs at another indentation.
	// The keys of t's own nested structs then count as misplaced too.
	Misplaced func(t reflect.Type, key string) bool
	// Notice, if set, is told of a zero value that gives way to the default in its field's `default` tag.
	Notice func(error)
	// ExactCase refuses a key in another letter case.
	ExactCase bool
	// Newer is set when the types are an API server's, which may be newer than this build. It reports whether
	// a later Kubernetes is known to have that key in type t. Such a key stays in its node. Any other unknown key
	// stays too, and Notice is told of it, unless it looks like a typo for a known key.
	Newer func(t reflect.Type, key string) bool
	// Kept is set if the last Decode left a key in its node that the Go type has no field for.
	Kept bool

	structs  map[reflect.Type]*structInfo
	problems []error
}

type structInfo struct {
	fields     []Field
	at, source []int
}

// NodeDecoder is a type that takes more than one shape.
type NodeDecoder interface {
	DecodeNode(n *Node) error
}

// Decode fills what into points to. A null leaves a value as it is.
func (d *Decoder) Decode(n *Node, into any) error {
	d.problems, d.Kept = nil, false
	d.decode(n, reflect.ValueOf(into).Elem(), "the file")
	return errors.Join(d.problems...)
}

func (d *Decoder) fail(err error) {
	if err != nil && len(d.problems) < maxProblems {
		d.problems = append(d.problems, err)
	}
}

func (d *Decoder) warnOrFail(err error) {
	if d.Warn != nil {
		d.Warn(err)
	} else {
		d.fail(err)
	}
}

// decode fills v. Errors call the value by its key, or by name if it has no key.
func (d *Decoder) decode(n *Node, v reflect.Value, name string) {
	if n.IsNull() || len(d.problems) >= maxProblems {
		return
	}
	if n.Key != "" {
		name = n.Key
	}
	if v.Type() == reflect.TypeFor[*Node]() {
		v.Set(reflect.ValueOf(n))
		return
	}
	if err := d.decodeValue(n, allocated(v), name); err != nil {
		d.fail(n.At.Errorf("%s: %w", name, err))
	}
}

func (d *Decoder) decodeValue(n *Node, v reflect.Value, name string) error {
	switch target := v.Addr().Interface().(type) {
	case NodeDecoder:
		return target.DecodeNode(n)
	case json.Unmarshaler:
		return decodeJSON(n, target)
	case encoding.TextUnmarshaler:
		if n.Kind != Scalar {
			return WrongShape(n, Scalar)
		}
		return target.UnmarshalText([]byte(n.Text))
	case *[]byte:
		return decodeBase64(n, target)
	}
	switch v.Kind() {
	case reflect.Interface:
		if v.NumMethod() > 0 {
			return errOnlyFromGo
		}
		v.Set(reflect.ValueOf(n.Value()))
		return nil
	case reflect.Struct:
		return d.decodeStruct(n, v)
	case reflect.Map:
		return d.decodeMap(n, v, name)
	case reflect.Slice:
		return d.decodeSlice(n, v, name)
	default:
		return d.decodeScalar(n, v)
	}
}

func decodeBase64(n *Node, target *[]byte) error {
	data, err := base64.StdEncoding.DecodeString(n.Text)
	if err != nil || n.Kind != Scalar {
		return errors.New("the value is not base64")
	}
	*target = data
	n.set(n.Text)
	return nil
}

func (d *Decoder) decodeMap(n *Node, v reflect.Value, name string) error {
	if n.Kind != Map || v.Type().Key().Kind() != reflect.String {
		return WrongShape(n, Map)
	}
	v.Set(reflect.MakeMapWithSize(v.Type(), len(n.Children)))
	for _, child := range n.Children {
		item := reflect.New(v.Type().Elem()).Elem()
		d.decode(child, item, name)
		v.SetMapIndex(reflect.ValueOf(child.Key).Convert(v.Type().Key()), item)
	}
	return nil
}

func (d *Decoder) decodeSlice(n *Node, v reflect.Value, name string) error {
	if n.Kind != List {
		return WrongShape(n, List)
	}
	// A bare dash is what a template's condition leaves behind.
	if Elem(v.Type().Elem()).Kind() == reflect.Struct {
		n.Children = slices.DeleteFunc(n.Children, (*Node).IsNull)
	}
	v.Set(reflect.MakeSlice(v.Type(), len(n.Children), len(n.Children)))
	for i, child := range n.Children {
		d.decode(child, v.Index(i), name)
	}
	return nil
}

// WrongShape says why a node is not of the kind that was wanted.
func WrongShape(n *Node, want Kind) error {
	if n.plain && strings.Contains(n.Text, ":\u00a0") {
		return errNoBreakSpace
	}
	return fmt.Errorf("expected %s, found %s", want, n.Kind)
}

// decodeJSON first tries quoted digits as a number, since that is what they mean as a port or a count.
func decodeJSON(n *Node, target json.Unmarshaler) error {
	if n.Kind == Scalar && n.value == nil {
		whole, err := strconv.ParseInt(n.Text, 10, 32)
		if err == nil && strconv.FormatInt(whole, 10) == n.Text && target.UnmarshalJSON([]byte(n.Text)) == nil {
			n.set(whole)
			return nil
		}
	}
	return target.UnmarshalJSON(n.JSON())
}

func (d *Decoder) decodeStruct(n *Node, v reflect.Value) error {
	if n.Kind != Map {
		return WrongShape(n, Map)
	}
	info := d.describe(v.Type())
	if info.at != nil {
		v.FieldByIndex(info.at).Set(reflect.ValueOf(n.At))
	}
	if info.source != nil {
		v.FieldByIndex(info.source).Set(reflect.ValueOf(Source{n}))
	}
	seen := make([]*Node, len(info.fields))
	kept := n.Children[:0]
	for _, child := range n.Children {
		i := d.fieldIndex(info.fields, child.Key)
		if i < 0 {
			if d.keepUnknownKey(child, v.Type(), info.fields) {
				d.Kept = true
				kept = append(kept, child)
			}
			continue
		}
		if seen[i] != nil {
			d.fail(duplicate(child, seen[i]))
		}
		seen[i] = child
		d.decodeField(child, info.fields[i], v)
		kept = append(kept, child)
	}
	n.Children = kept
	return nil
}

// fieldIndex returns -1 for an unknown key.
func (d *Decoder) fieldIndex(fields []Field, key string) int {
	i := slices.IndexFunc(fields, func(f Field) bool { return f.Key == key })
	if i >= 0 || d.ExactCase {
		return i
	}
	return slices.IndexFunc(fields, func(f Field) bool { return strings.EqualFold(f.Key, key) })
}

func (d *Decoder) decodeField(n *Node, field Field, parent reflect.Value) {
	value := field.In(parent)
	d.decode(n, value, n.Key)
	if d.Notice != nil && field.Default != "" && value.IsZero() {
		d.Notice(n.At.Errorf("%s is %s, so it takes its default of %s", n.Key, cmp.Or(n.Text, "empty"), field.Default))
	}
}

// keepUnknownKey reports a key that the struct t does not have, and says whether the key stays in its node.
func (d *Decoder) keepUnknownKey(n *Node, t reflect.Type, fields []Field) bool {
	if d.Newer != nil && d.Newer(t, n.Key) {
		return true
	}
	if len(d.problems) >= maxProblems {
		return false
	}
	keys := make([]string, len(fields))
	for i, f := range fields {
		keys[i] = f.Key
	}
	if _, edits := nearestTo(n.Key, keys); d.Newer != nil && edits > typoEdits {
		d.Notice(n.At.Errorf("%s has no key %q as far as Plimsoll knows, so the API server will judge it", t.Name(), n.Key))
		return true
	}
	unknown := n.At.Errorf("unknown key %q%s", n.Key, Hint(n.Key, keys))
	switch {
	case slices.ContainsFunc(keys, func(known string) bool { return Near(n.Key, known) }):
		d.fail(unknown)
	case d.Misplaced != nil && (d.Misplaced(t, n.Key) || isKeyOfChild(fields, n.Key)):
		d.fail(n.At.Errorf("unknown key %q here: check its spelling and its indentation%s", n.Key, Hint(n.Key, keys)))
	default:
		d.warnOrFail(unknown)
	}
	return false
}

// isKeyOfChild reports whether key belongs one level further in, in the struct of one of the fields.
func isKeyOfChild(fields []Field, key string) bool {
	for _, field := range fields {
		t := Elem(field.Type)
		if t.Kind() == reflect.Slice {
			t = Elem(t.Elem())
		}
		isPlainStruct := t.Kind() == reflect.Struct && t != reflect.TypeFor[Node]()
		if isPlainStruct && slices.ContainsFunc(Fields(t), func(inner Field) bool { return strings.EqualFold(inner.Key, key) }) {
			return true
		}
	}
	return false
}

func (d *Decoder) describe(t reflect.Type) *structInfo {
	if info := d.structs[t]; info != nil {
		return info
	}
	info := &structInfo{fields: Fields(t)}
	if at, ok := t.FieldByName("At"); ok && at.Type == reflect.TypeFor[Position]() {
		info.at = at.Index
	}
	if source, ok := t.FieldByName("Source"); ok && source.Type == reflect.TypeFor[Source]() {
		info.source = source.Index
	}
	if d.structs == nil {
		d.structs = map[reflect.Type]*structInfo{}
	}
	d.structs[t] = info
	return info
}
