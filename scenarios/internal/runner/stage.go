package runner

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

// stage is the [steps.Runner] of one step.
type stage struct {
	*run
	site  *site
	step  *plan.Step
	entry int
}

func (s stage) Record(change func(*reports.Report, *reports.Step)) {
	s.record.edit(func(report *reports.Report) {
		if s.entry == noEntry {
			change(report, &reports.Step{})
		} else {
			change(report, &report.Steps[s.entry])
		}
	})
}

func (s stage) Doubt(reason string) { s.record.problem(reports.Inconclusive, reason) }

func (s stage) LeftOver(what string) { s.leftOver(s.site, what) }

func (s stage) Go(lifetime steps.Lifetime, work func(context.Context) error) {
	s.background.start(lifetime, func(ctx context.Context) {
		err := work(ctx)
		if err == nil || ctx.Err() != nil && errors.Is(err, context.Canceled) {
			return
		}
		found := findingFor(context.Background(), s.step.At.Wrap(fmt.Errorf("in the background: %w", err)))
		s.Record(func(_ *reports.Report, step *reports.Step) { step.Verdict, step.Reason = found.Verdict, found.Reason })
		s.Logf("%s  %s: %s", found.Verdict, s.step.Name, found.Reason)
		s.abort(fmt.Errorf("step %q %w", s.step.Name, errInBackground))
	})
}

var errInBackground = errors.New("failed in the background")

// background is the work that outlives its step, by lifetime.
type background struct {
	mu   sync.Mutex
	jobs [steps.UntilEnd + 1][]job
}

type job struct {
	stop context.CancelFunc
	done chan struct{}
}

func (b *background) start(lifetime steps.Lifetime, work func(context.Context)) {
	ctx, stop := context.WithCancel(context.Background())
	j := job{stop, make(chan struct{})}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.jobs[lifetime] = append(b.jobs[lifetime], j)
	go func() {
		defer close(j.done)
		work(ctx)
	}()
}

// await waits for the work that ends by itself.
func (b *background) await(ctx context.Context) {
	b.mu.Lock()
	jobs := b.jobs[steps.UntilDone]
	b.mu.Unlock()
	for _, j := range jobs {
		select {
		case <-j.done:
		case <-ctx.Done():
		}
	}
}

// end stops the work of each lifetime up to last, and waits for it.
func (b *background) end(last steps.Lifetime) {
	for lifetime := range last + 1 {
		b.mu.Lock()
		jobs := b.jobs[lifetime]
		b.jobs[lifetime] = nil
		b.mu.Unlock()
		for _, j := range jobs {
			j.stop()
		}
		for _, j := range jobs {
			<-j.done
		}
	}
}
