// Package gather is the life cycle of a fold: it starts the fold, takes each gather through its waits,
// reads the fold, proves the history that was read, and asks the judge for the result.
package gather

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/internal/entry"
	"github.com/plimsoll/plimsoll/framework/internal/source"
	"github.com/plimsoll/plimsoll/internal/redact"
	"github.com/plimsoll/plimsoll/reports"
)

// ErrNotStarted is the error of a call on an instance that was not started.
var ErrNotStarted = errors.New("the measurement was not started")

// Fold is a fold.Fold of any config type. Each config is a pointer. All methods run on the fold's loop.
type Fold interface {
	Attach(sources *source.Set, config any) error
	// Wait returns the first stage of a gather. A fold that does not wait returns the zero Stage.
	Wait(config any) Stage
	Act(action string, config any) (Stage, error)
	Write(draft *Draft, config any)
}

// Instance is one fold with the config of its start.
type Instance struct {
	Method string
	Fold   Fold
	Config any
	// Identifier and Expect are those of a scenario, for the recording. Set them before Start.
	Identifier string
	Expect     []reports.Expectation

	starting sync.Mutex
	// sources is nil until a start has succeeded.
	sources atomic.Pointer[source.Set]
	// gathered is set by [Instance.Gather].
	gathered atomic.Bool
}

// Start returns once the fold has seen the initial state. A second Start does nothing.
func (in *Instance) Start(ctx context.Context, env *framework.Env) error {
	in.starting.Lock()
	defer in.starting.Unlock()
	if in.sources.Load() != nil {
		return nil
	}
	sources := source.NewSet(env, source.Live{})
	err := in.attach(sources)
	if err == nil {
		err = awaitInitialState(ctx, sources)
	}
	err = cmp.Or(sources.Loop().Err(), err)
	if err != nil {
		sources.Close()
		return env.Redactor().Error(err)
	}
	in.sources.Store(sources)
	return nil
}

func (in *Instance) attach(sources *source.Set) (err error) {
	describe := func() entry.Entry {
		return entry.Entry{
			Kind:       entry.Start,
			Method:     in.Method,
			Identifier: in.Identifier,
			Cluster:    sources.Env().Name(),
			Params:     entry.EncodeParams(sources.Env().Redactor(), in.Config),
			Expect:     entry.EncodeExpect(in.Expect),
		}
	}
	sources.Enter(describe, func() { err = in.Fold.Attach(sources, in.Config) })
	return err
}

func awaitInitialState(ctx context.Context, sources *source.Set) (err error) {
	catchUps := sources.Await(ctx, source.InitialState)
	describe := func() entry.Entry { return entry.Entry{Kind: entry.Started, CatchUps: sources.Encode(catchUps)} }
	sources.Enter(describe, func() { _, err = sources.Apply(catchUps) })
	return err
}

// Sources returns the fold's sources, or ErrNotStarted.
func (in *Instance) Sources() (*source.Set, error) {
	if sources := in.sources.Load(); sources != nil {
		return sources, nil
	}
	return nil, ErrNotStarted
}

// Close ends the fold's sources. It may be repeated.
func (in *Instance) Close() {
	if sources := in.sources.Load(); sources != nil {
		sources.Close()
	}
}

type proveAllKey struct{}

// WithFullProof makes each [Instance.Gather] under ctx prove the history of all figures, judged or not.
// It travels in the context so that it also reaches a fold that another measurement wraps.
func WithFullProof(ctx context.Context) context.Context {
	return context.WithValue(ctx, proveAllKey{}, true)
}

// Gather makes one whole gather with the config of the start.
func (in *Instance) Gather(ctx context.Context) (reports.Result, error) {
	in.gathered.Store(true)
	plan := in.GatherPlan(nil, nil)
	plan.proveAll = ctx.Value(proveAllKey{}) != nil
	g, err := in.Begin(ctx, plan)
	if err != nil {
		return reports.Result{}, err
	}
	Read(ctx, nil, g)
	return redact.Copy(g.sources.Env().Redactor(), g.Conclude(ctx).Result), nil
}

// Act carries out the plan of an action. If the action waits, Act returns why the view is not known to be current,
// or else the first failure that the action's stages decided.
func (in *Instance) Act(ctx context.Context, plan Plan) error {
	sources, err := in.Sources()
	if err != nil {
		return err
	}
	return sources.Env().Redactor().Error(in.act(ctx, plan))
}

func (in *Instance) act(ctx context.Context, plan Plan) error {
	g, err := in.Begin(ctx, plan)
	if err != nil {
		return err
	}
	defer g.End()
	if g.nothingToWaitFor {
		return nil
	}
	Read(ctx, nil, g)
	if g.stale != nil {
		return g.stale
	}
	for _, rule := range g.draft.Rules {
		if rule.Verdict == reports.Fail {
			return errors.New(rule.Text)
		}
	}
	return nil
}
