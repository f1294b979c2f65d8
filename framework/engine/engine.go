// Package engine starts, gathers and replays the measurements of a scenario.
package engine

import (
	"context"
	"io"
	"slices"
	"sync"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/framework/internal/access"
	"github.com/plimsoll/plimsoll/reports"
)

// Spec describes one measurement of a scenario.
type Spec struct {
	Method              framework.Method
	Identifier, Cluster string
	Params              framework.Params
	Expect              []reports.Expectation
}

func (s Spec) call() fold.Call {
	return fold.Call{Method: s.Method, Identifier: s.Identifier, Cluster: s.Cluster, Config: s.Params.Config(), Expect: s.Expect}
}

// Running is a started measurement.
type Running struct {
	running *fold.Running
	start   framework.Params
}

// Start starts a measurement on env's cluster.
func Start(ctx context.Context, env *framework.Env, spec Spec) (*Running, error) {
	running, err := fold.Start(ctx, env, spec.call())
	if err != nil {
		return nil, err
	}
	return &Running{running, spec.Params}, nil
}

// Act performs one of the method's Actions.
func (r *Running) Act(ctx context.Context, action string, params framework.Params) error {
	return r.running.Act(ctx, action, params.Config())
}

// Peek returns the figures as they stand.
func (r *Running) Peek() (reports.Result, error) { return r.running.Peek() }

// Close ends the measurement once its results are proved.
func (r *Running) Close() { r.running.Close() }

// Request asks for one gather.
type Request struct {
	Running *Running
	// Params come from BindGather. The zero value stands for the start's.
	Params framework.Params
	Expect []reports.Expectation
	// EmptyWaitPasses lets a wait that had nothing to wait for pass, unless there are expectations.
	EmptyWaitPasses bool
	// LoadLost, if set, is asked when the result is judged. If it reports true, a failure is inconclusive.
	LoadLost func() bool
}

// Response is what a gather gave.
type Response struct {
	Result reports.Result
	// Err means that there is no result at all.
	Err error
	// Pending is set while the history behind a pass is being proved. Result is then an inconclusive stand-in.
	Pending *Pending
	// EmptyWait is set if Result passes only because of EmptyWaitPasses. It says what was not there.
	EmptyWait string
}

// Pending is a result that awaits its proof.
type Pending struct {
	final  func(context.Context) reports.Result
	once   sync.Once
	result reports.Result
}

// Resolve waits for the proof, and returns the result.
func (p *Pending) Resolve(ctx context.Context) reports.Result {
	p.once.Do(func() { p.result = p.final(ctx) })
	return p.result
}

// Gather finishes every request's wait, and calls others, if it is set. Then it reads all folds at one instant.
func Gather(ctx context.Context, others func(), requests ...Request) []Response {
	var all []fold.Request
	for _, r := range requests {
		if r.Params.IsZero() {
			r.Params = r.Running.start
		}
		all = append(all, fold.Request{Running: r.Running.running, Config: access.Bound(r.Params).Given, Expect: r.Expect})
	}
	var responses []Response
	for i, o := range fold.Gather(ctx, others, all...) {
		r, request := Response{Result: o.Result, Err: o.Err}, requests[i]
		result := &r.Result
		switch {
		case o.Final != nil:
			r.Pending = &Pending{final: o.Final}
			result.Checks = slices.Clone(result.Checks)
			result.Doubt("its history is still being proved")
		case request.EmptyWaitPasses && len(request.Expect) == 0 && result.Empty != "" && result.Reason == result.Empty:
			r.EmptyWait = result.Empty
			result.Verdict, result.Reason, result.Checks = reports.Pass, "", nil
			result.Notes = append(result.Notes, result.Empty)
		case result.Verdict == reports.Fail && request.LoadLost != nil && request.LoadLost():
			result.Verdict, result.Checks, result.Entry = reports.Inconclusive, nil, 0
			result.Reason = "with a worker lost, this may not be the cluster's doing: " + result.Reason
		}
		responses = append(responses, r)
	}
	return responses
}

// GatherProved gathers for a caller who will put rules of their own on the result.
func GatherProved(ctx context.Context, m framework.Measurement) (reports.Result, error) {
	return m.Gather(framework.WithHistory(ctx))
}

// Stack returns the stack of an error that is a measurement's panic, as notes for its result.
func Stack(err error) []string { return fold.Stack(err) }

// Replay judges a recorded run again.
type Replay struct {
	Methods []framework.Method
	Added   []Spec
	Expect  []reports.Expectation
}

// Replayed is what a replay found.
type Replayed struct {
	Results []reports.Result
	Cut     error
}

// Run plays a recording.
func (r Replay) Run(ctx context.Context, recording io.ReadSeeker, report *reports.Report) (Replayed, error) {
	replay := fold.Replay{Methods: r.Methods, Expect: r.Expect}
	for _, spec := range r.Added {
		replay.Added = append(replay.Added, spec.call())
	}
	replayed, err := replay.Run(ctx, recording, report)
	return Replayed(replayed), err
}
