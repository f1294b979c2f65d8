package steps

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/internal/kube"
	"github.com/plimsoll/plimsoll/internal/times"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/pacing"
)

const statusEvery = 500 * time.Millisecond

// phaseLoad is a phase, or a worker's part of one, that is ready to be sent.
type phaseLoad struct {
	timing phaseTiming
	pace   pacing.Pace
	shard  pacing.Shard
	act    func(ctx context.Context, r *Run, index int, send sender) error
}

// phaseGroup is the phases of one step while they run side by side.
type phaseGroup struct {
	run *Run
	// starting ends when the phases must start no more actions. Actions that are under way go on.
	starting     context.Context
	stopStarting context.CancelFunc
	// finished counts the actions that have ended.
	finished atomic.Int64
	// makingAccounts counts the unfinished phases that create ServiceAccounts.
	makingAccounts atomic.Int64
}

// sendPhases runs loads side by side, and returns the result of each.
func sendPhases(ctx context.Context, r *Run, loads []phaseLoad) []LoadResult {
	group := &phaseGroup{run: r}
	group.starting, group.stopStarting = context.WithCancel(ctx)
	defer group.stopStarting()
	total := 0
	for _, load := range loads {
		total += load.timing.Actions
		if load.timing.MakesAccounts {
			group.makingAccounts.Add(1)
		}
	}
	stopShowing := group.showProgress(total)
	defer stopShowing()

	results := make([]LoadResult, len(loads))
	var running sync.WaitGroup
	for i, load := range loads {
		running.Go(func() { results[i] = group.send(ctx, load) })
	}
	running.Wait()
	return results
}

// send runs one of the group's phases.
func (g *phaseGroup) send(ctx context.Context, load phaseLoad) LoadResult {
	r := g.run
	if load.timing.MakesAccounts {
		defer g.makingAccounts.Add(-1)
	}
	graceful, release := WithGrace(ctx, inFlightGrace)
	defer release()
	starting, stopPhase := context.WithCancel(g.starting)
	defer stopPhase()
	times.Sleep(starting, load.timing.Set.InitialDelay) // if the delay is cut short, no action starts

	accountsComing := func() bool {
		return !load.timing.MakesAccounts && g.makingAccounts.Load() > 0 && g.starting.Err() == nil
	}
	send := func(ctx context.Context, write phaseWrite) (types.UID, error) {
		return write.send(ctx, r.Client, accountsComing)
	}
	var failures actionFailures
	stream := r.Meter.Stream(r.Step).ForShard(load.shard)
	result := stream.Run(starting, load.pace, load.timing.Actions, func(i int, timer objects.Timer) {
		err := load.act(objects.Timed(graceful, timer), r, i, send)
		g.finished.Add(1)
		if err == nil {
			return
		}
		failures.add(err)
		if r.Strict || errors.Is(err, kube.ErrNoAnswer) {
			g.stopStarting()
		}
		if errors.Is(err, kube.ErrNotServed) { // each further action would wait for the kind in vain
			stopPhase()
		}
	})
	return LoadResult{Result: result, Err: failures.summary(result.Started)}
}

func (g *phaseGroup) showProgress(total int) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var showing sync.WaitGroup
	showing.Go(func() {
		for times.Sleep(ctx, statusEvery) {
			g.run.Statusf("%s: %d of %d actions", g.run.Step, g.finished.Load(), total)
		}
	})
	return func() {
		cancel()
		showing.Wait()
	}
}

// actionFailures counts a phase's failed actions, and keeps one of their errors.
type actionFailures struct {
	mu      sync.Mutex
	count   int
	example error
}

// add keeps the first error, unless a later one is the first to say that the cluster gave no answer. That decides the verdict.
func (f *actionFailures) add(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.count++
	firstUnanswered := errors.Is(err, kube.ErrNoAnswer) && !errors.Is(f.example, kube.ErrNoAnswer)
	if f.example == nil || firstUnanswered {
		f.example = err
	}
}

func (f *actionFailures) summary(started int) error {
	if f.count > 1 {
		return fmt.Errorf("%d of %d actions failed, such as: %w", f.count, started, f.example)
	}
	return f.example
}
