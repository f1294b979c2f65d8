package workers

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework/sent"
	"github.com/plimsoll/plimsoll/scenarios/internal/ledger"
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

// turn is a share that the worker has been dealt.
type turn struct {
	start func()
	stop  context.CancelFunc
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
	turns := map[int]turn{}
	quit(orders.receive(ctx, func(o *order) {
		switch t, known := turns[o.Deal]; {
		case o.Share != nil:
			working, stop := context.WithCancel(ctx)
			started := make(chan struct{})
			turns[o.Deal] = turn{sync.OnceFunc(func() { close(started) }), stop}
			running.Go(func() {
				defer stop()
				book := &notebook{Register: ledger.InMemory(ledger.Run{}).Register("", false), pending: map[uint64]slow{}}
				news := make(chan *report, 2)
				running.Go(func() { news <- w.work(working, o, book, news, started) })
				if err := keepReporting(ctx, reports, o.Deal, book, news); err != nil {
					quit(err)
				}
			})
		case known && o.Start:
			t.start()
		case known && o.Stop:
			t.stop()
		}
	}))
	return context.Cause(ctx)
}

// keepReporting sends news at once, and the evidence at intervals, until the share is done.
func keepReporting(ctx context.Context, reports *pipe[report], deal int, book *notebook, news <-chan *report) error {
	const unheard = int(silence / sent.BatchEvery)
	ticker := time.NewTicker(sent.BatchEvery)
	defer ticker.Stop()
	for n := 1; ; n++ {
		next := &report{}
		select {
		case next = <-news:
		case <-ticker.C:
		}
		// A worker that is being ended must not pass its share off as done.
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		next.Deal, next.evidence = deal, book.tear()
		if err := reports.send(ctx, next); err != nil || next.Done {
			return err
		}
		if n%(unheard/6) == 0 && reports.ignored(ctx, unheard) {
			return errors.New("the run no longer reads this worker's reports")
		}
	}
}

// work returns the share's last report.
func (w Worker) work(ctx context.Context, o *order, book *notebook, news chan<- *report, started <-chan struct{}) *report {
	config := w.Home
	if a := o.Access; a != nil {
		config = &rest.Config{Host: a.Host, BearerToken: a.Token, TLSClientConfig: rest.TLSClientConfig{CAData: a.CA, ServerName: a.ServerName, Insecure: a.Insecure}}
	}
	client, err := objects.New(config, objects.Options{
		RunID: w.RunID, Lax: !o.Share.Strict, Register: book, Wrote: book.wrote, Warn: func(text string) { book.Warnf("%s", text) },
	})
	if err != nil {
		return &report{Done: true, Refusal: w.failureOf(err)}
	}
	defer client.Close()
	run := &steps.Run{
		Runner: book, Step: o.Share.Step,
		Settings: &steps.Settings{ID: w.RunID, Seed: o.Share.Seed, Strict: o.Share.Strict},
		Site:     &steps.Site{Client: client, Meter: load.NewMeterFor(book, w.CPU)},
	}
	var work steps.Work
	if err = awaitRights(ctx, client, o.Needs); err == nil {
		work, err = o.Share.Prepare(run.Meter.Unpaced(ctx), run)
	}
	if err != nil {
		return &report{Done: true, Refusal: w.failureOf(err)}
	}
	news <- &report{Ready: true}
	select {
	case <-started:
	case <-ctx.Done():
	}
	last := &report{Done: true}
	for _, result := range work(ctx) {
		last.Outcomes = append(last.Outcomes, outcome{result, w.failureOf(result.Err)})
	}
	return last
}
