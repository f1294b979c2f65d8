// Package runner carries out the plan of a scenario, and leaves a report and nothing else.
//
// A run has four phases, each in the file of its name: open, setup, steps and close.
// A [Preparer] splits a run in two, so that its beginning is done once for many trials.
package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	utilrand "k8s.io/apimachinery/pkg/util/rand"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/ledger"
	"github.com/plimsoll/plimsoll/scenarios/internal/machine"
	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

// The limits on each part of a run's ending.
const (
	// briefGatherTimeout is for a run that was cut short. Waits are pointless then, but catching up is not.
	briefGatherTimeout = 5 * time.Second
	teardownTimeout    = 15 * time.Minute
	logsTimeout        = 2 * time.Minute
	closeTimeout       = 2 * time.Minute
	// interruptGrace bounds each part once the caller has asked the run to end.
	interruptGrace = time.Minute
)

// run is the state that the phases of one run share.
type run struct {
	*console
	plan    *plan.Scenario
	options Options
	id      string
	// label is the value of the label on the run's objects. It is the id, except in trials.
	label string
	// caller is the context that Run was given.
	caller context.Context
	// abort cuts the steps short.
	abort context.CancelCauseFunc

	reporter *reporter
	ledger   *ledger.Ledger
	settings *steps.Settings
	// clusters are those that the run has got so far, in the scenario's order.
	clusters []*cluster
	// privateDir holds credentials. It is made when it is first asked for.
	privateDir string
	// prometheusPath is the program, if the run starts a Prometheus.
	prometheusPath string

	measurer   *measurer
	machine    *machine.Monitor
	background background
	recording  runRecording
	workers    workerPool

	// preparer is nil unless the run is a preparation or a trial, and prepared unless it is a trial.
	preparer *Preparer
	prepared *preparation
	trial    Trial
	// holdsPrograms says that the run has its part of the preparer's programs.
	holdsPrograms bool
}

// Run runs the scenario. With no report, the error means bad usage and nothing was touched.
// With one, it means that a cluster could not be had, or that the report could not be saved.
func Run(ctx context.Context, scenario *plan.Scenario, options Options) (*reports.Report, error) {
	report, err := newRun(ctx, scenario, options).carryOut()
	return report, scenario.Redactor.Error(err)
}

func newRun(ctx context.Context, scenario *plan.Scenario, options Options) *run {
	r := &run{
		console: &console{log: options.Log, status: options.Status, redactor: scenario.Redactor},
		plan:    scenario,
		options: options,
		id:      newRunID(),
		caller:  ctx,
	}
	r.label = r.id
	r.measurer = newMeasurer(r)
	scenario.Redactor.AddNamed("url", options.PrometheusURL)
	scenario.Redactor.Keep(scenario.Namespace.Prefix)
	scenario.Redactor.Keep(scenario.Namespace.Names()...)
	for _, spec := range scenario.Clusters {
		scenario.Redactor.Keep(spec.Name)
	}
	return r
}

func newRunID() string { return time.Now().UTC().Format("20060102-150405-") + utilrand.String(6) }

func (r *run) carryOut() (*reports.Report, error) {
	if err := r.options.check(r.plan); err != nil {
		return nil, err
	}
	if err := r.findPrometheus(); err != nil {
		return nil, err
	}
	metrics, err := listenForMetrics(r.options.MetricsAddr, r.measurer.peek)
	if err != nil {
		return nil, err
	}
	defer metrics.close()
	if err := r.openRecords(); err != nil {
		return nil, err
	}
	metrics.serve(r.console)

	ctx, release := r.stepsContext()
	defer release()
	stopSaving := r.reporter.keepSaved(r.abort) // a run that cannot keep its results does not go on
	stopHeeding := r.heedInterruption()

	openErr := r.openClusters(ctx)
	switch {
	case openErr == nil:
		r.machine = machine.Start()
		r.runScenario(ctx)
		r.machine.Stop()
	case ctx.Err() != nil:
		openErr = nil
		r.reporter.interrupted(context.Cause(ctx))
	case errors.Is(openErr, clusters.ErrUnavailable):
		r.reporter.doubt(openErr.Error())
	default:
		// The request was at fault, and nothing was touched: there is no run to report on.
		stopSaving()
		stopHeeding()
		r.reporter.withdraw()
		r.options.ReportDir = ""
		r.close()
		return nil, openErr
	}
	r.reporter.addStepsNotRun(r.plan.AllSteps())
	metrics.close()
	r.close()
	stopSaving()
	stopHeeding()
	report, saveErr := r.reporter.finish()
	return report, errors.Join(openErr, saveErr)
}

// stepsContext ends with the caller's context, at the run's timeout, or when the run is aborted.
func (r *run) stepsContext() (ctx context.Context, release func()) {
	ctx, r.abort = context.WithCancelCause(r.caller)
	limit := r.options.Timeout
	if limit <= 0 {
		return ctx, func() { r.abort(nil) }
	}
	timer := time.AfterFunc(limit, func() { r.abort(fmt.Errorf("the run's timeout of %s passed", limit)) })
	return ctx, func() {
		timer.Stop()
		r.abort(nil)
	}
}

// heedInterruption does what is most urgent as soon as the caller's context ends, as a second signal may soon end the process.
// It undoes the faults, and writes the report as it stands.
func (r *run) heedInterruption() (stop func()) {
	done := make(chan struct{})
	cancel := context.AfterFunc(r.caller, func() {
		defer close(done)
		r.settings.UndoFaults()
		r.reporter.checkpoint()
	})
	return func() {
		if !cancel() {
			<-done
		}
	}
}

// cutShort ends the steps for a cause outside the scenario.
func (r *run) cutShort(cause error) {
	r.Logf("%v", cause)
	r.reporter.interrupted(cause)
	r.abort(cause)
}

// ending returns a context for a part of the run's ending, which an interruption shortens but does not prevent.
func (r *run) ending(limit time.Duration) (context.Context, context.CancelFunc) {
	graceful, release := steps.WithGrace(r.caller, interruptGrace)
	cause := fmt.Errorf("cut short, as the run was ending and allowed only %s", limit)
	ctx, cancel := context.WithTimeoutCause(graceful, limit, cause)
	return ctx, func() {
		cancel()
		release()
	}
}

func (r *run) cluster(name string) *cluster {
	return r.clusters[slices.IndexFunc(r.clusters, func(c *cluster) bool { return c.Name == name })]
}

// Warnf adds a warning to the report, and logs it unless the report had it already.
func (r *run) Warnf(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	if r.reporter.warn(text) {
		r.Logf("warning: %s", text)
	}
}

// leftOver names something that stays on a cluster after the run.
func (r *run) leftOver(c *cluster, what string) {
	if len(r.plan.Clusters) > 1 {
		what = fmt.Sprintf("on %s, %s", c.Name, what)
	}
	r.reporter.addTrust(reports.Trust{LeftOver: []string{what}})
}
