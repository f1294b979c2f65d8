package engine

import (
	"context"
	"sync"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/internal/access"
	"github.com/plimsoll/plimsoll/framework/internal/gather"
	"github.com/plimsoll/plimsoll/framework/internal/hidden"
	"github.com/plimsoll/plimsoll/framework/internal/judge"
	"github.com/plimsoll/plimsoll/internal/redact"
	"github.com/plimsoll/plimsoll/reports"
)

// Request asks for one gather.
type Request struct {
	Running *Running
	// Params come from BindGather. The zero value stands for the start's.
	Params framework.Params
	Expect []reports.Expectation
	// KeptRules names the metrics whose default rules no expectation replaces, as the user wrote those limits too.
	KeptRules []string
	// JustStarted says that the run has done nothing since it started the measurement. Unless the gather has to wait,
	// the measurement then has no history, and the limits on its history are inconclusive.
	JustStarted bool
	// EmptyWaitPasses lets a wait that had nothing to wait for pass, unless there are expectations
	// or the run has made objects of the wait's kind.
	EmptyWaitPasses bool
	// LoadLost, if set, is asked when the result is judged. If it reports true, what would fail is inconclusive,
	// because the missing load may be the cause.
	LoadLost func() bool
}

// Response is what a gather gave.
type Response struct {
	Result reports.Result
	// Err means that there is no result at all.
	Err error
	// Pending is set if the figures pass, and their history is still being proved.
	// Result is then only a stand-in: it has the figures, and is inconclusive.
	Pending *Pending
	// EmptyWait is set if Result passes only because of EmptyWaitPasses. It says what was not there.
	EmptyWait string
	Timing    Timing
}

// Timing says which time a result is about.
type Timing struct {
	// Started is when the measurement started.
	Started time.Time
	// WaitBegan and Timeout describe a wait whose timeout passed. Timeout is 0 if there was none.
	WaitBegan time.Time
	Timeout   time.Duration
}

// Gather finishes every request's wait, and calls others, if it is set, to finish the caller's own.
// Then it reads all folds at one instant. A measurement that is not a fold is read when its own wait ends.
func Gather(ctx context.Context, others func(), requests ...Request) []Response {
	responses := make([]Response, len(requests))
	gathers := make([]*gather.Gather, len(requests))
	var group []*gather.Gather
	var nonFolds sync.WaitGroup
	for i, request := range requests {
		if request.Running.instance == nil {
			nonFolds.Go(func() { responses[i] = request.gatherNonFold(ctx) })
			continue
		}
		gathers[i], responses[i].Err = request.Running.instance.Begin(ctx, request.plan())
		if responses[i].Err == nil {
			group = append(group, gathers[i])
		}
	}

	awaitOthers := others
	if len(group) < len(requests) {
		awaitOthers = func() {
			nonFolds.Wait()
			if others != nil {
				others()
			}
		}
	}
	gather.Read(ctx, awaitOthers, group...)

	var conclusions sync.WaitGroup
	for i, g := range gathers {
		if g != nil {
			conclusions.Go(func() { responses[i] = requests[i].conclude(ctx, g) })
		}
	}
	conclusions.Wait()
	nonFolds.Wait()
	for i, request := range requests {
		responses[i] = request.Running.redacted(responses[i])
		responses[i].Timing.Started = request.Running.started
	}
	return responses
}

// GatherProved gathers for a caller who will put rules of their own on the result.
// It proves the history behind every figure, and not only behind those that a default rule judges.
func GatherProved(ctx context.Context, m framework.Measurement) (reports.Result, error) {
	return m.Gather(gather.WithFullProof(ctx))
}

// UngatheredLimits returns the method of a fold, and the keys of its limits if nobody has called its Gather.
// Of a measurement that is not a fold, nothing is known.
func UngatheredLimits(m framework.Measurement) (method string, keys []string) {
	holder, isFold := m.(hidden.Holder[*gather.Instance])
	if !isFold {
		return "", nil
	}
	instance := hidden.Get(holder)
	return instance.Method, instance.UngatheredLimits()
}

