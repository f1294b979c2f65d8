package runner

import (
	"context"
	"errors"
	"time"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

// trialTeardownTimeout is short, since a trial may well end with an object that its process will never let go of.
const trialTeardownTimeout = time.Minute

// Trial is one run on a prepared cluster. Its hooks may be nil. An error from a hook ends the steps, and the run cannot pass.
type Trial struct {
	// ReportDir, Timeout, Record and Log take the place of those in the [Options].
	ReportDir string
	Timeout   time.Duration
	Record    string
	Log       func(line string)
	// Adapt may change a shallow copy of the plan, for this trial alone. It must leave the prepared steps in their places.
	Adapt func(*plan.Scenario)
	// Tolerate picks the failed results after which the steps go on. They still fail the run.
	Tolerate func(reports.Result) bool
	// BeforeStep is called before each step that the trial takes, except those of teardown. AfterStep is called if the run goes on.
	BeforeStep, AfterStep func(context.Context, *Running, *plan.Step) error
	// AtEnd is called after the final gathers and before teardown, while the processes still run. It is also called after a failed step.
	AtEnd func(context.Context, *Running) error
}

// Prepared runs trials, one at a time, each from the same state of its clusters.
type Prepared struct {
	preparer *Preparer
	// current is nil if the last clusters could not be replaced.
	current *preparation
	used    bool

	resets, replacements int
	resetTime            time.Duration
}

// Run runs the rest of the scenario, as [Run] would. If the clusters have been used, it first resets them, or failing that replaces them.
// It removes no object at the end.
func (p *Prepared) Run(ctx context.Context, trial Trial) (*reports.Report, error) {
	if err := p.renew(ctx); err != nil {
		return nil, err
	}
	p.used = true
	options := p.preparer.options
	options.ReportDir, options.Timeout, options.Log, options.Status = trial.ReportDir, trial.Timeout, trial.Log, nil
	options.Record, options.Clusters = trial.Record, p.current.clusters
	r := p.preparer.newRun(ctx, options)
	if trial.Adapt != nil {
		adapted := *r.plan
		trial.Adapt(&adapted)
		r.plan = &adapted
	}
	r.trial, r.prepared = trial, p.current
	defer r.releasePrograms()
	report, err := r.carryOut()
	return report, r.plan.Redactor.Error(err)
}

func (p *Prepared) renew(ctx context.Context) (err error) {
	if !p.used {
		return nil
	}
	if p.current != nil {
		began := time.Now()
		err = p.current.reset(ctx)
		if err == nil {
			p.resets++
			p.resetTime += time.Since(began)
			return nil
		}
		console := console{log: p.preparer.options.Log, redactor: p.preparer.plan.Redactor}
		if ctx.Err() == nil {
			console.Logf("the next trial needs a fresh cluster, as this one cannot be reset: %v", err)
		}
	}
	if err := errors.Join(p.Close(), context.Cause(ctx)); err != nil {
		return err
	}
	p.replacements++
	p.current, err = p.preparer.prepare(ctx)
	return err
}

// Resets returns how many resets there have been, how long they took in all, and how often fresh clusters were needed instead.
func (p *Prepared) Resets() (count int, took time.Duration, fresh int) {
	return p.resets, p.resetTime, p.replacements
}

// Close destroys the clusters. It may be repeated. They also end with this process, however that ends.
func (p *Prepared) Close() error {
	closing := p.current
	p.current, p.used = nil, true
	if closing == nil {
		return nil
	}
	return closing.close()
}

// Running is a trial as its hooks see it. It is safe for concurrent use until the trial ends.
type Running struct{ run *run }

// Cluster returns the connection to one of the scenario's clusters.
func (t *Running) Cluster(name string) *steps.Connection { return &t.run.cluster(name).Connection }

// Changes returns the history of a cluster, and the revision after which the trial's own changes begin.
func (t *Running) Changes(name string) (reader clusters.ChangeReader, preparedRevision int64) {
	return t.run.prepared.clusters[name].(clusters.ChangeReader), t.run.prepared.revisions[name]
}

// Do carries out an action that is no step of the report.
func (t *Running) Do(ctx context.Context, cluster string, action steps.Action) error {
	return stepHost{run: t.run, cluster: t.run.cluster(cluster)}.do(ctx, action)
}

// Abort cuts the trial short, as an interruption would.
func (t *Running) Abort(cause error) { t.run.abort(cause) }

// callStepHook reports whether the run goes on.
func (r *run) callStepHook(ctx context.Context, hook func(context.Context, *Running, *plan.Step) error, step *plan.Step) bool {
	return hook == nil || r.heed(ctx, hook(ctx, &Running{r}, step))
}

func (r *run) callEndHook(ctx context.Context) {
	if r.trial.AtEnd != nil {
		r.heed(ctx, r.trial.AtEnd(ctx, &Running{r}))
	}
}

// heed keeps the run from passing after an error that belongs to no step, and reports whether there was none.
func (r *run) heed(ctx context.Context, err error) bool {
	if err != nil && ctx.Err() == nil {
		r.reporter.doubt(err.Error())
	}
	return err == nil
}

// tolerates reports whether a trial goes on after a call, whatever its result.
func (r *run) tolerates(outcome *callOutcome) bool {
	return r.trial.Tolerate != nil && !outcome.broken && outcome.result != nil && r.trial.Tolerate(*outcome.result)
}

// learnKinds is for the kinds that a trial's own setup has defined, as a process does that installs its definitions.
// Trials would otherwise differ in when their objects are collected. It reports whether the run goes on.
func (r *run) learnKinds(ctx context.Context) bool {
	if r.prepared == nil {
		return true
	}
	return r.heed(ctx, steps.Each(r.clusters, func(_ int, c *cluster) error {
		return inCluster(c.Name, c.Cluster.(clusters.Resetter).LearnKinds(ctx))
	}))
}

// register returns the record of the run's objects on a cluster. Those of a trial's preparation are among them.
func (r *run) register(c *cluster) objects.Register {
	own := r.ledger.Register(c.Name, !c.Disposable)
	if r.prepared == nil {
		return own
	}
	return trialRegister{Register: own, prepared: r.prepared.ledger.Register(c.Name, false)}
}

type trialRegister struct {
	objects.Register
	prepared objects.Register
}

func (t trialRegister) Lookup(object *objects.Meta) (created, pending bool) {
	created, pending = t.Register.Lookup(object)
	wasPrepared, _ := t.prepared.Lookup(object)
	return created || wasPrepared, pending
}
