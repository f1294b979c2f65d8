package steps

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/ledger"
	"github.com/plimsoll/plimsoll/scenarios/internal/load"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
)

// Run is the run as one step sees it.
type Run struct {
	Runner
	*Settings
	// Site is the step's cluster.
	*Site
	// Step is the step's name.
	Step        string
	TearingDown bool
}

// Runner is what a step may ask of the run. It is safe for concurrent use, also after the step has returned.
type Runner interface {
	// Logf says what has happened, Statusf what is going on, and Warnf what belongs in the report too.
	Logf(format string, args ...any)
	Statusf(format string, args ...any)
	Warnf(format string, args ...any)
	// Record changes the report, or the step's entry in it.
	Record(change func(*reports.Report, *reports.Step))
	// Doubt makes the run inconclusive, and lets it go on.
	Doubt(reason string)
	// LeftOver names something that stays on the step's cluster.
	LeftOver(what string)
	// Go runs work in the background, with a context that ends with its lifetime. The run then waits for it.
	// An error other than the context's own fails the step, and cuts the run short.
	Go(lifetime Lifetime, work func(ctx context.Context) error)
	// Prove waits for the proofs of earlier gathers. Call it before making their watches lose events.
	Prove(ctx context.Context)
	// Ending returns a context for undoing something, which an interruption shortens but does not prevent.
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
	Memory
	ID     string
	Seed   int64
	Strict bool
	// Dir is the scenario's folder. ReportDir is empty if the run writes no files.
	Dir, ReportDir string
	// PrivateDir returns a folder for credentials, which is removed with the run, even after a kill.
	PrivateDir    func() (string, error)
	CommandOutput io.Writer
	// Ledger is told of what clean-up must remove or undo.
	Ledger *ledger.Ledger
}

// Site is one cluster of the run.
type Site struct {
	Name    string
	Cluster clusters.Cluster
	Env     *framework.Env
	Client  *objects.Client
	Meter   *load.Meter
	// Dealer is nil unless the run has workers for this cluster.
	Dealer Dealer
	// Disposable says that the cluster ends with the run.
	Disposable bool
	// Alive ends when the cluster dies.
	Alive context.Context
}

// Wrote tells the measurements of a write, which they then must see before they pass.
func (s *Site) Wrote(kind *objects.Resource, written *objects.Meta) {
	s.Env.Wrote(framework.Write{
		APIVersion: kind.APIVersion, Kind: kind.Kind, Namespace: written.Namespace, Name: written.Name,
		ResourceVersion: written.ResourceVersion, Labels: written.Labels,
	})
}

// ErrClusterDied is why nothing more can be done on a [Site].
var ErrClusterDied = errors.New("the cluster has died")

// Do carries out an action, unless it needs a cluster that has died.
func (r *Run) Do(ctx context.Context, action Action) error {
	if _, ok := action.(offline); !ok && r.Alive.Err() != nil {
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

// Judged is an error with a verdict of its own. Any other fails the step,
// unless it says that the cluster gave no answer, or that the run lacks a right or a file.
type Judged struct {
	Verdict reports.Verdict
	Err     error
}

func (j Judged) Error() string { return j.Err.Error() }

func (j Judged) Unwrap() error { return j.Err }
