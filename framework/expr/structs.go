package expr

import (
	"encoding/json"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/google/cel-go/common/types"

	"github.com/plimsoll/plimsoll/internal/newer"
	"github.com/plimsoll/plimsoll/internal/userfile"
)

// structs shows a built-in kind's Go types to CEL's checker in their JSON form. At run time the values are maps.
type structs struct {
	types.Provider
	named map[string]reflect.Type
	// hints are by the checker's message.
	hints map[string]string
}

func (s *structs) typeOf(t reflect.Type) *types.Type {
	t = userfile.Elem(t)
	switch {
	case hasOwnForm(t):
		return types.DynType
	case t.Kind() == reflect.String || t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return types.StringType
	case t.Kind() == reflect.Bool:
		return types.BoolType
	case t.Kind() == reflect.Int32 || t.Kind() == reflect.Int64:
		return types.IntType
	case t.Kind() == reflect.Slice:
		return types.NewListType(s.typeOf(t.Elem()))
	case t.Kind() == reflect.Map:
		return types.NewMapType(types.StringType, s.typeOf(t.Elem()))
	case t.Kind() == reflect.Struct:
		name := path.Base(path.Dir(t.PkgPath())) + "." + t.String()
		s.named[name] = t
		return types.NewObjectType(name)
	}
	return types.DynType
}

// hasOwnForm reports whether a type's JSON is not that of its fields, as for a time or a quantity.
func hasOwnForm(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[json.Marshaler]())
}

// jsonFields are a struct's fields by their keys.
func jsonFields(t reflect.Type) map[string]reflect.StructField {
	all := map[string]reflect.StructField{}
	for _, f := range userfile.Fields(t) {
		field := t.FieldByIndex(f.Index)
		field.Index = f.Index
		all[f.Key] = field
	}
	return all
}

func (s *structs) FindStructType(name string) (*types.Type, bool) {
	if s.named[name] == nil {
		return s.Provider.FindStructType(name)
	}
	return types.NewTypeTypeWithParam(types.NewObjectType(name)), true
}

func (s *structs) FindStructFieldType(name, key string) (*types.FieldType, bool) {
	if s.named[name] == nil {
		return s.Provider.FindStructFieldType(name, key)
	}
	all := jsonFields(s.named[name])
	field, found := all[unescape(key)]
	if !found && newer.Field(s.named[name], unescape(key)) {
		return &types.FieldType{Type: types.DynType}, true
	} else if !found {
		s.hints["undefined field '"+key+"'"] = " in " + name[strings.LastIndex(name, ".")+1:] + userfile.Hint(key, slices.Sorted(maps.Keys(all)))
		return nil, false
	}
	return &types.FieldType{Type: s.typeOf(field.Type)}, true
}

// explain adds to a message of the checker's what the user may have meant.
func (s *structs) explain(message string) string {
	if strings.HasPrefix(message, "undeclared reference") {
		message, _, _ = strings.Cut(message, " (in container")
		return message + ": the variables are object and oldObject"
	}
	return message + s.hints[message]
}
