package runner

import (
	"context"
	"errors"
	"io/fs"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/internal/errs"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

// runSteps reports whether the run goes on after these steps. Teardown goes on whatever fails.
func (r *run) runSteps(ctx context.Context, list []*plan.Step) bool {
	for _, step := range list {
		if ctx.Err() != nil || r.runStep(ctx, step) && !r.tearingDown {
			return false
		}
	}
	return ctx.Err() == nil
}

// listUnrun adds to the report those of the scenario's first steps, the given ones, that the run did not reach.
func (r *run) listUnrun(due []*plan.Step) {
	r.record.edit(func(report *reports.Report) {
		for _, step := range due[len(report.Steps):] {
			report.Steps = append(report.Steps, reports.Step{Name: step.Name, Cluster: step.Cluster, Verdict: reports.Skipped, Reason: reports.NotRun})
		}
	})
}

// runStep reports whether the step ends the run.
func (r *run) runStep(ctx context.Context, step *plan.Step) (ends bool) {
	r.Statusf("%s", step.Name)
	r.taping.before(step)
	started, entry := time.Now(), 0
	r.record.edit(func(report *reports.Report) {
		entry = len(report.Steps)
		report.Steps = append(report.Steps, reports.Step{Name: step.Name, Cluster: step.Cluster, Started: started, Verdict: reports.Inconclusive, Reason: unended})
	})
	outcome := reports.Finding{Verdict: reports.Pass}
	if step.Action == nil {
		outcome, ends = r.measurements.runCalls(ctx, entry, step.Measurements)
	} else if err := r.do(ctx, r.site(step.Cluster), step, entry, step.Action); err != nil {
		outcome = findingFor(ctx, step.At.Wrap(err))
		ends = r.plan.Strict || errors.Is(err, objects.ErrNoAnswer)
	}
	seconds := time.Since(started).Seconds()
	r.record.edit(func(report *reports.Report) {
		done := &report.Steps[entry]
		if done.Seconds = seconds; done.Reason == unended { // else its work in the background has failed already
			done.Verdict, done.Reason = outcome.Verdict, outcome.Reason
		}
		outcome = reports.Finding{Verdict: done.Verdict, Reason: done.Reason}
	})
	if entry < promptSteps {
		if err := r.record.save(); err != nil {
			r.abort(err)
		}
	}

	if took := reports.Seconds.Format(seconds); outcome.Reason == "" {
		r.Logf("%s  %s (%s)", outcome.Verdict, step.Name, took)
	} else {
		r.Logf("%s  %s (%s): %s", outcome.Verdict, step.Name, took, outcome.Reason)
	}
	return ends
}

const (
	// unended marks the step under way.
	unended = "the step has not ended"
	// noEntry is the place in the report of an action that is no step.
	noEntry = -1
)

func (r *run) do(ctx context.Context, s *site, step *plan.Step, entry int, action steps.Action) error {
	view := steps.Run{Runner: stage{r, s, step, entry}, Settings: r.settings, Site: &s.Site, Step: step.Name, TearingDown: r.tearingDown}
	return view.Do(ctx, action)
}

// makeNamespaces reports whether every cluster has the run's namespaces.
func (r *run) makeNamespaces(ctx context.Context) bool {
	if r.plan.Namespace.Number == 0 {
		return true
	}
	r.Statusf("making namespaces")
	err := steps.Each(r.sites, func(_ int, s *site) error { return r.do(ctx, s, &plan.Step{}, noEntry, r.plan.Namespace) })
	if err != nil && ctx.Err() == nil {
		found := findingFor(ctx, err)
		r.record.problem(found.Verdict, found.Reason)
		r.Logf("%s  %s", found.Verdict, found.Reason)
	}
	return err == nil
}

// findingFor blames the cluster, or the scenario, only for what the cluster refused or a command failed at.
func findingFor(ctx context.Context, err error) reports.Finding {
	reason := strings.ReplaceAll(err.Error(), "\n", "; ")
	_, ownFile := errs.As[*fs.PathError](err)
	judged, isJudged := errs.As[steps.Judged](err)
	switch {
	case ctx.Err() != nil:
		return reports.Finding{Verdict: reports.Inconclusive, Reason: "cut short: " + context.Cause(ctx).Error()}
	case isJudged:
		return reports.Finding{Verdict: judged.Verdict, Reason: reason}
	case objects.Denied(err):
		return reports.Finding{Verdict: reports.Inconclusive, Reason: reason + " (grant the run that right through RBAC)"}
	case errors.Is(err, objects.ErrNoAnswer), errors.Is(err, steps.ErrClusterDied), ownFile:
		return reports.Finding{Verdict: reports.Inconclusive, Reason: reason}
	default:
		return reports.Finding{Verdict: reports.Fail, Reason: reason}
	}
}
