package explore

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/plimsoll/plimsoll/internal/errs"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/runner"
	"github.com/plimsoll/plimsoll/scenarios/internal/trials/explore/points"
)

const (
	// casesPerCluster is how many cases make it worth the time to start one more cluster.
	casesPerCluster = 4
	// meetingTimeout is how long one of two runs side by side waits for the other.
	meetingTimeout = 30 * time.Second
)

// learn makes three clean runs, and returns the cases in the order in which to try them.
// The runs are on two clusters, and one follows a reset, so that they vary in all the ways in which trials will.
func (s *Search) learn(ctx context.Context) ([]points.Case, error) {
	parallel := cmp.Or(s.options.Parallel, defaultParallel())
	if s.subject.fixedPort != "" && parallel > 1 {
		s.results.logf("trials run one at a time, as the port %s is fixed", s.subject.fixedPort)
		parallel = 1
	}
	s.pool.resize(parallel)
	s.results.statusf("learning from clean runs")
	first, err := s.runClean(ctx, setting{judgesLimits: true})
	if err != nil {
		return nil, err
	}
	if len(first.writes) == 0 {
		return nil, refusal{fmt.Errorf("process %s changes no object in %s, so there is no write to put a fault at: "+
			"add steps that give it work", s.subject.name, s.scenario.Path)}
	}
	more, err := s.twoMoreRuns(ctx)
	if err != nil {
		return nil, err
	}
	runs := append([]*cleanRun{first}, more...)
	s.base, s.record = newBaseline(runs, s.scenario.Ignore), kindsWritten(first, s.subject.cluster)
	selected, err := points.Select(s.base.pointsOf(runs), s.faults, s.options.Only)
	if err != nil {
		return nil, refusal{err}
	}
	cases := points.Order(selected)
	if s.options.Parallel == 0 {
		s.pool.resize(min(s.pool.size, 2+len(cases)/casesPerCluster))
	}
	return cases, s.results.plan(selected, s.base, s.pool.size)
}

// twoMoreRuns also finds out whether the process can run beside a copy of itself. It may have a port that the scenario does not name.
func (s *Search) twoMoreRuns(ctx context.Context) ([]*cleanRun, error) {
	if s.pool.size > 1 {
		runs, err := s.sideBySide(ctx)
		cause, failed := errs.As[*cleanRunError](err)
		if !failed {
			return runs, err
		}
		s.results.logf("trials run one at a time, as two side by side did not both pass: %v", cause)
		s.pool.resize(1)
	}
	afterReset, err := s.runClean(ctx, setting{})
	if err != nil {
		return nil, err
	}
	elsewhere, err := s.runClean(ctx, setting{fresh: true})
	return []*cleanRun{afterReset, elsewhere}, err
}

// sideBySide keeps each run's process alive until the other run has reached its end.
func (s *Search) sideBySide(ctx context.Context) ([]*cleanRun, error) {
	if err := s.pool.grow(ctx); err != nil { // a setup that builds the program would wait for the other run's process
		return nil, err
	}
	runs, problems := make([]*cleanRun, 2), make([]error, 2)
	ended := []chan struct{}{make(chan struct{}), make(chan struct{})}
	var running sync.WaitGroup
	for i := range runs {
		arrive := sync.OnceFunc(func() { close(ended[i]) })
		running.Go(func() {
			defer arrive()
			runs[i], problems[i] = s.runClean(ctx, setting{meet: func(ctx context.Context) {
				arrive()
				select {
				case <-ended[1-i]:
				case <-time.After(meetingTimeout):
				case <-ctx.Done():
				}
			}})
		})
	}
	running.Wait()
	return runs, cmp.Or(problems...)
}

// cleanRunError says that a run with no fault did not pass.
type cleanRunError struct{ reason, dir string }

func (e *cleanRunError) Error() string { return fmt.Sprintf("%s (see %s)", e.reason, e.dir) }

// runClean returns what the run has shown even if it did not pass, as long as there was one.
func (s *Search) runClean(ctx context.Context, set setting) (*cleanRun, error) {
	set.purpose = toLearn
	r, err := s.runInTurn(ctx, set, false)
	if setup, failed := errs.As[*runner.SetupError](err); failed && setup.Verdict == reports.Fail {
		return nil, refusal{fmt.Errorf("the scenario must pass with no fault, and fails: %w", err)}
	}
	if err != nil {
		return nil, err
	}
	judged := r.judgeClean()
	passed := judged.outcome == reports.Survived
	s.results.addTrial(r, judged)
	if passed && !set.judgesLimits {
		s.results.discard(r)
	}
	switch cause := (&cleanRunError{judged.reason, r.dir}); {
	case passed:
		return &r.clean, nil
	case judged.outcome == reports.Broke:
		return &r.clean, refusal{fmt.Errorf("the scenario must pass with no fault, and fails: %w", cause)}
	default:
		return &r.clean, fmt.Errorf("a run with no fault is inconclusive: %w", cause)
	}
}
