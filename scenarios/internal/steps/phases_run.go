package steps

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/pacing"
)

// phaseRun is one phase whose actions have been worked out.
type phaseRun struct {
	*PlannedPhase
	timing phaseTiming
	pace   pacing.Pace
	spans  []span
}

// span is a phase's actions in one namespace. Each action creates, updates or deletes one copy of the bundle.
type span struct {
	namespace string
	members   []bundleMember
	action    func(sp *span, ctx context.Context, r *Run, index int, send sender) error
	creates   bool
	// first is the index of the first action's copy.
	first int
	// start and end number the actions within the phase.
	start, end int
	recreated  *recreatedKinds
}

// act carries out the phase's i-th action.
func (p *phaseRun) act(ctx context.Context, r *Run, i int, send sender) error {
	sp := &p.spans[sort.Search(len(p.spans), func(n int) bool { return p.spans[n].end > i })]
	return sp.action(sp, ctx, r, sp.first+i-sp.start, send)
}

// Do implements [Action]. It works out the phases' actions in order, and then runs the phases side by side.
func (phases Load) Do(ctx context.Context, r *Run) error {
	runs, planErr := stateOf[phaseState](r).planAll(ctx, r, phases)
	if planErr != nil && r.Strict {
		return planErr
	}
	results, sendErr := runPhases(ctx, r, runs)
	problems := []error{planErr, sendErr}
	rates := make([]reports.Rate, len(results))
	for i, result := range results {
		rates[i] = rateOf(r, result.Result)
		rates[i].TuningSet = runs[i].TuningSet.Name
		if runs[i].sharesRate(runs) {
			rates[i].Asked = 0 // the rate is asked of them together
		}
		problems = append(problems, runs[i].At.Wrap(result.Err))
		runs[i].settleClaim(r, result)
	}
	r.Record(func(_ *reports.Report, step *reports.Step) { step.Rates = rates })
	return errors.Join(append(problems, ctx.Err())...)
}

// sharesRate reports whether another of the step's phases takes tokens from the phase's globalQPSLoad.
func (p *phaseRun) sharesRate(step []*phaseRun) bool {
	isRival := func(other *phaseRun) bool {
		return other != p && other.TuningSet == p.TuningSet && other.timing.Actions > 0
	}
	return p.TuningSet.GlobalQPSLoad != nil && slices.ContainsFunc(step, isRival)
}

// settleClaim meets the phase's claim if every action succeeded, at the phase's rate.
func (p *phaseRun) settleClaim(r *Run, result LoadResult) {
	switch {
	case result.Err != nil:
		r.Evidence.Miss(p.claim, "an action failed")
	case result.Started < p.timing.Actions:
		r.Evidence.Miss(p.claim, fmt.Sprintf("only %d of its %d actions started", result.Started, p.timing.Actions))
	default:
		checkRateClaim(r, p.claim, result.Result)
		r.Evidence.Meet(p.claim)
	}
}

// settleIdleClaim settles the claim of a phase that has no action. That is in order for a phase that tidies up,
// and ClusterLoader2's files often scale a count down to zero.
func (p *PlannedPhase) settleIdleClaim(r *Run) {
	adopts := slices.ContainsFunc(p.Bundle, func(e *Entry) bool { return e.Adopt != nil })
	if r.TearingDown || adopts || !r.Strict {
		r.Evidence.Meet(p.claim)
		return
	}
	r.Evidence.Miss(p.claim, "it had nothing to create, update or delete: "+
		"a phase deletes only what an earlier phase made under the same basename")
}

// runPhases has the workers send the phases' load, or else sends it from this process.
func runPhases(ctx context.Context, r *Run, runs []*phaseRun) ([]LoadResult, error) {
	if shares := r.newShares(kindsOf(runs)...); shares != nil && runs != nil {
		return assignPhases(ctx, r, runs, shares)
	}
	loads := make([]phaseLoad, len(runs))
	for i, run := range runs {
		loads[i] = phaseLoad{timing: run.timing, pace: run.pace, act: run.act}
	}
	return sendPhases(ctx, r, loads), nil
}

