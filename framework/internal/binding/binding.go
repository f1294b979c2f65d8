// Package binding holds what defining a method, and binding its params, leave for the engine.
package binding

import (
	"context"
	"reflect"
)

// Method is the code behind a method's name. Each config is a pointer to a ConfigType.
type Method struct {
	ConfigType reflect.Type
	// New returns a framework.Measurement that is not yet started.
	New func(config any) any
	// IsFold says that New returns a fold.Measurement which nothing has wrapped.
	IsFold bool
	// Adjust returns the config of a gather that was given params of its own. It is nil if the method takes none.
	Adjust func(start, given any) (any, error)
	// Act performs an action on a measurement that is not a fold. It is nil if the measurement has none.
	Act func(ctx context.Context, measurement any, action string, config any) error
}

// Params is a config that has been decoded and checked.
type Params struct {
	Method *Method
	Config any
	// Given is the config as it was decoded. It differs from Config only after Adjust.
	Given any
}
