// Package params enforces the rules that the configs of the built-in measurements declare in struct tags:
//
//	min:"0"         the number or duration cannot be negative
//	gather:"fixed"  a gather cannot give the param another value than the start did
package params

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
)

// Validate returns an error for each param of a config that is below its minimum.
func Validate(config any) error {
	var problems []error
	value := reflect.ValueOf(config)
	for _, field := range reflect.VisibleFields(value.Type()) {
		if field.Tag.Get("min") != "0" {
			continue
		}
		param := reflect.Indirect(value.FieldByIndex(field.Index))
		if !isAtLeastZero(param) {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			problems = append(problems, fmt.Errorf("%s is %v, but cannot be negative", name, param))
		}
	}
	return errors.Join(problems...)
}

// isAtLeastZero is true for a param that was not given, and false for NaN.
func isAtLeastZero(param reflect.Value) bool {
	switch {
	case !param.IsValid():
		return true
	case param.CanFloat():
		return param.Float() >= 0
	default:
		return param.Int() >= 0
	}
}

// ErrFixed is the error of a gather that changes a fixed param.
var ErrFixed = errors.New("a gather cannot change which objects are watched: start another measurement under its own identifier")

// Adjuster is embedded in a fold whose gathers may change every param of C that is not fixed.
type Adjuster[C any] struct{}

// Adjust returns the gather's config, or [ErrFixed].
func (Adjuster[C]) Adjust(start, next C) (C, error) {
	if FixedChanged(start, next) {
		return next, ErrFixed
	}
	return next, nil
}

// FixedChanged reports whether two configs differ in a fixed param.
func FixedChanged[C any](start, next C) bool {
	before, after := reflect.ValueOf(start), reflect.ValueOf(next)
	return slices.ContainsFunc(reflect.VisibleFields(before.Type()), func(field reflect.StructField) bool {
		if field.Tag.Get("gather") != "fixed" {
			return false
		}
		// To Semantic, an empty list equals a list that was not given.
		return !equality.Semantic.DeepEqual(before.FieldByIndex(field.Index).Interface(), after.FieldByIndex(field.Index).Interface())
	})
}
