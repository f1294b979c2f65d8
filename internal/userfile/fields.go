package userfile

import (
	"reflect"
	"slices"
	"strings"
)

// Field is a key of a struct.
type Field struct {
	Key string
	// Doc is the field's help text: its `doc` tag, and a sentence that names Default.
	Doc string
	// Default is the `default` tag, such as "5m". It says what takes the place of a zero, in a field where zero
	// cannot be asked for. It is text for people: the code that owns the field applies the default.
	Default string
	Type    reflect.Type
	Index   []int
	// Always is set by the tag `render:"always"`: [Encode] then keeps a zero value.
	Always bool
	// Syntax is the `syntax` tag: the language that the field's text is in.
	Syntax string
	// Tag has all the tags, for those that other packages define.
	Tag reflect.StructTag
}

// Fields lists a struct's keys by their `json` tags, with embedded structs inlined.
func Fields(t reflect.Type) []Field {
	own := make([]Field, 0, t.NumField())
	var inherited []Field
	for i := range t.NumField() {
		f := t.Field(i)
		key, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		switch {
		case key == "-":
		case f.Anonymous && key == "" && Elem(f.Type).Kind() == reflect.Struct:
			for _, inner := range Fields(Elem(f.Type)) {
				inner.Index = append([]int{i}, inner.Index...)
				inherited = append(inherited, inner)
			}
		case f.IsExported() && f.Type.Kind() != reflect.Func:
			if key == "" {
				key = strings.ToLower(f.Name[:1]) + f.Name[1:]
			}
			own = append(own, newField(key, f))
		}
	}
	inherited = slices.DeleteFunc(inherited, func(hidden Field) bool {
		return slices.ContainsFunc(own, func(f Field) bool { return f.Key == hidden.Key })
	})
	fields := append(inherited, own...)
	slices.SortFunc(fields, func(a, b Field) int { return slices.Compare(a.Index, b.Index) })
	return fields
}

func newField(key string, f reflect.StructField) Field {
	field := Field{
		Key:     key,
		Doc:     f.Tag.Get("doc"),
		Default: f.Tag.Get("default"),
		Type:    f.Type,
		Index:   f.Index,
		Always:  f.Tag.Get("render") == "always",
		Syntax:  f.Tag.Get("syntax"),
		Tag:     f.Tag,
	}
	if field.Default != "" {
		field.Doc = strings.TrimSpace(field.Doc + " Default: " + field.Default + ".")
	}
	return field
}

// Elem is t without its pointers.
func Elem(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}

// In returns the field of a struct, and makes the embedded structs that lead to it.
func (f Field) In(v reflect.Value) reflect.Value {
	for _, i := range f.Index {
		v = allocated(v).Field(i)
	}
	return v
}

// allocated follows pointers, and first allocates each that is nil.
func allocated(v reflect.Value) reflect.Value {
	for v.Kind() == reflect.Pointer {
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		v = v.Elem()
	}
	return v
}
