package runner

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"golang.org/x/sync/semaphore"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/claims"
	"github.com/plimsoll/plimsoll/scenarios/internal/ledger"
	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

// Preparer makes clusters on which one scenario can be run many times. It is safe for concurrent use.
type Preparer struct {
	plan    *plan.Scenario
	options Options
	// label marks the objects of every trial, so that those of the preparation are each trial's own.
	label string
	// ahead is how many steps of the setup are done once for a cluster.
	ahead int
	// programs is held in part by each trial whose process may be running, and whole by a command that may build the program.
	programs *semaphore.Weighted
}

// SetupError says that the steps which prepare a cluster did not pass.
type SetupError struct{ reports.Finding }

func (e *SetupError) Error() string { return e.Reason }

// NewPreparer refuses a scenario whose clusters are not local ones of its own. It starts nothing.
func NewPreparer(scenario *plan.Scenario, options Options) (*Preparer, error) {
	var problems []error
	for i, spec := range scenario.Clusters {
		if spec.Provider != clusters.Local || options.borrowed(scenario, i) != nil {
			problems = append(problems, fmt.Errorf("cluster %s is not a local cluster of the run's own, and no other may be reset "+
				"between trials: use --cluster local", spec.Name))
		}
	}
	if options.Keep || options.Workers > 0 || options.MetricsAddr != "" {
		problems = append(problems, errors.New("trials that share a cluster cannot take --keep, --workers or --metrics-addr"))
	}
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}
	ahead := 0
	for ahead < len(scenario.Setup) && leavesOnlyObjects(scenario.Setup[ahead]) {
		ahead++
	}
	return &Preparer{plan: scenario, options: options, label: newRunID(), ahead: ahead, programs: semaphore.NewWeighted(math.MaxInt64)}, nil
}

// leavesOnlyObjects reports whether a step leaves nothing running, and nothing in memory for later steps.
func leavesOnlyObjects(step *plan.Step) bool {
	switch action := step.Action.(type) {
	case *steps.Applying, *steps.Patching, *steps.Scale, *steps.Deleting, steps.Sleep:
		return true
	case *steps.Exec:
		return !action.Background
	default:
		return false
	}
}

// preparation is a set of clusters after the first steps of the setup, with what those steps left for each trial's report.
type preparation struct {
	clusters map[string]clusters.Cluster
	// revisions are those at which the clusters were last in the prepared state.
	revisions map[string]int64
	report    *reports.Report
	ledger    *ledger.Ledger
}

// Prepare starts the scenario's clusters, and does on them what every trial would begin with:
// the namespaces, and the setup up to its first step that leaves something running or measures something.
func (p *Preparer) Prepare(ctx context.Context) (*Prepared, error) {
	done, err := p.prepare(ctx)
	if err != nil {
		return nil, err
	}
	return &Prepared{preparer: p, current: done}, nil
}

func (p *Preparer) prepare(ctx context.Context) (*preparation, error) {
	options := p.options
	options.ReportDir = ""
	r := p.newRun(ctx, options)
	if err := r.openRecords(); err != nil {
		return nil, err
	}
	defer r.close()
	ctx, release := r.stepsContext()
	defer release()
	if err := r.openClusters(ctx); err != nil {
		return nil, p.plan.Redactor.Error(err)
	}
	defer r.superviseClusters()()
	if r.makeNamespaces(ctx) {
		r.takeSteps(ctx, p.plan.Setup[:p.ahead])
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	done := &preparation{
		clusters: map[string]clusters.Cluster{}, revisions: map[string]int64{}, report: r.reporter.finished(), ledger: r.ledger,
	}
	if err := checkSetup(done.report); err != nil {
		return nil, err
	}
	r.awaitDefinitions(ctx)
	for _, c := range r.clusters {
		revision, err := c.Cluster.(clusters.Resetter).Mark(ctx)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", clusters.ErrUnavailable, inCluster(c.Name, err))
		}
		done.clusters[c.Name], done.revisions[c.Name] = c.Cluster, revision
	}
	for _, c := range r.clusters {
		c.borrowed = true // so that it outlasts this run
	}
	return done, nil
}

// checkSetup leaves out the claims, most of which are for the trials to meet.
func checkSetup(report *reports.Report) error {
	started := reports.Finding{Verdict: reports.Pass} // there may be no step to judge
	setup := reports.Report{Steps: report.Steps, Findings: append(report.Findings, started)}
	if found := setup.Judge(); found.Verdict != reports.Pass {
		return &SetupError{found}
	}
	return nil
}

func (p *Preparer) newRun(ctx context.Context, options Options) *run {
	r := newRun(ctx, p.plan, options)
	r.label, r.preparer = p.label, p
	return r
}

// takePrograms keeps a build, which is any command before the first process, from replacing a program that another trial runs.
// The caller calls release after the step.
func (r *run) takePrograms(ctx context.Context, step *plan.Step) (release func(), err error) {
	release = func() {}
	if r.preparer == nil || r.holdsPrograms {
		return release, nil
	}
	programs := r.preparer.programs
	switch step.Action.(type) {
	case *steps.Process:
		err = programs.Acquire(ctx, 1)
		r.holdsPrograms = err == nil
	case *steps.Exec:
		err = programs.Acquire(ctx, math.MaxInt64)
		release = func() { programs.Release(math.MaxInt64) }
	}
	return release, err
}

func (r *run) releasePrograms() {
	if r.holdsPrograms {
		r.preparer.programs.Release(1)
	}
}

// reset returns every cluster to its prepared state.
func (p *preparation) reset(ctx context.Context) (err error) {
	for name, cluster := range p.clusters {
		p.revisions[name], err = cluster.(clusters.Resetter).Reset(ctx)
		if err != nil {
			return inCluster(name, err)
		}
	}
	return nil
}

func (p *preparation) close() error {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	var problems []error
	for name, cluster := range p.clusters {
		problems = append(problems, inCluster(name, cluster.Close(ctx)))
	}
	return errors.Join(problems...)
}

// inherit begins a trial's report with the steps of its preparation, which take none of its time, and the claims that they met.
func (p *reporter) inherit(prepared *reports.Report, claimed claims.List) {
	p.isTrial = true
	for i, claim := range prepared.Claims {
		if claim.Met {
			p.evidence.Meet(claimed[i])
		}
	}
	p.edit(func(report *reports.Report) {
		report.Warnings = slices.Clone(prepared.Warnings)
		for _, step := range prepared.Steps {
			step.Started, step.Seconds = report.Run.Started, 0
			report.Steps = append(report.Steps, step)
		}
	})
}
