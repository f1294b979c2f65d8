package expr

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"k8s.io/apimachinery/pkg/api/resource"
)

const quantityName = "kubernetes.Quantity"

// quantity is a resource.Quantity as a value of CEL's.
type quantity struct{ resource.Quantity }

func (quantity) Type() ref.Type { return cel.OpaqueType(quantityName) }
func (q quantity) Value() any   { return q.Quantity }

func (quantity) ConvertToNative(reflect.Type) (any, error) {
	return nil, errors.New("a quantity has no other form")
}

func (q quantity) ConvertToType(to ref.Type) ref.Val {
	if to == types.TypeType {
		return cel.OpaqueType(quantityName)
	}
	return types.NewErr("a quantity cannot become %s", to.TypeName())
}

func (q quantity) Equal(other ref.Val) ref.Val {
	that, ok := other.(quantity)
	return types.Bool(ok && q.Cmp(that.Quantity) == 0)
}

// hugeExponent marks text whose arithmetic would take minutes, which the cost limit does not see.
var hugeExponent = regexp.MustCompile(`[eE][-+]?0*[1-9]\d{3}`)

// toQuantity takes a quantity, text, or the whole number that a custom kind may hold in place of text.
func toQuantity(value ref.Val) (quantity, error) {
	if q, ok := value.(quantity); ok {
		return q, nil
	}
	text := fmt.Sprint(value.Value())
	if hugeExponent.MatchString(text) {
		return quantity{}, errors.New("the quantity's exponent is too large")
	}
	q, err := resource.ParseQuantity(text)
	return quantity{q}, err
}

// quantities declares the functions that Kubernetes' own CEL has for them.
func quantities() []cel.EnvOption {
	self := cel.OpaqueType(quantityName)
	parse := cel.UnaryBinding(func(value ref.Val) ref.Val {
		q, err := toQuantity(value)
		if err != nil {
			return types.WrapErr(err)
		}
		return q
	})
	parses := cel.UnaryBinding(func(value ref.Val) ref.Val {
		_, err := toQuantity(value)
		return types.Bool(err == nil)
	})
	sign := cel.UnaryBinding(func(value ref.Val) ref.Val {
		q := value.(quantity)
		return types.Int(q.Sign())
	})
	unary := func(name string, result *cel.Type, f func(q quantity) ref.Val) cel.EnvOption {
		return cel.Function(name, cel.MemberOverload("quantity_"+name, []*cel.Type{self}, result,
			cel.UnaryBinding(func(value ref.Val) ref.Val { return f(value.(quantity)) })))
	}
	binary := func(name string, other, result *cel.Type, f func(q quantity, other resource.Quantity) ref.Val) cel.EnvOption {
		return cel.Function(name, cel.MemberOverload("quantity_"+name+"_"+other.TypeName(), []*cel.Type{self, other}, result,
			cel.BinaryBinding(func(a, b ref.Val) ref.Val {
				that, _ := toQuantity(b) // a quantity or an int
				return f(quantity{a.(quantity).DeepCopy()}, that.Quantity)
			})))
	}
	add := func(q quantity, other resource.Quantity) ref.Val { q.Add(other); return q }
	sub := func(q quantity, other resource.Quantity) ref.Val { q.Sub(other); return q }
	return []cel.EnvOption{
		cel.Function("quantity", cel.Overload("string_to_quantity", []*cel.Type{cel.StringType}, self, parse),
			cel.Overload("int_to_quantity", []*cel.Type{cel.IntType}, self, parse)),
		cel.Function("isQuantity", cel.Overload("is_quantity", []*cel.Type{cel.StringType}, cel.BoolType, parses)),
		cel.Function("sign", cel.Overload("sign_of_quantity", []*cel.Type{self}, cel.IntType, sign),
			cel.MemberOverload("quantity_sign", []*cel.Type{self}, cel.IntType, sign)),
		unary("asApproximateFloat", cel.DoubleType, func(q quantity) ref.Val { return types.Double(q.AsApproximateFloat64()) }),
		unary("isInteger", cel.BoolType, func(q quantity) ref.Val {
			_, whole := q.AsInt64()
			return types.Bool(whole)
		}),
		unary("asInteger", cel.IntType, func(q quantity) ref.Val {
			if n, whole := q.AsInt64(); whole {
				return types.Int(n)
			}
			return types.NewErr("the quantity is not an integer")
		}),
		binary("compareTo", self, cel.IntType, func(q quantity, other resource.Quantity) ref.Val { return types.Int(q.Cmp(other)) }),
		binary("isLessThan", self, cel.BoolType, func(q quantity, other resource.Quantity) ref.Val { return types.Bool(q.Cmp(other) < 0) }),
		binary("isGreaterThan", self, cel.BoolType, func(q quantity, other resource.Quantity) ref.Val { return types.Bool(q.Cmp(other) > 0) }),
		binary("add", self, self, add), binary("add", cel.IntType, self, add),
		binary("sub", self, self, sub), binary("sub", cel.IntType, self, sub),
	}
}
