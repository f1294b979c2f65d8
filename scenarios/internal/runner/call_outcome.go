package runner

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/plimsoll/plimsoll/framework/engine"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
)

// callOutcome is what one call gave.
type callOutcome struct {
	call *plan.Call
	// result is nil for a call that only started or acted, and could do so. index is its place in the report.
	result *reports.Result
	index  int
	// broken is set if an operation could not be carried out.
	broken bool
	// pending is set while the history behind a pass is being proved. Until then, result is a stand-in.
	pending *engine.Pending
	// emptyWait says what was not there, for a wait that passed with nothing to wait for.
	emptyWait string
	timing    engine.Timing
}

func (o *callOutcome) takeResponse(ctx context.Context, response engine.Response) {
	if response.Err != nil {
		o.takeError(ctx, "could not be gathered", response.Err)
		return
	}
	o.setResult(response.Result)
	o.pending, o.emptyWait, o.timing = response.Pending, response.EmptyWait, response.Timing
}

func (o *callOutcome) takeError(ctx context.Context, what string, err error) {
	if err == nil {
		return
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	o.broken, o.pending = true, nil
	if o.result != nil && o.result.Verdict == reports.Fail { // a failure that was gathered before stands
		return
	}
	o.setResult(reports.Result{Verdict: reports.Inconclusive, Reason: fmt.Sprintf("%s: %v", what, err), Notes: engine.Stack(err)})
}

func (o *callOutcome) setResult(result reports.Result) {
	result.Method, result.Identifier, result.Cluster = o.call.Method.Name, o.call.Identifier, o.call.Cluster
	o.result = &result
}

// finding is the call's part in its step's verdict. A pending result counts as the pass that it is expected to be.
func (o *callOutcome) finding() reports.Finding {
	switch {
	case o.pending != nil:
		return reports.Finding{Verdict: reports.Pass}
	case o.result != nil:
		return o.result.Finding()
	case o.call.Method.Skip != "":
		return reports.Finding{Verdict: reports.Skipped, Reason: o.call.Identifier + ": " + o.call.Method.Skip}
	default:
		return reports.Finding{Verdict: reports.Pass}
	}
}

// weigh returns the verdict of a step of calls.
func weigh(outcomes []*callOutcome) reports.Finding {
	findings := make([]reports.Finding, len(outcomes))
	for i, outcome := range outcomes {
		findings[i] = outcome.finding()
	}
	return reports.Weigh(findings...)
}

// endsRun reports whether one of the calls has failed in a way that the run cannot go on from.
func endsRun(outcomes []*callOutcome, strict bool) bool {
	return slices.ContainsFunc(outcomes, func(o *callOutcome) bool {
		failed := o.broken || o.finding().Verdict == reports.Fail
		return failed && (strict || o.call.Needs.Fatal)
	})
}

// pendingResults are the steps with results that await their proof. The run goes on in the meantime.
type pendingResults struct {
	mu    sync.Mutex
	steps []pendingStep
}

type pendingStep struct {
	outcomes []callOutcome
	// entry is nil for the plan's own gathers.
	entry *stepEntry
}

// add keeps a copy of the outcomes, if any of them is pending.
func (p *pendingResults) add(outcomes []*callOutcome, entry *stepEntry) {
	if !slices.ContainsFunc(outcomes, func(o *callOutcome) bool { return o.pending != nil }) {
		return
	}
	step := pendingStep{entry: entry}
	for _, outcome := range outcomes {
		step.outcomes = append(step.outcomes, *outcome)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.steps = append(p.steps, step)
}

// prove waits for the proofs so far, and gives each pending result and its step their verdict.
func (r *run) prove(ctx context.Context) {
	pending := &r.measurer.pending
	pending.mu.Lock()
	defer pending.mu.Unlock()
	for _, step := range pending.steps {
		var resolved []*callOutcome
		for _, outcome := range step.outcomes {
			if outcome.pending != nil {
				r.resolve(ctx, &outcome)
			}
			resolved = append(resolved, &outcome)
		}
		if step.entry != nil {
			r.reporter.decideStep(step.entry, weigh(resolved))
		}
	}
	pending.steps = nil
	r.recording.prove(ctx)
}

func (r *run) resolve(ctx context.Context, outcome *callOutcome) {
	outcome.setResult(outcome.pending.Resolve(ctx))
	outcome.pending = nil
	r.reporter.resolveResult(outcome.index, *outcome.result)
	r.reporter.limits.noteResult(outcome.call, *outcome.result)
	if outcome.result.Verdict != reports.Pass {
		r.logFinding(outcome.result.Finding())
	}
}
