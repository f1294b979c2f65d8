package runner

import (
	"context"
	"sync"

	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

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
