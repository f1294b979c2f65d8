package explore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/plimsoll/plimsoll/internal/errs"
	"github.com/plimsoll/plimsoll/internal/ownfile"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
	"github.com/plimsoll/plimsoll/scenarios/internal/runner"
	"github.com/plimsoll/plimsoll/scenarios/internal/trials/explore/points"
	"github.com/plimsoll/plimsoll/scenarios/internal/trials/explore/state"
)

// Search is one exploration of a scenario.
type Search struct {
	scenario *plan.Scenario
	options  Options
	run      runner.Options
	subject  subject
	faults   []points.Fault

	pool    pool
	results *results
	// record has the kinds that the process writes.
	record []plan.Recorded
	// stop ends the search for a cause that no further trial would escape.
	stop context.CancelCauseFunc
	// controlling waits for the clean runs that confirmations have asked for.
	controlling sync.WaitGroup
	started     atomic.Int64

	mu   sync.Mutex
	base *baseline
	// patience is that of a first try. It grows when the process turns out to repair things late.
	patience time.Duration
	// inquiries are by cause. controls has a function for each clean run that was asked for.
	inquiries map[string]*inquiry
	controls  map[control]func()
}

// New checks all that can be checked without a cluster. run applies to every trial. Its Log and Status are told of the search.
func New(scenario *plan.Scenario, options Options, run runner.Options) (*Search, error) {
	s := &Search{
		scenario: scenario, options: options, run: run,
		patience:  min(firstPatience, scenario.Patience),
		inquiries: map[string]*inquiry{}, controls: map[control]func(){},
	}
	var subjectErr, faultsErr, clustersErr error
	s.subject, subjectErr = findSubject(scenario, options.Process)
	s.faults, faultsErr = points.ParseFaults(options.Faults)
	run.Log, run.Status = nil, nil
	s.pool.preparer, clustersErr = runner.NewPreparer(scenario, run)
	return s, scenario.Redactor.Error(cmp.Or(options.check(), faultsErr, subjectErr, clustersErr))
}

// Run explores, and writes the report into dir. It can be called once.
//
// An error with no report is a refusal, or says that no cluster could be had. An error with a report means that the report
// could not be saved. Whatever else cuts a search short leaves gaps in the report.
func (s *Search) Run(ctx context.Context, dir string) (report *reports.Report, err error) {
	defer func() { err = s.scenario.Redactor.Error(err) }()
	s.results, err = newResults(s, dir)
	if err != nil {
		return nil, err
	}
	searching, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	s.stop = stop

	cases, err := s.learn(searching)
	if err == nil {
		s.tryAll(searching, cases)
	}
	cause := cmp.Or(context.Cause(searching), err)
	stop(nil)
	s.controlling.Wait()
	closeErr := s.pool.close()
	if _, isRefusal := errs.As[refusal](err); isRefusal && ctx.Err() == nil {
		s.results.withdraw()
		return nil, errors.Join(err, closeErr)
	}
	return s.results.finish(cause, ctx.Err() != nil, closeErr)
}

// refusal says that the scenario or the options are not fit for a search.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

func (s *Search) baseline() *baseline {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.base
}

// runTrial needs a turn. The error says that there was no trial to judge, and that others will fare no better.
func (s *Search) runTrial(ctx context.Context, set setting) (*result, error) {
	cluster, err := s.pool.get(ctx, set.fresh)
	if err != nil {
		return nil, err
	}
	defer s.pool.put(cluster)
	if set.onCluster != nil {
		set.onCluster()
	}
	t := &trial{
		setting: set, subject: s.subject, restedAfter: -1,
		observer: observer{redactor: s.scenario.Redactor, process: s.subject.name},
		clean:    cleanRun{states: map[moment][]state.Observation{}, took: map[moment]time.Duration{}},
	}
	r := &result{trial: t, number: int(s.started.Add(1))}
	r.dir, err = ownfile.MkdirNumbered(filepath.Join(s.results.path, trialFolder(r.number)), ownfile.Shared)
	if err != nil {
		return nil, err
	}
	hooks := t.hooks()
	hooks.ReportDir, hooks.Timeout, hooks.Record = r.dir, s.run.Timeout, "off"
	if set.judgesLimits || set.purpose == toConfirm {
		hooks.Record = s.run.Record
	}
	r.report, err = cluster.Run(ctx, hooks)
	t.close()
	if err := cmp.Or(context.Cause(ctx), err); err != nil {
		return nil, errors.Join(err, os.RemoveAll(r.dir))
	}
	return r, nil
}

// runInTurn waits for a turn, and runs one trial.
func (s *Search) runInTurn(ctx context.Context, set setting, alone bool) (*result, error) {
	release, err := s.pool.awaitTurn(ctx, alone)
	if err != nil {
		return nil, err
	}
	defer release()
	return s.runTrial(ctx, set)
}

func trialFolder(number int) string { return fmt.Sprint("trial-", number) }
