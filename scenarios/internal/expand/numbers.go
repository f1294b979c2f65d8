package expand

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strings"
	"text/template"

	"github.com/plimsoll/plimsoll/internal/userfile"
)

var errDivisionByZero = errors.New("division by zero")

func numberFunctions() template.FuncMap {
	functions := template.FuncMap{
		"Mod":  mod,
		"Ceil": func(value any) (float64, error) { x, err := toFloat(value); return math.Ceil(x), err },
		"eq":   equalsAny,
		"ne":   func(a, b any) (bool, error) { same, err := equalsAny(a, b); return !same, err },
		"lt":   ordering(func(order int) bool { return order < 0 }),
		"le":   ordering(func(order int) bool { return order <= 0 }),
		"gt":   ordering(func(order int) bool { return order > 0 }),
		"ge":   ordering(func(order int) bool { return order >= 0 }),
	}
	for name, op := range map[string]operation{
		"Add":      {apply: func(a, b float64) float64 { return a + b }},
		"Multiply": {apply: func(a, b float64) float64 { return a * b }},
		"Max":      {apply: math.Max},
		"Min":      {apply: math.Min},
		"Subtract": {apply: func(a, b float64) float64 { return a - b }, binary: true},
		"Divide":   {apply: func(a, b float64) float64 { return a / b }, binary: true, divides: true},
	} {
		functions[name+"Float"] = op.fold
		functions[name+"Int"] = func(first any, rest ...any) (int, error) {
			result, err := op.fold(first, rest...)
			if err != nil {
				return 0, err
			}
			return toInt(result)
		}
	}
	return functions
}

type operation struct {
	apply           func(a, b float64) float64
	binary, divides bool
}

func (op operation) fold(first any, rest ...any) (float64, error) {
	if op.binary && len(rest) != 1 {
		return 0, fmt.Errorf("it takes 2 arguments, not %d", len(rest)+1)
	}
	result, err := toFloat(first)
	if err != nil {
		return 0, err
	}
	for _, value := range rest {
		x, err := toFloat(value)
		if err != nil {
			return 0, err
		} else if op.divides && x == 0 {
			return 0, errDivisionByZero
		}
		result = op.apply(result, x)
	}
	if math.IsInf(result, 0) || math.IsNaN(result) {
		return 0, errors.New("the result is too large")
	}
	return result, nil
}

func mod(dividend, divisor any) (int, error) {
	a, err1 := toInt(dividend)
	b, err2 := toInt(divisor)
	if err := cmp.Or(err1, err2); err != nil {
		return 0, err
	} else if b == 0 {
		return 0, errDivisionByZero
	}
	return a % b, nil
}

func toFloat(value any) (float64, error) {
	if text, ok := value.(string); ok {
		if number, ok := userfile.Number(strings.TrimSpace(text)); ok {
			value = number
		}
	}
	switch v := reflect.ValueOf(value); {
	case v.CanInt():
		return float64(v.Int()), nil
	case v.CanUint():
		return float64(v.Uint()), nil
	case v.CanFloat():
		return v.Float(), nil
	}
	return 0, fmt.Errorf("%s is not a number", describe(value))
}

// toInt cuts toward zero.
func toInt(value any) (int, error) {
	const largestExact = 1 << 53
	x, err := toFloat(value)
	if math.Abs(x) > largestExact {
		return 0, fmt.Errorf("%g is too large", x)
	}
	return int(x), err
}

func count(value any) (int, error) {
	n, err := toInt(value)
	if n < 0 {
		return 0, fmt.Errorf("the count %d is negative", n)
	}
	return n, err
}

func describe(value any) string {
	if value == nil {
		return "a variable with no value"
	}
	return fmt.Sprintf("%.60q", fmt.Sprint(value))
}

// order compares two texts as texts, and anything else as numbers.
func order(a, b any) (int, error) {
	textA, okA := a.(string)
	textB, okB := b.(string)
	if okA && okB {
		return strings.Compare(textA, textB), nil
	}
	x, err1 := toFloat(a)
	y, err2 := toFloat(b)
	return cmp.Compare(x, y), cmp.Or(err1, err2)
}

func ordering(holds func(order int) bool) func(a, b any) (bool, error) {
	return func(a, b any) (bool, error) {
		result, err := order(a, b)
		return holds(result), err
	}
}

func equalsAny(value, first any, rest ...any) (bool, error) {
	for _, other := range append([]any{first}, rest...) {
		for _, side := range []any{value, other} {
			if kind := reflect.ValueOf(side).Kind(); value != nil && other != nil && (kind == reflect.Slice || kind == reflect.Map) {
				return false, errors.New("a list or a map cannot be compared")
			}
		}
		if result, err := order(value, other); err == nil && result == 0 || err != nil && describe(value) == describe(other) {
			return true, nil
		}
	}
	return false, nil
}

// Variable returns a value of YAML or JSON as templates hold it, with int for whole numbers.
func Variable(value any) any {
	switch v := value.(type) {
	case int64:
		return int(v)
	case []any:
		list := make([]any, len(v))
		for i, item := range v {
			list[i] = Variable(item)
		}
		return list
	case map[string]any:
		entries := make(map[string]any, len(v))
		for key, item := range v {
			entries[key] = Variable(item)
		}
		return entries
	}
	return value
}