// planAll returns the phases that have something to do, and the errors of those that could not be worked out.
func (s *phaseState) planAll(ctx context.Context, r *Run, phases Load) ([]*phaseRun, error) {
	if s.copies == nil {
		s.copies = map[copiesKey]*copies{}
		s.buckets = map[string]pacing.Pace{}
	}
	// A kind that the step itself defines cannot be waited for before the step.
	definesKinds := slices.ContainsFunc(phases, func(phase *PlannedPhase) bool {
		return slices.ContainsFunc(phase.Bundle, func(e *Entry) bool { return slices.ContainsFunc(e.Kinds, isDefinition) })
	})
	var runs []*phaseRun
	var problems []error
	for _, phase := range phases {
		run, err := s.plan(ctx, r, phase)
		if err == nil && !definesKinds {
			err = run.awaitCreatable(ctx, r)
		}
		switch {
		case err != nil:
			problems = append(problems, phase.At.Wrap(err))
		case run.timing.Actions == 0:
			phase.settleIdleClaim(r)
		default:
			runs = append(runs, run)
		}
	}
	return runs, errors.Join(problems...)
}

// awaitCreatable keeps the API server's sleep after a new definition out of the phase's latency and rate.
func (p *phaseRun) awaitCreatable(ctx context.Context, r *Run) error {
	if !slices.ContainsFunc(p.spans, func(sp span) bool { return sp.creates }) {
		return nil
	}
	for _, kind := range kindsOf([]*phaseRun{p}) {
		if err := r.Client.AwaitCreatable(ctx, kind, kindTimeout); err != nil {
			return err
		}
	}
	return nil
}

// plan works out a phase's actions. It takes the phase's count as the new number of copies, whatever becomes of the actions.
func (s *phaseState) plan(ctx context.Context, r *Run, phase *PlannedPhase) (*phaseRun, error) {
	run := &phaseRun{PlannedPhase: phase}
	sentAsJSON := make([]atomic.Bool, len(phase.Bundle))
	actions := 0
	for _, namespace := range phase.Namespaces() {
		members, err := s.membersIn(ctx, r, phase, namespace, sentAsJSON)
		if err != nil {
			return nil, err
		}
		if len(members) == 0 {
			break
		}
		sp := newSpan(phase, namespace, members, actions)
		run.spans = append(run.spans, sp)
		actions = sp.end
	}
	for _, sp := range run.spans {
		for _, m := range sp.members {
			m.count = phase.Replicas
		}
	}
	s.planned++
	run.timing = phaseTiming{
		Set:           phase.TuningSet,
		Actions:       actions,
		Ordinal:       s.planned,
		MakesAccounts: slices.ContainsFunc(phase.Bundle, makesAccounts),
	}
	run.pace = run.timing.pace(r.Seed, s.buckets, 1)
	return run, nil
}

// membersIn returns the entries of a phase's bundle that give objects, each with its copies in a namespace.
func (s *phaseState) membersIn(
	ctx context.Context, r *Run, phase *PlannedPhase, namespace string, sentAsJSON []atomic.Bool,
) (members []bundleMember, err error) {
	for i, entry := range phase.Bundle {
		if len(entry.Kinds) == 0 {
			continue
		}
		known, err := s.copiesOf(ctx, r, entry, namespace)
		if err != nil {
			return nil, entry.At.Wrap(err)
		}
		members = append(members, bundleMember{entry, known, &sentAsJSON[i]})
		if first := members[0]; first.count != known.count {
			return nil, fmt.Errorf("the bundle's objects are out of step in namespace %q: there are %d of %s, but %d of %s",
				namespace, first.count, first.Basename, known.count, entry.Basename)
		}
	}
	return members, nil
}

// newSpan returns the actions that bring a namespace to the phase's count. They are numbered from start.
func newSpan(phase *PlannedPhase, namespace string, members []bundleMember, start int) span {
	sp := span{namespace: namespace, members: members, start: start, recreated: phase.recreated}
	have, want := members[0].count, phase.Replicas
	switch {
	case want > have:
		sp.action = (*span).createCopy
		sp.creates = true
		sp.first = have
		sp.end = start + want - have
	case want < have:
		sp.action = (*span).deleteCopy
		sp.first = want
		sp.end = start + have - want
	default:
		sp.action = (*span).updateCopy
		sp.end = start + want
	}
	return sp
}

func makesAccounts(e *Entry) bool {
	return slices.Contains(e.Kinds, metav1.TypeMeta{APIVersion: "v1", Kind: "ServiceAccount"})
}
