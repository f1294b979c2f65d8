package workers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/plimsoll/plimsoll/framework/sent"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

// stopPatience is how long the end of a deal may take once it is asked for.
const stopPatience = 20 * time.Second

// deal is one step's load on the workers.
type deal struct {
	*Coordinator
	number int
	run    *steps.Run
	shares []*steps.Share
	rights *kit
	// news has the reports that are Ready or Done.
	news chan *report

	// hearing keeps the workers' evidence in order with the deal's end.
	hearing sync.Mutex
	// awaited has a timer for each worker that has a share and is not done with it.
	awaited map[int]*time.Timer

	ready, done int
	stopped     bool
	outcomes    []steps.Outcome
	refusal     error
}

// Assign implements [steps.Workers].
func (c *Coordinator) Assign(ctx context.Context, r *steps.Run, shares []*steps.Share) (func(context.Context) ([]steps.Outcome, error), error) {
	d := &deal{Coordinator: c, run: r, shares: shares, rights: c.newKit(c.target), news: make(chan *report, 2*len(shares)), awaited: map[int]*time.Timer{}}
	c.mu.Lock()
	c.dealt++
	d.number, c.deals[c.dealt] = c.dealt, d
	c.mu.Unlock()

	ctx = objects.Timed(ctx, nil) // none of this is load
	if err := d.handOut(ctx); err != nil {
		d.close()
		return nil, inconclusive(fmt.Errorf("the load could not be dealt to the workers: %w", err))
	}
	d.await(ctx, func() bool { return d.ready == len(shares) && !d.stopped })
	if d.stopped || c.whole.Err() != nil {
		_, err := d.wait(ctx)
		return nil, cmp.Or(err, context.Cause(ctx))
	}
	d.tell(func(int) *order { return &order{Start: true} })
	return d.wait, nil
}

// handOut claims each name before any worker can create it, so that clean-up finds the object whoever is killed.
func (d *deal) handOut(ctx context.Context) (err error) {
	needs := map[steps.Need]bool{}
	for _, share := range d.shares {
		maps.Copy(needs, share.Needs)
		for _, at := range share.Creates {
			if err := d.run.Client.Reserve(ctx, at.Kind, at.Namespace, at.Name); err != nil {
				return err
			}
		}
	}
	if err := d.rights.grant(ctx, d.RunID, fmt.Sprint(Namespace(d.RunID), "-", d.number), slices.Collect(maps.Keys(needs))); err != nil {
		return err
	}
	var way *access
	if d.apart() {
		if way, err = accessTo(ctx, d.Target.Cluster.Config(), d.RunID); err != nil {
			return err
		}
	}
	d.tell(func(i int) *order {
		return &order{Share: d.shares[i], Needs: slices.Collect(maps.Keys(d.shares[i].Needs)), Access: way}
	})
	return nil
}

// tell sends each worker an order, side by side.
func (d *deal) tell(orderFor func(worker int) *order) {
	_ = steps.Each(d.shares, func(i int, _ *steps.Share) error { // a failure loses the worker
		o := orderFor(i)
		if o.Deal = d.number; o.Share != nil {
			d.hearing.Lock()
			d.awaited[i] = time.AfterFunc(silence, func() { d.lose(fmt.Errorf("worker %d has not been heard from for %s", i, silence)) })
			d.hearing.Unlock()
		}
		if err := d.orders[i].send(d.whole, o); err != nil {
			d.lose(fmt.Errorf("worker %d is out of reach: %w", i, err))
		}
		return nil
	})
}

// await takes the news until enough says so, all shares are done, or a worker is lost.
func (d *deal) await(ctx context.Context, enough func() bool) {
	var late <-chan time.Time
	stop := func() {
		if !d.stopped {
			d.stopped, late = true, time.After(stopPatience)
			d.running.Go(func() { d.tell(func(int) *order { return &order{Stop: true} }) })
		}
	}
	for ended := ctx.Done(); d.done < len(d.shares) && !enough(); {
		select {
		case r := <-d.news:
			if d.take(r) {
				stop()
			}
		case <-ended:
			ended = nil
			stop()
		case <-late:
			d.lose(fmt.Errorf("%d did not stop within %s", len(d.shares)-d.done, stopPatience))
		case <-d.whole.Done():
			return
		}
	}
}

