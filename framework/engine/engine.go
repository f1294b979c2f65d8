// Package engine starts, gathers and replays the measurements of a scenario. It serves those who run scenarios.
// To write a measurement, see package fold.
//
// A measurement's panic is a result or an error here, and every result and error is redacted.
package engine

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/internal/access"
	"github.com/plimsoll/plimsoll/framework/internal/gather"
	"github.com/plimsoll/plimsoll/framework/internal/hidden"
	"github.com/plimsoll/plimsoll/framework/internal/hub"
	"github.com/plimsoll/plimsoll/internal/errs"
	"github.com/plimsoll/plimsoll/reports"
)

// Spec describes one measurement of a scenario.
type Spec struct {
	Method              framework.Method
	Identifier, Cluster string
	// Params come from the Method's Bind.
	Params framework.Params
	Expect []reports.Expectation
}

// isFold reports whether the method was made by fold.Define, so that the engine can take its gathers apart.
func (s Spec) isFold() bool {
	code := access.Bound(s.Params).Method
	return code != nil && code.IsFold
}

// instanceOf returns the life cycle of a measurement whose spec isFold.
func instanceOf(m framework.Measurement) *gather.Instance {
	return hidden.Get(m.(hidden.Holder[*gather.Instance]))
}

// Running is a started measurement.
type Running struct {
	spec        Spec
	env         *framework.Env
	measurement framework.Measurement
	started     time.Time
	// A fold has an instance, which has its own scope. Any other measurement gets a scope from the engine.
	instance *gather.Instance
	scope    *framework.Env
	// proofs counts the pending results whose proof is under way.
	proofs sync.WaitGroup
}

// Start starts a measurement on env's cluster.
func Start(ctx context.Context, env *framework.Env, spec Spec) (*Running, error) {
	if spec.Params.IsZero() {
		return nil, fmt.Errorf("the params of %s are not bound", spec.Method.Name)
	}
	r := &Running{spec: spec, env: env, started: env.Now()}
	if err := recovering(func() error { return r.start(ctx) }); err != nil {
		r.Close()
		return nil, env.Redactor().Error(err)
	}
	return r, nil
}

func (r *Running) start(ctx context.Context) error {
	r.measurement = r.spec.Params.New()
	if !r.spec.isFold() {
		r.scope = r.env.Scope()
		return r.measurement.Start(ctx, r.scope)
	}
	r.instance = instanceOf(r.measurement)
	r.instance.Identifier, r.instance.Expect = r.spec.Identifier, r.spec.Expect
	return r.instance.Start(ctx, r.env)
}

// Act performs one of the method's Actions. params come from the method's Bind, and the zero value stands for the start's.
// Act first waits for the proofs of earlier gathers, as the action may end their watches.
func (r *Running) Act(ctx context.Context, action string, params framework.Params) error {
	if params.IsZero() {
		params = r.spec.Params
	}
	act := access.Bound(params).Method.Act
	canAct := r.instance != nil || act != nil
	if !canAct || !slices.Contains(r.spec.Method.Actions, action) {
		return fmt.Errorf("%s has no action %q", r.spec.Method.Name, action)
	}
	r.proofs.Wait()
	return r.env.Redactor().Error(recovering(func() error {
		if r.instance != nil {
			return r.instance.Act(ctx, r.instance.ActionPlan(action, params.Config()))
		}
		return act(ctx, r.measurement, action, params.Config())
	}))
}

// Peek returns the figures as they stand, with no wait and no request. Its verdict means nothing.
func (r *Running) Peek() (reports.Result, error) {
	ended, end := context.WithCancel(context.Background())
	end()
	var response Response
	response.Err = recovering(func() (err error) {
		response.Result, err = r.measurement.Gather(ended)
		return err
	})
	response = r.redacted(response)
	return response.Result, response.Err
}

// closer is a measurement that holds something which has to be released.
type closer interface{ Close() }

// Close ends the measurement once its pending results are proved. It does not wait for that, but the environment's Close does.
func (r *Running) Close() {
	r.env.Go(func(context.Context) {
		r.proofs.Wait()
		if m, ok := r.measurement.(closer); ok {
			// The results are in, so a panic has nowhere to go.
			_ = recovering(func() error {
				m.Close()
				return nil
			})
		}
		if r.scope != nil {
			r.scope.Close()
		}
	})
}

// Stack returns the stack of an error that is a measurement's panic, as notes for its result.
func Stack(err error) []string {
	if p, ok := errs.As[*hub.PanicError](err); ok {
		return []string{p.Stack}
	}
	return nil
}

// recovering runs a measurement's own code, and returns its panic as an error.
func recovering(f func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = hub.NewPanic(value)
		}
	}()
	return f()
}
