package expr

import (
	"errors"
	"fmt"
	"regexp"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/checker"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/ext"
	"k8s.io/apimachinery/pkg/api/resource"
	kubecel "k8s.io/apiserver/pkg/cel"
	"k8s.io/apiserver/pkg/cel/library"
)

// stringsVersion is the last version of CEL's string extension whose format function prints what the API server's does.
const stringsVersion = 3

// functions has all that a CRD's rule can call, and no variables. The API server's own environment is of no use here:
// it counts the cost of every evaluation, which is slow, and its constructor differs between versions.
var functions = sync.OnceValues(func() (*cel.Env, error) {
	options := []cel.EnvOption{
		cel.EagerlyValidateDeclarations(true), // once, in place of once for each set
		cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true),
		ext.Strings(ext.StringsVersion(stringsVersion)), ext.Lists(), ext.Sets(), ext.TwoVarComprehensions(),
		library.Lists(), library.Regex(), library.URLs(), library.Quantity(), library.IP(), library.CIDR(), library.Format(),
		library.SemverLib(library.SemverVersion(1)),
		cel.ASTValidators(cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals(), cel.ValidateRegexLiterals()),
		cel.CostEstimatorOptions(checker.PresenceTestHasCost(false)),
	}
	return cel.NewEnv(append(options, quantityOverloads()...)...)
})

// quantityOverloads amend Kubernetes' functions on quantities. An overload with the library's own id replaces that one.
func quantityOverloads() []cel.EnvOption {
	isQuantity := func(value ref.Val) ref.Val { return types.Bool(!types.IsError(toQuantity(value))) }
	sign := func(value ref.Val) ref.Val { return types.Int(value.(kubecel.Quantity).Sign()) }
	return []cel.EnvOption{
		cel.Function("quantity",
			cel.Overload("string_to_quantity", []*cel.Type{cel.StringType}, kubecel.QuantityType, cel.UnaryBinding(toQuantity)),
			cel.Overload("int_to_quantity", []*cel.Type{cel.IntType}, kubecel.QuantityType, cel.UnaryBinding(toQuantity))),
		cel.Function("isQuantity",
			cel.Overload("is_quantity_string", []*cel.Type{cel.StringType}, cel.BoolType, cel.UnaryBinding(isQuantity))),
		cel.Function("sign",
			cel.MemberOverload("quantity_member_sign", []*cel.Type{kubecel.QuantityType}, cel.IntType, cel.UnaryBinding(sign))),
	}
}

// hugeExponent marks text whose arithmetic would take minutes, which the cost limit does not see.
var hugeExponent = regexp.MustCompile(`[eE][-+]?0*[1-9]\d{3}`)

// toQuantity takes text, or the whole number that a custom kind may hold in place of text.
func toQuantity(value ref.Val) ref.Val {
	text := fmt.Sprint(value.Value())
	if hugeExponent.MatchString(text) {
		return types.WrapErr(errors.New("the quantity's exponent is too large"))
	}
	quantity, err := resource.ParseQuantity(text)
	if err != nil {
		return types.WrapErr(err)
	}
	return kubecel.Quantity{Quantity: &quantity}
}
