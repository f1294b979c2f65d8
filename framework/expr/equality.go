package expr

import (
	"fmt"
	"slices"

	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
)

// checkEquality makes it an error to test a timestamp, a duration or bytes for equality with text that spells one.
// CEL would call the two unequal, so a rule with != would always hold. The API server refuses such a rule by its types.
// Here the types of many values are known only when the expression runs.
func (s *Set) checkEquality(step interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
	call, isCall := step.(interpreter.InterpretableCall)
	if !isCall {
		return step, nil
	}
	var compare func(left, right ref.Val) ref.Val
	switch call.Function() {
	case operators.Equals:
		compare = types.Equal
	case operators.NotEquals:
		compare = notEqual
	case operators.In:
		compare = isIn
	case "sets.contains", "sets.equivalent", "sets.intersects":
		bindings, err := s.env.Functions()[call.Function()].Bindings()
		if err != nil {
			return nil, err
		}
		compare = bindings[0].Binary
	default:
		return step, nil
	}
	if slices.ContainsFunc(call.Args(), isPlainConstant) {
		return step, nil
	}
	overload := call.OverloadID()
	if _, isConstant := call.Args()[1].(interpreter.InterpretableConst); isConstant && call.Function() == operators.In {
		overload = "" // or the optimizer would replace the call with a look-up in a set
	}
	return interpreter.NewCall(call.ID(), call.Function(), overload, call.Args(), func(args ...ref.Val) ref.Val {
		for i, value := range args {
			if name := typeSpeltBy(value, args[1-i]); name != "" {
				return types.WrapErr(textComparisonError{"a value", name})
			}
		}
		return compare(args[0], args[1])
	}), nil
}

// textComparisonError says that a field or a value is compared with text, although it has another type.
type textComparisonError struct{ subject, typeName string }

func (e textComparisonError) Error() string {
	return fmt.Sprintf("%s is of type %s, and never equals text: convert the text with %[2]s()", e.subject, e.typeName)
}

func notEqual(left, right ref.Val) ref.Val { return types.Bool(types.Equal(left, right) != types.True) }

func isIn(item, all ref.Val) ref.Val {
	if container, ok := all.(traits.Container); ok {
		return container.Contains(item)
	}
	return types.MaybeNoSuchOverloadErr(all)
}

// isPlainConstant reports whether an operand is a literal that needs no check.
func isPlainConstant(operand interpreter.InterpretableV2) bool {
	constant, isConstant := operand.(interpreter.InterpretableConst)
	if !isConstant {
		return false
	}
	switch constant.Value().(type) {
	case types.Int, types.Double, types.Bool, types.Null:
		return true
	}
	return false
}

// typeSpeltBy returns the name of a value's type, if the other value is text that spells a value of that type.
// It looks into optional values, and takes a list to be of its first item's type.
func typeSpeltBy(value, other ref.Val) string {
	switch value := value.(type) {
	case *types.Optional:
		if value.HasValue() {
			return typeSpeltBy(value.GetValue(), other)
		}
	case traits.Lister:
		if value.Size() != types.IntZero {
			return typeSpeltBy(value.Get(types.IntZero), other)
		}
	case types.Timestamp:
		if hasText(other, func(text string) bool { return strfmt.IsDateTime(text) || strfmt.IsDate(text) }) {
			return "timestamp"
		}
	case types.Duration:
		if hasText(other, strfmt.IsDuration) {
			return "duration"
		}
	case types.Bytes:
		if hasText(other, func(text string) bool { return text != "" }) {
			return "bytes"
		}
	}
	return ""
}

// hasText reports whether a value is, or holds, a text that matches.
func hasText(value ref.Val, matches func(string) bool) bool {
	switch value := value.(type) {
	case types.String:
		return matches(string(value))
	case *types.Optional:
		return value.HasValue() && hasText(value.GetValue(), matches)
	case traits.Lister:
		for items := value.Iterator(); items.HasNext() == types.True; {
			if hasText(items.Next(), matches) {
				return true
			}
		}
	}
	return false
}
