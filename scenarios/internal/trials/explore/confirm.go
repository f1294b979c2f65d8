package explore

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/plimsoll/plimsoll/internal/errs"
	"github.com/plimsoll/plimsoll/reports"
)

const (
	// mostConfirmations bounds the trials for one suspect, and mostSurvivals those that may end well before it is dropped.
	mostConfirmations, mostSurvivals = 4, 2
	// plainControls is how many more clean runs a search makes once anything differs.
	plainControls = 2
)

// inquiry is what is known of one cause. Its lock is held while a suspect with that cause is being confirmed.
type inquiry struct {
	sync.Mutex
	// inVain says that such a suspect has been through its confirmations, and was no finding.
	inVain bool
}

func (s *Search) inquiryInto(cause string) *inquiry {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.inquiries[cause] == nil {
		s.inquiries[cause] = &inquiry{}
	}
	return s.inquiries[cause]
}

// confirm decides what to make of a trial that broke. A suspect with the cause of a known finding joins that finding.
func (s *Search) confirm(ctx context.Context, suspect *result) (outcome reports.Outcome, err error) {
	defer func() {
		if outcome != reports.Unconfirmed && outcome != reports.NotReached || !s.results.mayKeep() {
			s.results.discard(suspect)
		}
	}()
	seen := suspect.judge(suspect.base).symptoms
	known := s.inquiryInto(seen[0].cause)
	known.Lock()
	defer known.Unlock()
	if s.results.join(suspect.fault.Case, (*finding).explains, seen) {
		return reports.Broke, nil
	}
	if known.inVain {
		outcome, err := s.tryOnceMore(ctx, suspect)
		if outcome != reports.Broke {
			return outcome, err
		}
	}
	outcome, err = s.reproduce(ctx, suspect, seen)
	known.inVain = outcome != reports.Broke
	return outcome, err
}

// tryOnceMore spares a suspect the fresh clusters, if its like has come to nothing and it does not break again.
func (s *Search) tryOnceMore(ctx context.Context, suspect *result) (reports.Outcome, error) {
	if s.results.isOverBudget() {
		return reports.NotTried, nil
	}
	release, err := s.pool.awaitTurn(ctx, false)
	if err != nil {
		return reports.NotTried, err
	}
	defer release()
	again, judged, err := s.try(ctx, suspect.fault.target)
	switch {
	case err != nil:
		return reports.NotTried, err
	case judged.outcome == reports.Broke:
		s.results.discard(again)
	case judged.outcome == reports.Survived && again.patience == suspect.patience && suspect.judge(s.baseline()).outcome == reports.Broke:
		return reports.Unconfirmed, nil
	}
	return judged.outcome, nil
}

// reproduce makes a finding of a suspect if a trial on a fresh cluster, with full patience, breaks in the same way,
// and more clean runs do not.
func (s *Search) reproduce(ctx context.Context, suspect *result, seen []symptom) (reports.Outcome, error) {
	// A neighbour may have taken the process's port, or a file that a command needs.
	alone := !slices.ContainsFunc(seen, func(found symptom) bool { return found.Kind != died && found.Kind != failedStep })
	survivals := 0
	for attempt := range mostConfirmations {
		if attempt > 0 && s.results.isOverBudget() {
			return reports.NotTried, nil
		}
		again, judged, err := s.tryAgain(ctx, suspect, alone)
		if err != nil {
			return reports.NotTried, err
		}
		if slices.ContainsFunc(judged.symptoms, func(found symptom) bool { return hasCause(seen, found.cause) }) {
			s.results.addFinding(again, judged.symptoms, seen)
			return reports.Broke, nil
		}
		s.results.discard(again)
		seen = append(seen, judged.symptoms...)
		if judged.outcome != reports.Survived {
			continue
		}
		if s.isExplained(ctx, suspect, again) {
			return reports.Survived, nil
		}
		survivals++
		if survivals == mostSurvivals {
			return reports.Unconfirmed, nil
		}
	}
	return reports.NotReached, nil
}

func (s *Search) tryAgain(ctx context.Context, suspect *result, alone bool) (*result, judgement, error) {
	again, err := s.runInTurn(ctx, setting{
		purpose: toConfirm, fresh: true, record: s.record,
		fault: newInjection(suspect.fault.target), base: s.baseline(), patience: s.scenario.Patience,
		// Not sooner, since a setup that builds the program waits until no process runs.
		onCluster: func() { s.startControls(ctx, suspect) },
	}, alone)
	if err != nil {
		return nil, judgement{}, err
	}
	if again.judge(s.baseline()).outcome == reports.Broke {
		s.awaitControls(ctx, suspect)
	}
	if err := context.Cause(ctx); err != nil { // the controls were cut short
		s.results.discard(again)
		return nil, judgement{}, err
	}
	judged := again.judge(s.baseline())
	s.results.addTrial(again, judged)
	return again, judged, nil
}

// isExplained takes a confirmation that survived. It reports whether the suspect was given up too soon, or differed by chance.
func (s *Search) isExplained(ctx context.Context, suspect, again *result) bool {
	delay := again.evidence.delay
	wasImpatient := suspect.evidence.lostPatience || suspect.stalled
	if wasImpatient && delay >= suspect.patience {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.patience = min(max(s.patience, delay+time.Second), s.scenario.Patience)
		return true
	}
	s.awaitControls(ctx, suspect)
	return suspect.judge(s.baseline()).outcome != reports.Broke
}

// control is a clean run that is made to see whether a difference needs a fault at all.
type control struct {
	number int
	// A trial that waits for a repair also sees what the process does by its own timers. So one control waits as long.
	linger linger
}

// startControls asks for the clean runs that bear on a trial, unless that has been done. It returns a function
// for each, which waits until the run is in the baseline.
func (s *Search) startControls(ctx context.Context, r *result) (runs []func()) {
	var wanted []control
	switch {
	case r.gaveUp:
		wanted = append(wanted, control{linger: linger{r.evidence.differsAt, s.scenario.Patience + firstPatience}})
	case r.evidence.complete:
		wanted = append(wanted, control{linger: linger{end, r.patience + firstPatience}})
	}
	for i := range plainControls {
		wanted = append(wanted, control{number: i})
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range wanted {
		if s.controls[c] == nil {
			s.controls[c] = sync.OnceFunc(func() { s.runControl(ctx, c) })
			s.controlling.Go(s.controls[c])
		}
		runs = append(runs, s.controls[c])
	}
	return runs
}

func (s *Search) awaitControls(ctx context.Context, r *result) {
	for _, await := range s.startControls(ctx, r) {
		await()
	}
}

func (s *Search) runControl(ctx context.Context, c control) {
	run, err := s.runClean(ctx, setting{linger: c.linger})
	_, failed := errs.As[*cleanRunError](err)
	// Later steps need not work after so long a wait.
	failedAfterLingering := failed && c.linger.length > 0 && len(run.states[c.linger.at]) > 1
	if err != nil && !failedAfterLingering {
		s.stop(err)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.base = s.base.with(run)
	s.results.noteVarying(s.base)
}
