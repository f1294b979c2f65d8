package runner

import (
	"context"
	"errors"
	"io/fs"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/format"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
)

// inFlightGrace lets a write that is under way at an interruption get its answer, so that clean-up finds its object.
const inFlightGrace = 3 * time.Second

// runSteps reports whether the run goes on after these steps. Teardown goes on whatever fails.
func (r *run) runSteps(ctx context.Context, steps []*format.Step) bool {
	for _, step := range steps {
		if ctx.Err() != nil {
			return false
		}
		if ends := r.runStep(ctx, step); ends && !r.tearingDown {
			return false
		}
	}
	return ctx.Err() == nil
}

// runStep reports whether the step ends the run.
func (r *run) runStep(ctx context.Context, step *format.Step) (ends bool) {
	r.statusf("%s", step.Name)
	done := reports.Step{Name: step.Name, Cluster: step.Cluster, Started: time.Now()}
	outcome := finding{verdict: reports.Pass}
	if len(step.Measurements) > 0 {
		outcome, ends = r.measurements.runCalls(ctx, step.Measurements)
	} else if err := r.act(ctx, step, &done); err != nil {
		outcome = r.findingFor(ctx, step.At.Wrap(err))
		ends = r.plan.Strict || errors.Is(err, objects.ErrNoAnswer)
	}
	done.Verdict, done.Reason, done.Seconds = outcome.verdict, outcome.reason, time.Since(done.Started).Seconds()
	r.record.step(done)
	r.save()

	if took := reports.Seconds.Format(done.Seconds); done.Reason == "" {
		r.logf("%s  %s (%s)", done.Verdict, done.Name, took)
	} else {
		r.logf("%s  %s (%s): %s", done.Verdict, done.Name, took, done.Reason)
	}
	return ends
}

func (r *run) act(ctx context.Context, step *format.Step, done *reports.Step) (err error) {
	s := r.site(step.Cluster)
	switch {
	case step.Sleep != nil:
		return objects.Sleep(ctx, *step.Sleep)
	case step.Exec != nil:
		done.Output, err = r.commands.runStep(ctx, s, step)
		return err
	case s.alive.Err() != nil:
		return errClusterDied
	case step.Apply != nil:
		return r.apply(ctx, s, step.Apply)
	case step.Scale != nil:
		return r.scale(ctx, s, step.Scale)
	case step.Patch != nil:
		return r.patch(ctx, s, step.Patch)
	case step.Delete != nil:
		return r.delete(ctx, s, step.Delete)
	case step.Fault != nil:
		return r.faults.runStep(ctx, s, *step.Fault)
	case step.Leases != nil:
		return r.holdLeases(ctx, s, *step.Leases)
	default:
		done.Rates, err = r.phases.runAll(ctx, s, step)
		return err
	}
}

// findingFor blames the cluster, or the scenario, only for what the cluster refused or a command failed at.
func (r *run) findingFor(ctx context.Context, err error) finding {
	reason := strings.ReplaceAll(err.Error(), "\n", "; ")
	_, ownFile := errors.AsType[*fs.PathError](err)
	_, byCommand := errors.AsType[commandError](err)
	switch {
	case ctx.Err() != nil:
		return finding{reports.Inconclusive, "cut short: " + context.Cause(ctx).Error()}
	case objects.Denied(err):
		return finding{reports.Inconclusive, reason + " (grant the run that right through RBAC)"}
	case errors.Is(err, objects.ErrNoAnswer), errors.Is(err, errClusterDied), ownFile && !byCommand:
		return finding{reports.Inconclusive, reason}
	default:
		return finding{reports.Fail, reason}
	}
}
