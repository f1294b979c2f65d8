package resulttest

import (
	"context"
	"reflect"
	"testing"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/engine"
	"github.com/plimsoll/plimsoll/reports"
)

// Call runs a method as a scenario does, so that a test can give it actions, and other params at a gather.
// It is a [framework.Measurement].
type Call struct {
	// JustStarted says that no step lies between the start and the gather.
	JustStarted bool

	spec    engine.Spec
	running *engine.Running
}

// NewCall binds a method to the params of its start: a config struct, or a [framework.ParamSource].
func NewCall(t testing.TB, method framework.Method, config any) *Call {
	t.Helper()
	start, err := method.Bind(sourceOf(config))
	if err != nil {
		t.Fatal(err)
	}
	return &Call{spec: engine.Spec{Method: method, Params: start}}
}

func sourceOf(config any) framework.ParamSource {
	if source, ok := config.(framework.ParamSource); ok {
		return source
	}
	return framework.ParamSource{Decode: func(into any) error {
		reflect.ValueOf(into).Elem().Set(reflect.ValueOf(config))
		return nil
	}}
}

// Start starts the measurement.
func (c *Call) Start(ctx context.Context, env *framework.Env) (err error) {
	c.running, err = engine.Start(ctx, env, c.spec)
	return err
}

// Gather gathers with the params of the start.
func (c *Call) Gather(ctx context.Context) (reports.Result, error) {
	return c.gather(ctx, c.spec.Params)
}

// GatherWith gathers with other params, which must repeat those of the start that they do not change.
func (c *Call) GatherWith(ctx context.Context, config any) (reports.Result, error) {
	next, err := c.spec.Params.BindGather(sourceOf(config))
	if err != nil {
		return reports.Result{}, err
	}
	return c.gather(ctx, next)
}

func (c *Call) gather(ctx context.Context, params framework.Params) (reports.Result, error) {
	response := engine.Gather(ctx, nil, engine.Request{Running: c.running, Params: params, JustStarted: c.JustStarted})[0]
	if response.Pending != nil {
		return response.Pending.Resolve(ctx), nil
	}
	return response.Result, response.Err
}

// Act performs one of the method's actions.
func (c *Call) Act(ctx context.Context, action string, config any) error {
	params, err := c.spec.Method.Bind(sourceOf(config))
	if err != nil {
		return err
	}
	return c.running.Act(ctx, action, params)
}
