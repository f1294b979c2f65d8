package framework

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/plimsoll/plimsoll/framework/internal/binding"
	"github.com/plimsoll/plimsoll/framework/internal/hidden"
)

// Params is a method's config, decoded and checked. Only [Method.Bind] and [Params.BindGather] make one,
// so whoever takes a Params has nothing left to check. The zero value stands for no params, as of a skipped method.
type Params struct{ bound }

type bound = hidden.Field[binding.Params]

// ParamSource says where params come from. The zero value gives the method's zero config.
type ParamSource struct {
	// Decode fills config, which points to a zero config struct.
	Decode func(config any) error
	// ReadFile serves a config that is a [FileReader]. If it is nil, no file is read.
	ReadFile func(path string, into any) error
}

// FromConfig returns the source of a config struct that Go code has filled in.
func FromConfig[C any](config C) ParamSource {
	return ParamSource{Decode: func(into any) error {
		target, fits := into.(*C)
		if !fits {
			return fmt.Errorf("the method takes %v, not %T", reflect.TypeOf(into).Elem(), config)
		}
		*target = config
		return nil
	}}
}

// Validator is a config that can check itself. Validate is called before any cluster starts.
type Validator interface {
	Validate() error
}

// InvalidParamsError is the error of params that were decoded, but that the method refuses.
type InvalidParamsError struct {
	// Err is what the config's Validate or the fold's Adjust returned.
	Err error
}

func (e *InvalidParamsError) Error() string { return e.Err.Error() }

func (e *InvalidParamsError) Unwrap() error { return e.Err }

// Bind decodes and checks the params of a start or an action. An error of the source is returned as it is.
// The method's own refusal is an [InvalidParamsError].
func (m Method) Bind(source ParamSource) (Params, error) {
	if m.binding() == nil {
		return Params{}, fmt.Errorf("method %s was not made by framework.Define", m.Name)
	}
	config, err := source.load(m.binding().ConfigType)
	if err != nil {
		return Params{}, err
	}
	return newParams(binding.Params{Method: m.binding(), Config: config, Given: config}), nil
}

// BindGather is [Method.Bind] for a gather of the measurement that was started with p. The source holds
// the start's params under the gather's own. The method refuses a gather that asks for other evidence than the start
// collects. If the method takes no params at a gather, the source is only checked, and the result is p.
func (p Params) BindGather(source ParamSource) (Params, error) {
	start := hidden.Get(&p)
	if start.Method == nil {
		return Params{}, errors.New("the params of the measurement's start are not bound")
	}
	given, err := source.load(start.Method.ConfigType)
	if err != nil {
		return Params{}, err
	}
	if start.Method.Adjust == nil {
		return p, nil
	}
	config, err := start.Method.Adjust(start.Config, given)
	if err != nil {
		return Params{}, &InvalidParamsError{err}
	}
	if err := validate(config); err != nil {
		return Params{}, err
	}
	return newParams(binding.Params{Method: start.Method, Config: config, Given: given}), nil
}

func newParams(parts binding.Params) Params {
	var p Params
	hidden.Set(&p, parts)
	return p
}

// load returns a pointer to a valid config.
func (s ParamSource) load(configType reflect.Type) (any, error) {
	config := reflect.New(configType).Interface()
	if s.Decode != nil {
		if err := s.Decode(config); err != nil {
			return nil, err
		}
	}
	if reader, ok := config.(FileReader); ok && s.ReadFile != nil {
		if err := reader.ReadFiles(s.ReadFile); err != nil {
			return nil, err
		}
	}
	return config, validate(config)
}

func validate(config any) error {
	validator, ok := config.(Validator)
	if !ok {
		return nil
	}
	if err := validator.Validate(); err != nil {
		return &InvalidParamsError{err}
	}
	return nil
}

// IsZero reports whether p stands for no params.
func (p Params) IsZero() bool { return p.Config() == nil }

// Config returns a pointer to the config struct, which must not be changed. It is nil for the zero value.
func (p Params) Config() any { return hidden.Get(&p).Config }

// Needs returns what the config asks of a run.
func (p Params) Needs() Needs {
	if planner, ok := p.Config().(Planner); ok {
		return planner.Needs()
	}
	return Needs{}
}

// New returns the measurement with these params, not yet started. p must not be the zero value.
func (p Params) New() Measurement {
	parts := hidden.Get(&p)
	return parts.Method.New(parts.Config).(Measurement)
}
