package runner

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

var errInBackground = errors.New("failed in the background")

// stepHost is the [steps.Host] of one action.
type stepHost struct {
	*run
	cluster *cluster
	// entry is nil for an action that is no step, such as the making of the namespaces.
	entry      *stepEntry
	inTeardown bool
}

func (h stepHost) do(ctx context.Context, action steps.Action) error {
	var name string
	if h.entry != nil {
		name = h.entry.step.Name
	}
	view := steps.NewRun(h, h.settings, &h.cluster.Connection, name)
	view.TearingDown = h.inTeardown
	return view.Do(ctx, action)
}

func (h stepHost) Record(change func(*reports.Report, *reports.Step)) {
	h.reporter.edit(func(report *reports.Report) {
		if h.entry == nil {
			change(report, &reports.Step{})
		} else {
			change(report, &report.Steps[h.entry.index])
		}
	})
}

func (h stepHost) Doubt(reason string) { h.reporter.doubt(reason) }

func (h stepHost) LeftOver(what string) { h.leftOver(h.cluster, what) }

func (h stepHost) Prove(ctx context.Context) { h.prove(ctx) }

func (h stepHost) Ending(limit time.Duration) (context.Context, context.CancelFunc) {
	return h.ending(limit)
}

func (h stepHost) Go(lifetime steps.Lifetime, work func(context.Context) error) {
	h.background.start(lifetime, func(ctx context.Context) {
		err := work(ctx)
		stoppedAsAsked := ctx.Err() != nil && errors.Is(err, context.Canceled)
		if err != nil && !stoppedAsAsked {
			h.failInBackground(fmt.Errorf("in the background: %w", err))
		}
	})
}

func (h stepHost) failInBackground(err error) {
	if h.entry == nil {
		h.cutShort(err)
		return
	}
	step := h.entry.step
	found := findingFor(context.Background(), step.At.Wrap(err))
	h.reporter.decideStep(h.entry, found)
	h.Logf("%s  %s: %s", found.Verdict, step.Name, found.Reason)
	h.abort(fmt.Errorf("step %q %w", step.Name, errInBackground))
}
