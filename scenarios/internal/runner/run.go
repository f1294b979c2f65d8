// Package runner carries out a loaded scenario, and leaves a report and nothing else.
package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	utilrand "k8s.io/apimachinery/pkg/util/rand"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/ledger"
	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

// Options are documented at scenarios.RunOptions, which has the same fields.
type Options struct {
	Cluster            clusters.Cluster
	Clusters           map[string]clusters.Cluster
	Provider           clusters.Options
	ReportDir          string
	Timeout            time.Duration
	CleanupTimeout     time.Duration
	Keep               bool
	FailOnSkip         bool
	Record             string
	RecordLimit        int64
	PrometheusURL      string
	Prometheus         bool
	PrometheusInterval time.Duration
	AllowSkip          []string
	MetricsAddr        string
	Workers            int
	WorkerImage        string
	WorkerContext      string
	CommandOutput      io.Writer
	Log                func(line string)
	Status             func(line string)
}

// The limits on each part of a run's ending.
const (
	// hastyGather is for a run that was cut short: waits are pointless then, but catching up is not.
	hastyGather     = 5 * time.Second
	teardownTimeout = 15 * time.Minute
	logsTimeout     = 2 * time.Minute
	closeTimeout    = 2 * time.Minute
	// afterInterrupt bounds each part once the caller has asked the run to end.
	afterInterrupt = time.Minute
)

type run struct {
	plan    *plan.Scenario
	options Options
	id      string
	// caller is the context that Run was given.
	caller context.Context
	// abort cuts the steps short.
	abort context.CancelCauseFunc

	record       *recorder
	ledger       *ledger.Ledger
	sites        []*site
	measurements *measurements
	settings     *steps.Settings
	background   background
	proofs       proofs
	taping       taping
	staff        staff
	// private holds credentials. It is made when a step first asks for it.
	private     string
	tearingDown bool
	// prometheus is the program's path, if the run starts it.
	prometheus string

	talking sync.Mutex
}

// Run runs the scenario. With no report, the error means bad usage and nothing was touched.
// With one, it means that a cluster could not be had, or that the report could not be saved.
func Run(ctx context.Context, scenario *plan.Scenario, options Options) (*reports.Report, error) {
	r := &run{plan: scenario, options: options, caller: ctx, id: time.Now().UTC().Format("20060102-150405-") + utilrand.String(6)}
	r.measurements = newMeasurements(r)
	if err := errors.Join(r.checkClusters(), r.checkWorkers(), checkRecordOptions(options)); err != nil {
		return nil, err
	}
	if err := r.findPrometheus(ctx); err != nil {
		return nil, err
	}
	metrics, err := r.listenForMetrics()
	if err != nil {
		return nil, err
	}
	defer metrics.close()
	if r.record, err = newRecorder(r); err != nil {
		return nil, err
	}
	r.Logf("run %s: %s", r.id, scenario.Name)
	r.openLedger()
	r.settings = &steps.Settings{
		ID: r.id, Seed: scenario.Seed, Strict: scenario.Strict, Dir: scenario.Dir, ReportDir: options.ReportDir, CommandOutput: options.CommandOutput, Ledger: r.ledger,
		PrivateDir: sync.OnceValues(func() (_ string, err error) {
			r.private, err = os.MkdirTemp(r.ledger.Dir(), "plimsoll-private-")
			return r.private, err
		}),
	}
	metrics.serve()

	ctx, r.abort = context.WithCancelCause(ctx)
	defer r.abort(nil)
	stopSaving := r.record.keepSaved(r.abort) // a run that cannot keep its results does not go on
	if limit := options.Timeout; limit > 0 {
		defer time.AfterFunc(limit, func() { r.abort(fmt.Errorf("the run's timeout of %s passed", limit)) }).Stop()
	}

	unavailable := r.openSites(ctx)
	switch {
	case unavailable == nil:
		stopWatching := r.watchSites()
		r.play(ctx)
		stopWatching()
	case ctx.Err() != nil:
		unavailable = nil
		r.record.interrupted(context.Cause(ctx))
	case !errors.Is(unavailable, clusters.ErrUnavailable):
		// The request was at fault, and nothing was touched: there is no run to report on.
		stopSaving()
		r.record.withdraw()
		r.options.ReportDir = ""
		r.leave()
		return nil, unavailable
	default:
		r.record.problem(reports.Inconclusive, unavailable.Error())
	}
	r.listUnrun(scenario.AllSteps())
	metrics.close()
	r.leave()
	stopSaving()
	report, unsaved := r.record.finish()
	return report, errors.Join(unavailable, unsaved)
}

// play runs everything that the scenario says, teardown included.
func (r *run) play(ctx context.Context) {
	r.startRecording(ctx)
	r.taping.begun = true // not in the setup
	whole := r.hireWorkers(ctx) && r.makeNamespaces(ctx) && r.runSteps(ctx, r.plan.Setup) && r.measurements.startTopLevel(ctx)
	if r.taping.begun = false; whole {
		if r.plan.ChaosMonkey.NodeFailure != nil {
			_ = r.do(ctx, r.sites[0], &plan.Step{}, noEntry, r.plan.ChaosMonkey) // it only starts
		}
		whole = r.runSteps(ctx, r.plan.Steps)
	}
	if whole {
		r.background.await(ctx)
		whole = ctx.Err() == nil
	}
	r.listUnrun(slices.Concat(r.plan.Setup, r.plan.Steps))
	r.background.end(steps.UntilLastStep)
	r.taping.afterSteps()
	r.measurements.gatherRest(ctx, whole)
	r.finishRecording()
	if cause := context.Cause(ctx); cause != nil && !errors.Is(cause, errInBackground) { // which its step tells of
		r.record.interrupted(cause)
	}
	r.background.end(steps.UntilTeardown)

	r.dismissWorkers()

	r.tearingDown = true
	teardown, cancel := r.Ending(teardownTimeout)
	defer cancel()
	r.runSteps(teardown, r.plan.Teardown)
	r.background.await(teardown)
	r.background.end(steps.UntilLastStep)
	r.measurements.gatherRest(teardown, true)
	if teardown.Err() != nil {
		r.record.problem(reports.Inconclusive, "teardown was cut short: "+context.Cause(teardown).Error())
	}
	r.background.end(steps.UntilEnd)
}

// Ending returns a context for a part of the run's ending, which an interruption shortens but does not prevent.
func (r *run) Ending(limit time.Duration) (context.Context, context.CancelFunc) {
	graceful, release := steps.WithGrace(r.caller, afterInterrupt)
	ctx, cancel := context.WithTimeoutCause(graceful, limit, fmt.Errorf("cut short, as the run was ending and allowed only %s", limit))
	return ctx, func() {
		cancel()
		release()
	}
}

func (r *run) Logf(format string, args ...any) { r.tell(r.options.Log, format, args...) }

func (r *run) Statusf(format string, args ...any) { r.tell(r.options.Status, format, args...) }

func (r *run) tell(listener func(string), format string, args ...any) {
	if listener != nil {
		r.talking.Lock()
		defer r.talking.Unlock()
		listener(fmt.Sprintf(format, args...))
	}
}

func (r *run) Warnf(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); r.record.warn(text) {
		r.Logf("warning: %s", text)
	}
}
