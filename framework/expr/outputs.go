package expr

import (
	"encoding/base64"
	"math"
	"slices"
	"time"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	kubecel "k8s.io/apiserver/pkg/cel"
)

// output is what an expression must give.
type output struct {
	// name ends the sentence "it must be".
	name string
	// types are the names of the types that convert may accept. With none, it may accept any.
	types   []string
	convert func(ref.Val) (result any, fits bool)
}

func (o output) allows(t *types.Type) bool {
	return o.types == nil || t.Kind() == types.DynKind || slices.Contains(o.types, t.TypeName())
}

// Predicate adds an expression that is true or false. keys lead to it in the params. It is nil if the text is empty or wrong.
func (s *Set) Predicate(text string, keys ...string) *Expr {
	return s.add(text, keys, output{"true or false", []string{"bool"}, func(value ref.Val) (any, bool) {
		truth, isBool := value.(types.Bool)
		return bool(truth), isBool
	}})
}

// Holds evaluates a predicate. The error is fit to print.
func (e *Expr) Holds(p Pair) (bool, error) { return resultAs[bool](e, p) }

// Key is Predicate for an expression of any type, whose values are only told apart.
func (s *Set) Key(text string, keys ...string) *Expr {
	return s.add(text, keys, output{convert: func(value ref.Val) (any, bool) { return types.Format(value), true }})
}

// Label is Key for the value of a metric's label, in which text has no quotes.
func (s *Set) Label(text string, keys ...string) *Expr {
	return s.add(text, keys, output{convert: func(value ref.Val) (any, bool) {
		if text, isText := value.(types.String); isText {
			return string(text), true
		}
		return types.Format(value), true
	}})
}

// Text evaluates a key or a label. Print it only through [Expr.Show].
func (e *Expr) Text(p Pair) (string, error) { return resultAs[string](e, p) }

// Number is Predicate for an expression that gives a number, a quantity, or the text of a quantity.
func (s *Set) Number(text string, keys ...string) *Expr {
	allowed := []string{"int", "uint", "double", "string", kubecel.QuantityType.TypeName()}
	return s.add(text, keys, output{"a finite number or a quantity", allowed, toNumber})
}

// Number evaluates a number.
func (e *Expr) Number(p Pair) (float64, error) { return resultAs[float64](e, p) }

func toNumber(value ref.Val) (any, bool) {
	if _, isText := value.(types.String); isText {
		value = toQuantity(value)
	}
	var number float64
	switch value := value.(type) {
	case types.Int, types.Uint, types.Double:
		number = float64(value.ConvertToType(types.DoubleType).(types.Double))
	case kubecel.Quantity:
		number = value.AsFloat64Slow()
	default:
		return nil, false
	}
	return number, isFinite(number)
}

func isFinite(number float64) bool { return !math.IsNaN(number) && !math.IsInf(number, 0) }

// Duration is Predicate for an expression that gives a duration, or the text of one.
func (s *Set) Duration(text string, keys ...string) *Expr {
	allowed := []string{"string", types.DurationType.TypeName()}
	return s.add(text, keys, output{"a duration, such as 200ms", allowed, func(value ref.Val) (any, bool) {
		if text, isText := value.(types.String); isText {
			value = text.ConvertToType(types.DurationType)
		}
		duration, isDuration := value.(types.Duration)
		return duration.Duration, isDuration
	}})
}

// Duration evaluates a duration.
func (e *Expr) Duration(p Pair) (time.Duration, error) { return resultAs[time.Duration](e, p) }

// jsonValue tells a result of any type from an error.
type jsonValue struct{ value any }

// JSON is Predicate for an expression whose value is written into an object.
func (s *Set) JSON(text string, keys ...string) *Expr {
	return s.add(text, keys, output{name: "a value that JSON can hold", convert: func(value ref.Val) (any, bool) {
		converted, fits := toJSON(value)
		return jsonValue{converted}, fits
	}})
}

// JSON evaluates a value for an object. Times, durations, quantities and bytes become text, as the API has them.
func (e *Expr) JSON(p Pair) (any, error) {
	result, err := resultAs[jsonValue](e, p)
	return result.value, err
}

func toJSON(value ref.Val) (any, bool) {
	switch value := value.(type) {
	case types.Null:
		return nil, true
	case types.Bool, types.Int, types.Uint, types.String:
		return value.Value(), true
	case types.Double:
		return float64(value), isFinite(float64(value))
	case types.Bytes:
		return base64.StdEncoding.EncodeToString(value), true
	case types.Timestamp:
		return value.UTC().Format(time.RFC3339Nano), true
	case types.Duration:
		return value.String(), true
	case kubecel.Quantity:
		return value.DeepCopy().ToUnstructured(), true
	case *objectValue:
		return value.fields, true
	case traits.Mapper:
		return mapToJSON(value)
	case traits.Lister:
		return listToJSON(value)
	}
	return nil, false
}

func mapToJSON(from traits.Mapper) (any, bool) {
	entries := map[string]any{}
	for keys := from.Iterator(); keys.HasNext() == types.True; {
		key := keys.Next()
		name, isText := key.(types.String)
		entry, fits := toJSON(from.Get(key))
		if !isText || !fits {
			return nil, false
		}
		entries[string(name)] = entry
	}
	return entries, true
}

func listToJSON(from traits.Lister) (any, bool) {
	items := []any{}
	for values := from.Iterator(); values.HasNext() == types.True; {
		item, fits := toJSON(values.Next())
		if !fits {
			return nil, false
		}
		items = append(items, item)
	}
	return items, true
}
