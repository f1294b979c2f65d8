package expr

import (
	"reflect"
	"slices"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"k8s.io/apiserver/pkg/cel/openapi"
)

// Kubernetes' own conversion does the scalars and the unordered lists. It cannot do whole objects, because it hides
// what a CRD's rule may not read, and an expression here may: most of metadata, and the fields that a schema only preserves.

// NativeToValue gives a JSON value its type in CEL. It makes a schema a [types.Adapter].
func (s *valueSchema) NativeToValue(value any) ref.Val {
	if s == nil {
		return types.DefaultTypeAdapter.NativeToValue(value)
	}
	switch value := value.(type) {
	case map[string]any:
		if s.properties != nil {
			return &objectValue{fields: value, schema: s}
		}
		return mapValue{types.NewStringInterfaceMap(s.items, value)}
	case []any:
		list := listValue{types.NewDynamicList(s.items, value)}
		if s.unordered != nil {
			return &unorderedList{listValue: list, items: value, schema: s}
		}
		return list
	case string, int64, float64:
		if s.scalar != nil {
			return openapi.UnstructuredToVal(value, s.scalar)
		}
	}
	return types.DefaultTypeAdapter.NativeToValue(value)
}

// listValue and mapValue hide the Fold method of CEL's own, which would give a loop with two variables the items untyped.
type (
	listValue struct{ traits.Lister }
	mapValue  struct{ traits.Mapper }
)

func (l listValue) IsZeroValue() bool { return l.Size() == types.IntZero }
func (l listValue) String() string    { return types.Format(l.Lister) }
func (m mapValue) IsZeroValue() bool  { return m.Size() == types.IntZero }
func (m mapValue) String() string     { return types.Format(m.Mapper) }

// Add keeps the order, even where CEL's own list would return the other one as it is, because this one is empty.
func (l listValue) Add(other ref.Val) ref.Val {
	if unordered, ok := other.(*unorderedList); ok {
		other = unordered.listValue
	}
	return l.Lister.Add(other)
}

// objectValue is an object with named fields. It is a [traits.Mapper].
type objectValue struct {
	fields map[string]any
	schema *valueSchema
}

// Find takes a field's name, escaped or not. A field that is null is absent.
func (o *objectValue) Find(key ref.Val) (ref.Val, bool) {
	text, isText := key.(types.String)
	if !isText {
		return nil, false
	}
	name := unescape(string(text))
	if o.fields[name] == nil {
		return nil, false
	}
	return o.field(name), true
}

func (o *objectValue) field(name string) ref.Val {
	return o.schema.properties[name].NativeToValue(o.fields[name])
}

func (o *objectValue) Get(key ref.Val) ref.Val {
	if value, found := o.Find(key); found {
		return value
	}
	return types.NewErr("no such key: %v", key)
}

func (o *objectValue) Contains(key ref.Val) ref.Val {
	_, found := o.Find(key)
	return types.Bool(found)
}

func (o *objectValue) Equal(other ref.Val) ref.Val {
	that, isObject := other.(*objectValue)
	if !isObject {
		return o.untyped().Equal(other)
	}
	if len(o.fields) != len(that.fields) {
		return types.False
	}
	var result ref.Val = types.True
	for name := range o.fields {
		if _, found := that.fields[name]; !found {
			return types.False
		}
		// A difference outweighs an error, so that the order of the map does not matter.
		switch equal := o.field(name).Equal(that.field(name)); equal {
		case types.False:
			return types.False
		case types.True:
		default:
			result = equal
		}
	}
	return result
}

func (o *objectValue) untyped() traits.Mapper {
	return types.NewStringInterfaceMap(types.DefaultTypeAdapter, o.fields)
}

func (o *objectValue) Iterator() traits.Iterator         { return o.untyped().Iterator() }
func (o *objectValue) Size() ref.Val                     { return types.Int(len(o.fields)) }
func (o *objectValue) Type() ref.Type                    { return types.MapType }
func (o *objectValue) Value() any                        { return o.fields }
func (o *objectValue) String() string                    { return types.Format(o.untyped()) }
func (o *objectValue) ConvertToType(to ref.Type) ref.Val { return o.untyped().ConvertToType(to) }

func (o *objectValue) ConvertToNative(to reflect.Type) (any, error) {
	return o.untyped().ConvertToNative(to)
}

// unorderedList is a list of type set or map. It equals itself in another order, and to add to it is to merge.
type unorderedList struct {
	listValue
	items  []any
	schema *valueSchema
}

// kubernetesList is the list as the API server has it. That appends to its items, which snapshots share.
func (l *unorderedList) kubernetesList() traits.Lister {
	return openapi.UnstructuredToVal(slices.Clip(l.items), l.schema.unordered).(traits.Lister)
}

func (l *unorderedList) Equal(other ref.Val) ref.Val {
	if l.Lister.Equal(other) == types.True {
		return types.True
	}
	switch that := other.(type) {
	case *unorderedList:
		return l.kubernetesList().Equal(that.kubernetesList())
	case traits.Lister:
		return l.kubernetesList().Equal(that)
	}
	return types.False
}

func (l *unorderedList) Add(other ref.Val) ref.Val {
	sum := l.kubernetesList().Add(other)
	if types.IsError(sum) {
		return sum
	}
	return l.schema.NativeToValue(sum.Value())
}
