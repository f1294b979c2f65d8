package fold

import (
	"context"
	"sync"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/internal/hub"
	"github.com/plimsoll/plimsoll/internal/errs"
	"github.com/plimsoll/plimsoll/reports"
)

// Running is a started method of a scenario, whether it is a fold or not. It serves those who run
// scenarios: a panic of the measurement is a result or an error here, and Close leaves nothing behind.
type Running struct {
	method      framework.Method
	measurement framework.Measurement
	env, scope  *framework.Env
	proving     sync.WaitGroup
}

// Call names a measurement of a scenario.
type Call struct {
	Method              framework.Method
	Identifier, Cluster string
	// Config comes from the method's NewConfig.
	Config any
	Expect []reports.Expectation
}

// Start starts a measurement on env's cluster.
func Start(ctx context.Context, env *framework.Env, call Call) (*Running, error) {
	r := &Running{method: call.Method, env: env, scope: env.Scope()}
	err := guarded(func() error {
		r.measurement = call.Method.New(call.Config)
		if m, isFold := r.measurement.(bare); isFold {
			m.core().identifier, m.core().expect = call.Identifier, call.Expect
		}
		return r.measurement.Start(ctx, r.scope)
	})
	if err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// Act performs one of the method's Actions. It waits for the proofs of earlier gathers, as it may end their watches.
func (r *Running) Act(ctx context.Context, action string, config any) error {
	r.proving.Wait()
	return guarded(func() error { return r.method.Act(ctx, r.measurement, action, config) })
}

// Peek returns the figures as they stand, with no wait and no request. Its verdict means nothing.
func (r *Running) Peek() (result reports.Result, err error) {
	ended, end := context.WithCancel(context.Background())
	end()
	err = guarded(func() (err error) {
		result, err = r.measurement.Gather(ended)
		return err
	})
	return result, err
}

// Close ends the measurement once its results are proved. It does not wait for that, but the environment's Close does.
func (r *Running) Close() {
	r.env.Go(func(context.Context) {
		r.proving.Wait()
		if closer, ok := r.measurement.(interface{ Close() }); ok {
			_ = guarded(func() error { closer.Close(); return nil }) // its results are in
		}
		r.scope.Close()
	})
}

// Request asks for one gather.
type Request struct {
	*Running
	Config any
	Expect []reports.Expectation
}

// Outcome is what a gather gave.
type Outcome struct {
	Result reports.Result
	// Err means that there is no result at all.
	Err error
	// Final is set if Result is a pass that holds only once its history is proved, which is under way. It returns the
	// result that stands: the same one, or an inconclusive one if the proof failed or ctx ends first.
	Final func(ctx context.Context) reports.Result
}

// Gather finishes every request's wait, and calls others, if it is set, to finish the caller's own. Then it reads all
// folds at one instant. A measurement that is not a fold is read when its own wait ends.
func Gather(ctx context.Context, others func(), requests ...Request) []Outcome {
	outcomes, gatherings := make([]Outcome, len(requests)), make([]*gathering, len(requests))
	var group []*gathering
	var rest sync.WaitGroup
	for i, request := range requests {
		m, isFold := request.measurement.(bare)
		if !isFold {
			rest.Go(func() { outcomes[i] = request.gatherWhole(ctx) })
			continue
		}
		p := m.planned("", request.Config)
		p.expect = request.Expect
		if gatherings[i], outcomes[i].Err = m.core().begin(ctx, p); outcomes[i].Err == nil {
			group = append(group, gatherings[i])
		}
	}
	wait := others
	if len(group) < len(requests) {
		wait = func() {
			if rest.Wait(); others != nil {
				others()
			}
		}
	}
	settle(ctx, wait, group...)
	each(gatherings, func(i int, g *gathering) {
		if g != nil {
			outcomes[i] = requests[i].outcomeOf(ctx, g)
		}
	})
	rest.Wait()
	for i := range outcomes {
		ensureVerdict(&outcomes[i].Result)
	}
	return outcomes
}

func (r *Running) outcomeOf(ctx context.Context, g *gathering) Outcome {
	hopeful := g.result(nil)
	if hopeful.Verdict != reports.Pass || len(g.audits) == 0 {
		return Outcome{Result: g.conclude(ctx)}
	}
	var unproven error
	proved := make(chan struct{})
	r.proving.Go(func() { // the environment's Close ends the proof
		defer close(proved)
		defer g.end()
		unproven = g.prove(context.WithoutCancel(ctx))
	})
	return Outcome{Result: hopeful, Final: func(ctx context.Context) reports.Result {
		select {
		case <-proved:
		case <-ctx.Done():
		}
		select {
		case <-proved:
			return g.final(unproven)
		default:
			return g.final(context.Cause(ctx))
		}
	}}
}

func (r Request) gatherWhole(ctx context.Context) (o Outcome) {
	if len(r.Expect) > 0 {
		ctx = framework.WithHistory(ctx)
	}
	o.Err = guarded(func() (err error) {
		o.Result, err = r.method.Gather(ctx, r.measurement, r.Config)
		return err
	})
	if p := r.scope.Panic(); p != nil {
		return Outcome{Result: panicked(r.method.Name, p)}
	}
	o.Result.Expect(r.Expect...)
	return o
}

// Stack returns the stack of an error that is a measurement's panic, as notes for its result.
func Stack(err error) []string {
	if p, ok := errs.As[*hub.PanicError](err); ok {
		return []string{p.Stack}
	}
	return nil
}

func guarded(f func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = hub.NewPanic(value)
		}
	}()
	return f()
}
