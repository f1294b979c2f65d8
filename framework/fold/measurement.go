package fold

import (
	"context"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/internal/gather"
	"github.com/plimsoll/plimsoll/framework/internal/hidden"
	"github.com/plimsoll/plimsoll/reports"
)

// ErrNotStarted is the error of a call on a measurement that was not started.
var ErrNotStarted = gather.ErrNotStarted

// Measurement gives a fold its life cycle. It is a [framework.Measurement].
type Measurement[C any] struct {
	lifeCycle
	fold Fold[C]
	// invalid is what the config's Validate returned.
	invalid error
}

type lifeCycle = hidden.Field[*gather.Instance]

// AnyMeasurement is a [Measurement] of any config, or a type that embeds one.
type AnyMeasurement interface{ instance() *gather.Instance }

// New returns a measurement that is not yet started. method is the name on its results.
// If the config is not valid, Start says why.
func New[C any](method string, config C, fold Fold[C]) *Measurement[C] {
	m := newMeasurement(method, config, fold)
	if validator, ok := any(&config).(framework.Validator); ok {
		m.invalid = validator.Validate()
	}
	return m
}

// newMeasurement takes a config that is known to be valid.
func newMeasurement[C any](method string, config C, fold Fold[C]) *Measurement[C] {
	m := &Measurement[C]{fold: fold}
	hidden.Set(m, &gather.Instance{Method: method, Fold: adapter[C]{fold}, Config: &config})
	return m
}

func (m *Measurement[C]) instance() *gather.Instance { return hidden.Get(m) }

// Fold returns the measurement's logic, for a fold that is made of others.
func (m *Measurement[C]) Fold() Fold[C] { return m.fold }

// Start returns once the initial state has been seen. A second Start does nothing.
func (m *Measurement[C]) Start(ctx context.Context, env *framework.Env) error {
	if m.invalid != nil {
		return m.invalid
	}
	return m.instance().Start(ctx, env)
}

// Gather waits as the fold asks, and reports on everything since Start. It may be called again.
func (m *Measurement[C]) Gather(ctx context.Context) (reports.Result, error) {
	return m.instance().Gather(ctx)
}

// Close ends the measurement's sources before the environment does.
func (m *Measurement[C]) Close() { m.instance().Close() }

// The functions below serve a measurement that has Go methods of its own, such as one that returns a current count.

// Peek runs read among the fold's handlers, after the entries that have arrived.
// It sends no request, so the state may be behind the cluster's.
func Peek(m AnyMeasurement, read func()) error {
	sources, err := m.instance().Sources()
	if err != nil {
		return err
	}
	sources.Loop().Do(read)
	return nil
}

// Confirm is Peek on a view that has caught up. If the view is not known to be current, it returns why.
func Confirm(ctx context.Context, m AnyMeasurement, read func()) error {
	return Act(ctx, m, func() (Wait, error) {
		return Wait{Done: func() bool { return true }, Write: func(*Sheet) { read() }}, nil
	})
}

// Act runs change among the fold's handlers. If the Wait that change returns has a Done, Act waits as a gather does,
// and runs the Wait's Write. It then returns why the view is not known to be current, or else a failure that Write decided.
func Act(ctx context.Context, m AnyMeasurement, change func() (Wait, error)) error {
	return m.instance().Act(ctx, gather.CodePlan(func() (gather.Stage, error) {
		wait, err := change()
		return wait.stage(), err
	}))
}
