package pacing

import (
	"context"
	"sync"
	"time"
)

// pool runs at most limit actions at once. It grows on demand and reuses its goroutines, whose stacks have grown to fit a request.
type pool struct {
	limit, size int
	queue       chan queuedTurn
	action      func(Turn)
	running     sync.WaitGroup
}

// queuedTurn is a turn on its way to a goroutine of the pool.
type queuedTurn struct {
	Turn
	since time.Time
	// held says that every goroutine was busy.
	held bool
}

// start passes a turn to a goroutine, and waits for one if all are busy. It does not start the turn if ctx ends first.
func (p *pool) start(ctx context.Context, turn Turn, now time.Time) (started, held bool) {
	queued := queuedTurn{Turn: turn, since: now}
	select {
	case p.queue <- queued:
		return true, false
	default:
	}
	if p.size < p.limit {
		p.grow(queued)
		return true, false
	}
	queued.held = true
	select {
	case p.queue <- queued:
		return true, true
	case <-ctx.Done():
		return false, true
	}
}

func (p *pool) grow(first queuedTurn) {
	p.size++
	p.running.Go(func() {
		p.run(first)
		for queued := range p.queue {
			p.run(queued)
		}
	})
}

// run completes the turn's delay with its time in the queue, and calls the action.
func (p *pool) run(queued queuedTurn) {
	turn := queued.Turn
	turn.Started = time.Now()
	if !turn.Planned.IsZero() {
		turn.Delay.Total = turn.Started.Sub(turn.Planned)
		waited := turn.Started.Sub(queued.since)
		if queued.held {
			turn.Delay.addHold(waited)
		} else {
			turn.Delay.addStall(waited)
		}
	}
	p.action(turn)
}

func (p *pool) wait() {
	close(p.queue)
	p.running.Wait()
}
