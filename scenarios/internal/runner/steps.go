package runner

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/internal/errs"
	"github.com/plimsoll/plimsoll/internal/kube"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

// runScenario does all that the scenario says, from its setup to its teardown.
func (r *run) runScenario(ctx context.Context) {
	defer r.superviseClusters()()
	complete := r.setUp(ctx) && r.runSteps(ctx)
	r.finishSteps(ctx, complete)
	r.stopWorkers()
	r.tearDown()
}

// runSteps reports whether all steps were run, and their work in the background has come to its end.
func (r *run) runSteps(ctx context.Context) bool {
	for _, step := range r.plan.Steps {
		if ctx.Err() != nil {
			return false
		}
		r.recording.beforeStep(step)
		if !r.takeStep(ctx, step) {
			return false
		}
	}
	r.background.await(ctx)
	return ctx.Err() == nil
}

// takeSteps reports whether the run goes on after some steps of the setup.
func (r *run) takeSteps(ctx context.Context, setup []*plan.Step) bool {
	for _, step := range setup {
		if ctx.Err() != nil || !r.takeStep(ctx, step) {
			return false
		}
	}
	return ctx.Err() == nil
}

// takeStep runs a step that comes before teardown, and reports whether the run may go on.
func (r *run) takeStep(ctx context.Context, step *plan.Step) (goOn bool) {
	r.Statusf("%s", step.Name)
	release, err := r.takePrograms(ctx, step)
	if err != nil {
		return false
	}
	defer release()
	r.awaitDefinitionsFor(ctx, step)
	if !r.callStepHook(ctx, r.trial.BeforeStep, step) {
		return false
	}
	return r.runStep(ctx, step, false) && r.callStepHook(ctx, r.trial.AfterStep, step)
}

// finishSteps ends the load, makes the final gathers and undoes the faults.
func (r *run) finishSteps(ctx context.Context, complete bool) {
	stepsRun := r.reporter.addStepsNotRun(slices.Concat(r.plan.Setup, r.plan.Steps))
	r.background.end(steps.UntilLastStep)
	r.recording.afterSteps()
	if complete {
		r.gatherFinally(ctx, r.plan.FinalGathers)
	} else {
		brief, cancel := r.ending(briefGatherTimeout)
		r.gatherFinally(brief, r.plan.GathersAfter(stepsRun))
		cancel()
	}
	r.callEndHook(ctx)
	cause := context.Cause(ctx)
	if cause != nil && !errors.Is(cause, errInBackground) { // the step that failed tells of that cause
		r.reporter.interrupted(cause)
	}
	if r.caller.Err() != nil { // a second signal may not wait for teardown and clean-up
		r.reporter.checkpoint()
	}
	r.finishRecording()
	r.background.end(steps.UntilTeardown)
}

// tearDown runs every teardown step, whichever of them fail.
func (r *run) tearDown() {
	limit := teardownTimeout
	if r.prepared != nil {
		limit = trialTeardownTimeout
	}
	ctx, cancel := r.ending(limit)
	defer cancel()
	for _, step := range r.plan.Teardown {
		if ctx.Err() == nil {
			r.Statusf("%s", step.Name)
			r.runStep(ctx, step, true)
		}
	}
	r.background.await(ctx)
	r.background.end(steps.UntilLastStep)
	r.gatherFinally(ctx, r.plan.TeardownGathers)
	if ctx.Err() != nil {
		r.reporter.doubt("teardown was cut short: " + context.Cause(ctx).Error())
	}
	r.background.end(steps.UntilEnd)
}

// gatherFinally makes those of the plan's own gathers whose measurement is running.
func (r *run) gatherFinally(ctx context.Context, gathers []*plan.Call) {
	gathers = slices.DeleteFunc(slices.Clone(gathers), func(call *plan.Call) bool { return !r.measurer.canGather(call) })
	if len(gathers) > 0 {
		r.Statusf("gathering measurements")
		r.measurer.makeCalls(ctx, gathers, nil)
	}
}

// runStep reports whether the run may go on after it.
func (r *run) runStep(ctx context.Context, step *plan.Step, inTeardown bool) (goOn bool) {
	entry := r.reporter.beginStep(step)
	found, goOn := reports.Finding{Verdict: reports.Pass}, true
	if step.Action == nil {
		outcomes := r.measurer.makeCalls(ctx, step.Calls, entry)
		found = weigh(outcomes)
		goOn = !endsRun(slices.DeleteFunc(outcomes, r.tolerates), r.plan.Strict)
	} else {
		host := stepHost{run: r, cluster: r.cluster(step.Cluster), entry: entry, inTeardown: inTeardown}
		if err := host.do(ctx, step.Action); err != nil {
			found = findingFor(ctx, step.At.Wrap(err))
			goOn = !r.plan.Strict && !step.Fatal && !errors.Is(err, kube.ErrNoAnswer)
		}
	}
	ended := r.reporter.endStep(entry, found)
	if entry.index < stepsSavedAtOnce && r.prepared == nil {
		if _, err := r.reporter.save(); err != nil {
			r.abort(err)
		}
	}
	r.logStep(ended)
	return goOn
}

func (c *console) logStep(step reports.Step) {
	took := reports.Seconds.Format(step.Seconds)
	if step.Reason == "" {
		c.Logf("%s  %s (%s)", step.Verdict, step.Name, took)
	} else {
		c.Logf("%s  %s (%s): %s", step.Verdict, step.Name, took, step.Reason)
	}
}

// findingFor fails a step only for what the cluster refused or a command failed at. Any other error is inconclusive.
func findingFor(ctx context.Context, err error) reports.Finding {
	reason := strings.ReplaceAll(err.Error(), "\n", "; ")
	_, aboutLocalFile := errs.As[*fs.PathError](err)
	withVerdict, hasVerdict := errs.As[steps.VerdictError](err)
	switch {
	case ctx.Err() != nil:
		return reports.Finding{Verdict: reports.Inconclusive, Reason: "cut short: " + context.Cause(ctx).Error()}
	case hasVerdict:
		return reports.Finding{Verdict: withVerdict.Verdict, Reason: reason}
	case kube.Denied(err):
		return reports.Finding{Verdict: reports.Inconclusive, Reason: reason + " (grant the run that right through RBAC)"}
	case errors.Is(err, kube.ErrNoAnswer), errors.Is(err, steps.ErrClusterDied), aboutLocalFile:
		return reports.Finding{Verdict: reports.Inconclusive, Reason: reason}
	default:
		return reports.Finding{Verdict: reports.Fail, Reason: reason}
	}
}