// take merges a report's outcomes, and says whether the other shares must stop.
func (d *deal) take(r *report) (halt bool) {
	if r.Ready {
		d.ready++
		return false
	}
	d.done, d.refusal = d.done+1, cmp.Or(d.refusal, r.Refusal.err())
	for i, part := range r.Outcomes {
		if i == len(d.outcomes) {
			d.outcomes = append(d.outcomes, steps.Outcome{})
		}
		whole, err := &d.outcomes[i], part.Failure.err()
		if whole.Merge(&part.Result); whole.Err == nil || errors.Is(err, objects.ErrNoAnswer) {
			whole.Err = err
		}
		halt = halt || d.shares[0].Halts(err)
	}
	return halt || r.Refusal != nil
}

func (d *deal) wait(ctx context.Context) ([]steps.Outcome, error) {
	d.await(ctx, func() bool { return false })
	if d.close(); d.done < len(d.shares) {
		return nil, context.Cause(d.whole)
	}
	// Each worker has told of all its own claims, which take the place of these.
	for _, share := range d.shares {
		for _, at := range share.Creates {
			d.Target.Register.Settle(at.Namespace, at.Name, "")
		}
	}
	return d.outcomes, d.refusal
}

// close takes the rights back, which also ends the load of a worker that is out of reach.
func (d *deal) close() {
	d.mu.Lock()
	delete(d.deals, d.number)
	d.mu.Unlock()
	d.hearing.Lock()
	for worker, timer := range d.awaited {
		timer.Stop()
		sent.Requests.Announce(d.run.Env, sent.Request{Batch: &sent.Batch{Source: d.source(worker), Lost: true}})
	}
	clear(d.awaited)
	d.hearing.Unlock()
	ctx, cancel := d.run.Ending(stopPatience)
	defer cancel()
	_ = d.rights.remove(objects.Timed(ctx, nil)) // Stop tries again
}

// source numbers a share above all of the run's own loads, and leaves room for those of the share.
func (d *deal) source(worker int) uint64 { return uint64(d.number*Max+worker) << 32 }

// hear enters a worker's evidence, as the steps would have in the run's own process.
func (c *Coordinator) hear(worker int, r *report) {
	c.mu.Lock()
	d := c.deals[r.Deal]
	c.mu.Unlock()
	if d == nil {
		return
	}
	d.hearing.Lock()
	defer d.hearing.Unlock()
	timer := d.awaited[worker]
	if timer == nil {
		return
	}
	for _, made := range r.Creates {
		if made.Kind == nil {
			c.Target.Register.Settle(made.Namespace, made.Name, made.UID)
		} else if err := c.Target.Register.Claim(made.Kind, made.Namespace, made.Name); err != nil {
			c.lose(err)
			return
		}
	}
	for _, w := range r.Writes {
		d.run.Wrote(w.Kind, &objects.Meta{Namespace: w.Namespace, Name: w.Name, ResourceVersion: w.ResourceVersion, Labels: w.Labels})
	}
	r.Batch.Source, r.Batch.Last = d.source(worker), r.Done
	sent.Requests.Announce(d.run.Env, sent.Request{Batch: &r.Batch})
	for _, pace := range r.Paces {
		pace.Load += d.source(worker)
		sent.Paces.Announce(d.run.Env, pace)
	}
	for _, line := range r.Logs {
		d.run.Logf("worker %d: %s", worker, line)
	}
	for _, line := range r.Warnings {
		d.run.Warnf("%s", line)
	}
	if timer.Reset(silence); r.Done {
		timer.Stop()
		delete(d.awaited, worker)
	}
	if r.Ready || r.Done {
		d.news <- r
	}
}
