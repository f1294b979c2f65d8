package fold

import (
	"context"
	"errors"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/internal/access"
	"github.com/plimsoll/plimsoll/reports"
)

// Fold is a measurement's own logic, with the config C. Its methods, handlers and timers run one at a time,
// and must not block. If C has a method Validate() error, that is called first.
type Fold[C any] interface {
	// Attach sets up all of the fold's state, and opens its sources. It is called again only after a failed start.
	Attach(sources *Sources, config C) error
	// Write reports on everything since Attach. It may be called at any time, so it must not change the state.
	Write(sheet *Sheet, config C)
}

// Waiter is a fold whose gather waits for something. Sources that Wait opens end with that gather.
type Waiter[C any] interface {
	Wait(config C) Wait
}

// Adjuster is a fold that takes params at a gather.
type Adjuster[C any] interface {
	// Adjust returns the config for one gather, or an error if next asks for other evidence than start did.
	Adjust(start, next C) (C, error)
}

// Actor is a fold with the Actions of its method. The call ends when the returned Wait does.
type Actor[C any] interface {
	Act(action string, config C) (Wait, error)
}

// Wait says when a gather may read. With no Timeout and no Patience it only catches up.
type Wait struct {
	// Done is checked after every entry, so it must take constant time. It counts only on a view that has caught up.
	Done    func() bool
	Timeout time.Duration
	// Patience, for a wait with no Timeout, is how long it goes on while a source is out of reach.
	Patience time.Duration
	// Prove makes the stage end only once the history of every source is proved, as before sources are stopped.
	Prove bool
	// Then gives the next stage, once this one has ended on a view that has caught up.
	Then func() Wait
	// Write runs after the fold's own, for what only this gather knows.
	Write func(*Sheet)
}

// ErrNotStarted is the error of a call on a measurement that was not started.
var ErrNotStarted = errors.New("the measurement was not started")

// Measurement gives a fold its life cycle. It is a [framework.Measurement].
type Measurement[C any] struct {
	*host
	fold  Fold[C]
	start C
}

// New returns a measurement that is not yet started. method is the name on its results.
func New[C any](method string, config C, fold Fold[C]) *Measurement[C] {
	m := &Measurement[C]{fold: fold, start: config}
	m.host = &host{method: method, config: config, busy: make(chan struct{}, 1), invalid: validate(config)}
	m.attach = func(sources *Sources) error { return fold.Attach(sources, config) }
	return m
}

// Fold returns the measurement's logic, for a fold that is made of others.
func (m *Measurement[C]) Fold() Fold[C] { return m.fold }

func validate(config any) error {
	if c, ok := config.(interface{ Validate() error }); ok {
		return c.Validate()
	}
	return nil
}

// Gather waits as the fold asks, and reports on everything since Start. It may be called again.
func (m *Measurement[C]) Gather(ctx context.Context) (reports.Result, error) {
	return m.gather(ctx, m.planFor(m.start))
}

func (m *Measurement[C]) planFor(config C) plan {
	p := plan{write: func(sheet *Sheet) { m.fold.Write(sheet, config) }}
	if waiter, ok := m.fold.(Waiter[C]); ok {
		p.wait = func() (Wait, error) { return waiter.Wait(config), nil }
	}
	return p
}

func (m *Measurement[C]) adjusted(config C) plan {
	adjuster, ok := m.fold.(Adjuster[C])
	if !ok {
		return m.planFor(m.start)
	}
	whole, err := adjuster.Adjust(m.start, config)
	if err == nil {
		err = validate(whole)
	}
	if err != nil {
		return plan{invalid: err}
	}
	p := m.planFor(whole)
	p.config = config
	return p
}

// Adjustable is the measurement of a fold that is an [Adjuster].
type Adjustable[C any] struct{ *Measurement[C] }

// NewAdjustable is [New] for such a fold.
func NewAdjustable[C any](method string, config C, fold Fold[C]) Adjustable[C] {
	return Adjustable[C]{New(method, config, fold)}
}

// GatherWith is Gather with other params.
func (m Adjustable[C]) GatherWith(ctx context.Context, config C) (reports.Result, error) {
	return m.gather(ctx, m.adjusted(config))
}

// Define binds a method's description to a fold. See [framework.Define] for the config.
func Define[C any, F Fold[C]](method framework.Method, build func() F) framework.Method {
	bind := func(config C) defined[C] { return defined[C]{New(method.Name, config, build())} }
	adjuster, ok := any(build()).(Adjuster[C])
	if !ok {
		return framework.Define(method, bind)
	}
	method = framework.Define(method, func(config C) definedAdjustable[C] { return definedAdjustable[C]{bind(config)} })
	access.Binding(method).Adjust = func(start, given any) (any, error) {
		config, err := adjuster.Adjust(*start.(*C), *given.(*C))
		return &config, err
	}
	return method
}

// defined is a measurement that nothing has wrapped, so that a run can take its gathers apart.
type defined[C any] struct{ *Measurement[C] }

// bare is a defined measurement of any config.
type bare interface {
	Hosted
	// planned is the plan for an action, or with none for a gather. config is a pointer, or nil for the start's.
	planned(action string, config any) plan
}

func (m defined[C]) planned(action string, config any) plan {
	given, _ := config.(*C)
	actor, acts := m.fold.(Actor[C])
	switch {
	case given == nil:
		return m.planFor(m.start)
	case action == "":
		return m.adjusted(*given)
	case !acts:
		return plan{invalid: errors.New(m.method + " has no actions")}
	}
	return acting(action, *given, func() (Wait, error) { return actor.Act(action, *given) })
}

func (m defined[C]) Act(ctx context.Context, action string, config C) error {
	return m.act(ctx, m.planned(action, &config))
}

type definedAdjustable[C any] struct{ defined[C] }

func (m definedAdjustable[C]) GatherWith(ctx context.Context, config C) (reports.Result, error) {
	return Adjustable[C]{m.Measurement}.GatherWith(ctx, config)
}