func (r Request) terms() judge.Terms {
	return judge.Terms{Expect: r.Expect, KeptRules: r.KeptRules, EmptyWaitPasses: r.EmptyWaitPasses, NeedsVerdict: true}
}

func (r Request) plan() gather.Plan {
	plan := gatherPlan(r.Running.instance, r.Params)
	plan.Terms, plan.LoadLost, plan.JustStarted = r.terms(), r.LoadLost, r.JustStarted
	return plan
}

// gatherPlan uses the start's config if params are zero, or if the method takes none at a gather.
func gatherPlan(instance *gather.Instance, params framework.Params) gather.Plan {
	bound := access.Bound(params)
	if params.IsZero() || bound.Method.Adjust == nil {
		return instance.GatherPlan(nil, nil)
	}
	return instance.GatherPlan(bound.Config, bound.Given)
}

// conclude gives the response for a fold that has been read. If only the proof stands between the fold and a pass,
// the caller need not wait for it.
func (r Request) conclude(ctx context.Context, g *gather.Gather) Response {
	if len(g.Audits()) > 0 {
		terms := r.terms()
		terms.EmptyWaitPasses = false // such a pass comes with a warning, so it is never left pending
		if g.Judge(terms).Result.Verdict == reports.Pass {
			terms.Doubts = []string{"its history is still being proved"}
			standIn := g.Judge(terms).Result
			return Response{Result: standIn, Pending: r.Running.beginProof(ctx, g)}
		}
	}
	ruling := g.Conclude(ctx)
	response := Response{Result: ruling.Result, EmptyWait: ruling.EmptyWait}
	response.Timing.WaitBegan, response.Timing.Timeout = g.ExpiredWait()
	return response
}

func (r Request) gatherNonFold(ctx context.Context) Response {
	if len(r.Expect) > 0 {
		ctx = gather.WithFullProof(ctx) // for the folds that it may wrap
	}
	var result reports.Result
	err := recovering(func() (err error) {
		result, err = r.Running.measurement.Gather(ctx)
		return err
	})
	if p := access.Scope(r.Running.scope).Panic(); p != nil {
		return Response{Result: judge.Panicked(r.Running.spec.Method.Name, p)}
	}
	if err != nil {
		return Response{Err: err}
	}
	terms := r.terms()
	terms.LoadLost = r.LoadLost != nil && r.LoadLost()
	if terms.LoadLost {
		result.Entry = 0 // the recording of a wrapped fold does not tell of the loss, so a replay must keep this result
	}
	return Response{Result: judge.Finished(result, terms)}
}

func (r *Running) redacted(response Response) Response {
	redactor := r.env.Redactor()
	response.Result = redact.Copy(redactor, response.Result)
	response.Err = redactor.Error(response.Err)
	response.EmptyWait = redactor.Text(response.EmptyWait)
	return response
}

// Pending is a result that awaits the proof of its history. The proof runs in the background.
type Pending struct {
	gather   *gather.Gather
	redactor *redact.Redactor
	// unproven may be read once proofEnded is closed.
	proofEnded chan struct{}
	unproven   error

	resolve sync.Once
	result  reports.Result
}

func (r *Running) beginProof(ctx context.Context, g *gather.Gather) *Pending {
	p := &Pending{gather: g, redactor: r.env.Redactor(), proofEnded: make(chan struct{})}
	r.proofs.Go(func() {
		defer close(p.proofEnded)
		defer g.End()
		p.unproven = g.Prove(context.WithoutCancel(ctx)) // the environment's Close ends it
	})
	return p
}

// Resolve waits for the proof and returns the result: a pass, or an inconclusive result if the proof fails
// or ctx ends first. Later calls return the same result.
func (p *Pending) Resolve(ctx context.Context) reports.Result {
	p.resolve.Do(func() {
		ruling := p.gather.Final(p.awaitProof(ctx))
		p.result = redact.Copy(p.redactor, ruling.Result)
	})
	return p.result
}

func (p *Pending) awaitProof(ctx context.Context) error {
	select {
	case <-p.proofEnded:
	case <-ctx.Done():
	}
	select { // a proof that has ended counts, even if ctx has ended too
	case <-p.proofEnded:
		return p.unproven
	default:
		return context.Cause(ctx)
	}
}
