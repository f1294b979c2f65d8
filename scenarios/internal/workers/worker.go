package workers

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework/sent"
	"github.com/plimsoll/plimsoll/scenarios/internal/load"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

// Worker is one pod of the Job.
type Worker struct {
	RunID string
	Index int
	// Home reaches the cluster that the pod runs in.
	Home *rest.Config
	// CPU reads the seconds that the process has used.
	CPU func() float64
}

// Serve takes orders until ctx ends, or the run is out of reach.
func (w Worker) Serve(ctx context.Context) error {
	client, err := objects.New(w.Home, objects.Options{RunID: w.RunID})
	if err != nil {
		return err
	}
	defer client.Close()
	var running sync.WaitGroup
	defer running.Wait()
	ctx, quit := context.WithCancelCause(ctx)
	defer quit(nil)

	orders, reports := pipes(client, w.RunID, w.Index)
	if err := reports.send(ctx, &report{Protocol: protocol}); err != nil {
		return err
	}
	tasks := map[int]*task{}
	begin := func(first *order) {
		working, stop := context.WithCancel(ctx)
		t := newTask(w, first, stop)
		tasks[first.Assignment] = t
		running.Go(func() { t.progress <- t.run(working, first) })
		running.Go(func() {
			defer stop()
			if err := t.keepReporting(ctx, reports); err != nil {
				quit(err)
			}
		})
	}
	quit(orders.receive(ctx, func(o *order) {
		switch t := tasks[o.Assignment]; {
		case o.Share != nil:
			begin(o)
		case t != nil && o.Start:
			t.start()
		case t != nil && o.Stop:
			t.stop()
		}
	}))
	return context.Cause(ctx)
}

// task is a worker's side of an assignment.
type task struct {
	worker     Worker
	assignment int
	evidence   *evidenceBuffer
	// progress has the report that is Ready, and the one that is Done.
	progress chan *report
	// start closes started.
	started     chan struct{}
	start, stop func()
}

func newTask(w Worker, first *order, stop func()) *task {
	started := make(chan struct{})
	return &task{
		worker:     w,
		assignment: first.Assignment,
		evidence:   newEvidenceBuffer(),
		progress:   make(chan *report, 2),
		started:    started,
		start:      sync.OnceFunc(func() { close(started) }),
		stop:       stop,
	}
}

// keepReporting sends the task's progress at once, and its evidence at intervals, until the task is done.
func (t *task) keepReporting(ctx context.Context, reports *pipe[report]) error {
	const (
		mostUnread = int(maxSilence / sent.BatchEvery)
		checkEvery = mostUnread / 6
	)
	ticker := time.NewTicker(sent.BatchEvery)
	defer ticker.Stop()
	for n := 1; ; n++ {
		next := &report{}
		select {
		case next = <-t.progress:
		case <-ticker.C:
		}
		// A worker that is being ended must not report its share as done.
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		next.Assignment = t.assignment
		next.evidence = t.evidence.flush()
		if err := reports.send(ctx, next); err != nil || next.Done {
			return err
		}
		if n%checkEvery == 0 && reports.isUnread(ctx, mostUnread) {
			return errors.New("the run no longer reads this worker's reports")
		}
	}
}

// run prepares the order's share, sends it once the task is started, and returns the task's last report.
func (t *task) run(ctx context.Context, first *order) *report {
	client, err := t.connect(first)
	if err != nil {
		return t.refusal(err)
	}
	defer client.Close()
	if err := awaitRights(ctx, client, first.Permissions); err != nil {
		return t.refusal(err)
	}
	share := first.Share
	settings := &steps.Settings{ID: t.worker.RunID, Seed: share.Seed, Strict: share.Strict}
	meter := load.NewMeterFor(t.evidence, t.worker.CPU)
	run := steps.NewRun(t.evidence, settings, &steps.Connection{Client: client, Meter: meter}, share.Step)
	send, err := share.Prepare(meter.Unpaced(ctx), run)
	if err != nil {
		return t.refusal(err)
	}

	t.progress <- &report{Ready: true}
	select {
	case <-t.started:
	case <-ctx.Done():
	}
	last := &report{Done: true}
	for _, result := range send(ctx) {
		last.Results = append(last.Results, loadResult{result, t.worker.failureOf(result.Err)})
	}
	return last
}

// refusal returns the last report of a task that could not start.
func (t *task) refusal(err error) *report {
	return &report{Done: true, Refusal: t.worker.failureOf(err)}
}

// connect returns a client for the cluster that gets the load.
func (t *task) connect(first *order) (*objects.Client, error) {
	config := t.worker.Home
	if first.Access != nil {
		config = first.Access.config()
	}
	return objects.New(config, objects.Options{
		RunID:    t.worker.RunID,
		Lax:      !first.Share.Strict,
		Register: t.evidence,
		Wrote:    t.evidence.wrote,
		Warn:     func(text string) { t.evidence.Warnf("%s", text) },
	})
}
