package explore

import (
	"context"
	"sync"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/trials/explore/points"
)

// A process does not make quite the same writes in every run, so a trial may miss its point.
const triesAtSharedPoint, triesAtOtherPoint = 4, 1

// tryAll begins the cases in their order, until the budget is spent. It returns when each of those has its outcome.
func (s *Search) tryAll(ctx context.Context, cases []points.Case) {
	var trying sync.WaitGroup
	defer trying.Wait()
	for _, c := range cases {
		release, err := s.pool.awaitTurn(ctx, false)
		if err != nil {
			return
		}
		if s.results.isOverBudget() {
			release()
			return
		}
		trying.Go(func() {
			outcome, err := s.tryCase(ctx, c, release)
			if err == nil {
				err = s.results.decide(c, outcome)
			}
			if err != nil {
				s.stop(err)
			}
		})
	}
}

// tryCase has a turn, which it releases before it confirms anything.
func (s *Search) tryCase(ctx context.Context, c points.Case, release func()) (reports.Outcome, error) {
	defer release()
	outcome := reports.Survived
	var suspects []*result
	for _, aim := range targetsOf(c) {
		if outcome == reports.NotReached {
			break
		}
		r, judged, err := s.try(ctx, aim)
		switch {
		case err != nil:
			return reports.NotTried, err
		case judged.outcome == reports.Broke:
			suspects = append(suspects, r)
		case judged.outcome == reports.NotReached:
			outcome = reports.NotReached
		}
	}
	release()
	for _, suspect := range suspects {
		confirmed, err := s.confirm(ctx, suspect)
		if err != nil {
			return reports.NotTried, err
		}
		outcome = worse(outcome, confirmed)
	}
	return outcome, nil
}

func worse(a, b reports.Outcome) reports.Outcome {
	for _, outcome := range []reports.Outcome{reports.Broke, reports.NotTried, reports.NotReached, reports.Unconfirmed} {
		if a == outcome || b == outcome {
			return outcome
		}
	}
	return reports.Survived
}

// try runs trials until one reaches the point, or the tries are used up. It returns the last.
func (s *Search) try(ctx context.Context, aim target) (r *result, judged judgement, err error) {
	tries := triesAtOtherPoint
	if s.results.isRequired(aim.Case) {
		tries = triesAtSharedPoint
	}
	for range tries {
		s.mu.Lock()
		set := setting{purpose: toTry, fault: newInjection(aim), base: s.base, patience: s.patience}
		s.mu.Unlock()
		r, err = s.runTrial(ctx, set)
		if err != nil {
			return nil, judged, err
		}
		judged = r.judge(set.base)
		s.results.addTrial(r, judged)
		if judged.outcome != reports.Broke {
			s.results.discard(r)
		}
		if r.gaveUp && !r.evidence.struck { // the clean runs have not shown all that varies
			s.startControls(ctx, r)
		}
		if judged.outcome != reports.NotReached || s.results.isOverBudget() {
			break
		}
	}
	return r, judged, nil
}
