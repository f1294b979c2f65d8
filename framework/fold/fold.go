package fold

import (
	"errors"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/internal/access"
	"github.com/plimsoll/plimsoll/framework/internal/gather"
	"github.com/plimsoll/plimsoll/framework/internal/source"
)

// Fold is a measurement's own logic, with the config C. Its methods, handlers and timers run one at a time,
// and must not block. If C is a [framework.Validator], the fold gets only configs that are valid.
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
	// Adjust returns the config for one gather, or an error if next asks for other evidence than start collects.
	// next has the start's params, overridden by the gather's. Adjust is called when the scenario is loaded,
	// on a fold that is never attached.
	Adjust(start, next C) (C, error)
}

// ActionHandler is a fold that performs the Actions of its method. The action ends when the returned Wait does.
type ActionHandler[C any] interface {
	Act(action string, config C) (Wait, error)
}

// Wait says when a gather may read the fold. With no Timeout and no Patience, the gather only catches up.
type Wait struct {
	// Done is checked after every entry, so it must take constant time. It counts only on a view that has caught up.
	Done    func() bool
	Timeout time.Duration
	// Patience, for a wait with no Timeout, is how long the wait goes on while a source is out of reach.
	Patience time.Duration
	// Prove makes the wait end only once the history of every source is proved. Set it before you stop sources.
	Prove bool
	// AfterCatchUp, if set, makes the wait begin with a catch-up. It is called once the fold has seen all that
	// happened before the wait, and before Done is checked. The catch-up counts toward Timeout.
	AfterCatchUp func()
	// Then gives the next wait, once this one has ended on a view that has caught up.
	Then func() Wait
	// Write runs after the fold's own Write, for what only this gather knows.
	Write func(*Sheet)
}

func (w Wait) stage() gather.Stage {
	stage := gather.Stage{Done: w.Done, Timeout: w.Timeout, Patience: w.Patience, Prove: w.Prove, AfterCatchUp: w.AfterCatchUp}
	if w.Then != nil {
		stage.Then = func() gather.Stage { return w.Then().stage() }
	}
	if w.Write != nil {
		stage.Write = func(draft *gather.Draft) { w.Write(newSheet(draft)) }
	}
	return stage
}

// Define ties a method's description to a fold. See [framework.Define] for the config.
func Define[C any, F Fold[C]](method framework.Method, build func() F) framework.Method {
	name := method.Name
	method = framework.Define(method, func(config C) *Measurement[C] { return newMeasurement(name, config, build()) })
	code := access.Binding(method)
	code.IsFold = true
	if adjuster, ok := any(build()).(Adjuster[C]); ok {
		code.Adjust = func(start, given any) (any, error) {
			config, err := adjuster.Adjust(*start.(*C), *given.(*C))
			return &config, err
		}
	}
	return method
}

// adapter makes a [Fold] a [gather.Fold], whose configs are of type *C.
type adapter[C any] struct{ fold Fold[C] }

func (a adapter[C]) Attach(set *source.Set, config any) error {
	return a.fold.Attach(newSources(set), *config.(*C))
}

func (a adapter[C]) Wait(config any) gather.Stage {
	if waiter, ok := a.fold.(Waiter[C]); ok {
		return waiter.Wait(*config.(*C)).stage()
	}
	return gather.Stage{}
}

func (a adapter[C]) Act(action string, config any) (gather.Stage, error) {
	handler, ok := a.fold.(ActionHandler[C])
	if !ok {
		return gather.Stage{}, errors.New("the measurement has no actions")
	}
	wait, err := handler.Act(action, *config.(*C))
	return wait.stage(), err
}

func (a adapter[C]) Write(draft *gather.Draft, config any) {
	a.fold.Write(newSheet(draft), *config.(*C))
}
