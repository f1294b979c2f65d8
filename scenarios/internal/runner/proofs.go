package runner

import (
	"context"
	"sync"

	"github.com/plimsoll/plimsoll/reports"
)

// proofs are the passes whose history is being proved while the run goes on.
type proofs struct {
	mu      sync.Mutex
	pending []proof
}

type proof struct {
	final func(context.Context) reports.Result
	// result and step are places in the report.
	result, step int
}

func (p *proofs) add(next proof) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pending = append(p.pending, next)
}

// Prove waits for the proofs so far, and takes back each pass that has none.
func (r *run) Prove(ctx context.Context) {
	r.proofs.mu.Lock()
	defer r.proofs.mu.Unlock()
	for _, p := range r.proofs.pending {
		final := p.final(ctx)
		if final.Verdict == reports.Pass {
			continue
		}
		r.record.edit(func(report *reports.Report) {
			held := report.Measurements[p.result]
			final.Method, final.Identifier, final.Cluster, final.Ordinal, final.Gathered = held.Method, held.Identifier, held.Cluster, held.Ordinal, held.Gathered
			report.Measurements[p.result] = final
			if p.step != noEntry {
				step := &report.Steps[p.step]
				found := reports.Weigh(reports.Finding{Verdict: step.Verdict, Reason: step.Reason}, final.Finding())
				step.Verdict, step.Reason = found.Verdict, found.Reason
			}
		})
		r.Logf("%s  %s", final.Verdict, final.Finding().Reason)
	}
	if r.proofs.pending = nil; r.taping.prove != nil {
		r.taping.prove(ctx)
	}
}
