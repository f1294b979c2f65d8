package steps

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/claims"
	"github.com/plimsoll/plimsoll/scenarios/internal/ledger"
	"github.com/plimsoll/plimsoll/scenarios/internal/load"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
)

// Run is the run as one step sees it.
type Run struct {
	Host
	*Settings
	// Connection leads to the step's cluster.
	*Connection
	// Step is the step's name.
	Step        string
	TearingDown bool

	ownership stepOwnership
}

// NewRun returns the view of the run for the step of that name.
func NewRun(host Host, settings *Settings, connection *Connection, step string) *Run {
	return &Run{Host: host, Settings: settings, Connection: connection, Step: step}
}

// Host is the program that runs a step: the runner, or a worker.
// It is safe for concurrent use, also after the step has returned.
type Host interface {
	// Logf says what has happened.
	Logf(format string, args ...any)
	// Statusf says what is going on. The next status replaces it.
	Statusf(format string, args ...any)
	// Warnf logs a warning, and adds it to the report.
	Warnf(format string, args ...any)
	// Record changes the report, or the step's entry in the report.
	Record(change func(*reports.Report, *reports.Step))
	// Doubt makes the run inconclusive, and lets the run go on.
	Doubt(reason string)
	// LeftOver names something that stays on the step's cluster after the run.
	LeftOver(what string)
	// Go runs work in the background. The work's context ends with the lifetime, and the run then waits for the work.
	// An error other than the context's own fails the step, and cuts the run short.
	Go(lifetime Lifetime, work func(ctx context.Context) error)
	// Prove waits until earlier gathers have confirmed that their watches missed nothing.
	// Call it before doing something that breaks watches.
	Prove(ctx context.Context)
	// Ending returns a context for undoing something. An interruption of the run shortens it, but does not end it at once.
	Ending(limit time.Duration) (context.Context, context.CancelFunc)
}

// Lifetime says when work in the background ends. Work that teardown starts ends after teardown, in the same order.
type Lifetime int

// The lifetimes, from the shortest.
const (
	// UntilDone work ends by itself, and measurements are gathered after it. It is stopped if the steps end early.
	UntilDone Lifetime = iota
	// UntilLastStep work is stopped before measurements are gathered.
	UntilLastStep
	// UntilTeardown work is stopped after measurements are gathered.
	UntilTeardown
	// UntilEnd work is stopped after teardown, before clean-up.
	UntilEnd
)

// Settings are the same for every step of a run.
type Settings struct {
	State
	ID     string
	Seed   int64
	Strict bool
	// Dir is the scenario's folder. ReportDir is empty if the run writes no files.
	Dir, ReportDir string
	// PrivateDir returns a folder for credentials, which is removed with the run, even after a kill.
	PrivateDir    func() (string, error)
	CommandOutput io.Writer
	// Ledger records what clean-up must remove or undo.
	Ledger *ledger.Ledger
	// Evidence takes what the steps show of their claims. It is nil in a worker.
	Evidence *claims.Evidence
}

// Connection is one cluster of the run, with the run's clients for it.
type Connection struct {
	// Name is the cluster's name in the scenario.
	Name    string
	Cluster clusters.Cluster
	Env     *framework.Env
	Client  *objects.Client
	Meter   *load.Meter
	// Workers is nil unless the run has workers for this cluster.
	Workers Workers
	// Disposable says that the run made the cluster, and destroys it at the end.
	Disposable bool
	// Kept says that the run made the cluster, and leaves it running.
	Kept bool
	// Alive ends when the cluster dies.
	Alive context.Context
}

// madeByRun reports whether the run made the cluster. Nothing on such a cluster is anybody else's.
func (c *Connection) madeByRun() bool { return c.Disposable || c.Kept }

// Wrote tells the measurements of a write. They must see the write before they can pass.
func (c *Connection) Wrote(kind *objects.Resource, written *objects.Meta) {
	c.Env.Wrote(framework.Write{
		APIVersion: kind.APIVersion, Kind: kind.Kind, Namespace: written.Namespace, Name: written.Name,
		ResourceVersion: written.ResourceVersion, Labels: written.Labels,
	})
}

// ErrClusterDied is the error of a step whose cluster has died.
var ErrClusterDied = errors.New("the cluster has died")

// Do carries out an action, unless the action needs a cluster that has died.
func (r *Run) Do(ctx context.Context, action Action) error {
	_, worksOffline := action.(offline)
	if !worksOffline && r.Alive.Err() != nil {
		return ErrClusterDied
	}
	return action.Do(r.Meter.Unpaced(ctx), r)
}

// after calls f when a lifetime ends.
func (r *Run) after(lifetime Lifetime, f func()) {
	r.Go(lifetime, func(ctx context.Context) error {
		<-ctx.Done()
		f()
		return nil
	})
}

// VerdictError is an error that carries its step's verdict. Any other error fails the step,
// unless it says that the cluster gave no answer, or that the run lacks a right or a file.
type VerdictError struct {
	Verdict reports.Verdict
	Err     error
}

func (e VerdictError) Error() string { return e.Err.Error() }

func (e VerdictError) Unwrap() error { return e.Err }
