package gather

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/plimsoll/plimsoll/framework/internal/access"
	"github.com/plimsoll/plimsoll/framework/internal/entry"
	"github.com/plimsoll/plimsoll/framework/internal/judge"
	"github.com/plimsoll/plimsoll/framework/internal/source"
	"github.com/plimsoll/plimsoll/reports"
)

const (
	// mostReads bounds how often a fold is read when changes keep turning up late.
	mostReads = 3
	// causesInReason is how many causes go into a reason. The others go into the notes.
	causesInReason = 3
)

// Judge gives the result of the last read under some terms. It records nothing.
func (g *Gather) Judge(terms judge.Terms) judge.Ruling {
	if p := g.sources.Loop().Panic(); p != nil {
		return judge.Ruling{Result: judge.Panicked(g.method, p)}
	}
	ruling := g.draft.Judge(terms)
	ruling.Result.Entry = g.number
	return ruling
}

// Prove returns nil if the last read missed nothing but the gaps that it knew of.
func (g *Gather) Prove(ctx context.Context) error {
	failures := make([]error, len(g.audits))
	var proofs sync.WaitGroup
	for i, audit := range g.audits {
		proofs.Go(func() { failures[i] = audit.Prove(ctx) })
	}
	proofs.Wait()
	return cmp.Or(failures...)
}

// Final gives the result that stands, and records the terms that were not known at the beginning.
// unproven is what Prove returned.
func (g *Gather) Final(unproven error) judge.Ruling {
	terms := g.plan.Terms
	terms.Unproven = unproven
	terms.LoadLost = g.plan.LoadLost != nil && g.plan.LoadLost()
	terms.WroteAwaitedKind = g.wroteAwaitedKind()
	g.sources.Record(entry.Entry{
		Kind:             entry.Result,
		Number:           g.number,
		LoadLost:         terms.LoadLost,
		WroteAwaitedKind: terms.WroteAwaitedKind,
		Failure:          g.sources.Failure(unproven),
	})
	return g.Judge(terms)
}

func (g *Gather) wroteAwaitedKind() bool {
	if !g.WasRead() || g.draft.AwaitedKind == "" {
		return false
	}
	return access.Scope(g.sources.Env()).Facts().WroteKind(g.draft.AwaitedKind)
}

// Conclude proves the history that was read, gives the result, and ends the gather.
// If changes turn up late, it reads the fold again.
func (g *Gather) Conclude(ctx context.Context) judge.Ruling {
	defer g.End()
	unproven := g.Prove(ctx)
	for reads := 1; errors.Is(unproven, source.ErrLateChanges) && reads < mostReads; reads++ {
		Read(ctx, nil, g)
		unproven = g.Prove(ctx)
	}
	ruling := g.Final(unproven)
	g.addCauses(ctx, &ruling.Result)
	return ruling
}

// addCauses explains a failure or a doubt with what the cluster says of the objects that the fold blamed.
func (g *Gather) addCauses(ctx context.Context, result *reports.Result) {
	needsCauses := result.Verdict == reports.Fail || result.Verdict == reports.Inconclusive
	if !needsCauses || !g.WasRead() {
		return
	}
	lines := Causes(ctx, g.sources.Env(), g.draft.Suspects, result.Reason)
	split := min(len(lines), causesInReason)
	var parts []string
	if result.Reason != "" {
		parts = append(parts, result.Reason)
	}
	result.Reason = strings.Join(append(parts, lines[:split]...), "; ")
	result.Notes = slices.Concat(lines[split:], result.Notes)
}
