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
	"github.com/plimsoll/plimsoll/internal/kube"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

// stopLimit is how long the workers may take to end their shares once they are told to.
const stopLimit = 20 * time.Second

// assignment is one step's load on the workers. Worker i has shares[i].
type assignment struct {
	*Coordinator
	number int
	run    *steps.Run
	shares []*steps.Share
	roles  *objectSet
	// progress has the reports that are Ready or Done.
	progress chan *report

	// receiving guards watchdogs, and keeps the workers' evidence in order with the assignment's end.
	receiving sync.Mutex
	// watchdogs has a timer for each worker that has not finished its share. It fires if the worker falls silent.
	watchdogs map[int]*time.Timer

	// Only the goroutine that waits for the assignment uses these.
	ready, done int
	stopped     bool
	results     []steps.LoadResult
	refusal     error
}

// Assign implements [steps.Workers].
func (c *Coordinator) Assign(ctx context.Context, r *steps.Run, shares []*steps.Share) (steps.AwaitLoad, error) {
	a := c.newAssignment(r, shares)
	ctx = objects.Timed(ctx, nil) // none of these requests is load
	if err := a.distribute(ctx); err != nil {
		a.close()
		return nil, inconclusive(fmt.Errorf("the load could not be given to the workers: %w", err))
	}
	a.follow(ctx, func() bool { return a.ready == len(shares) && !a.stopped })
	if a.stopped || c.intact.Err() != nil {
		_, err := a.await(ctx)
		return nil, cmp.Or(err, context.Cause(ctx))
	}
	a.broadcast(order{Start: true})
	return a.await, nil
}

func (c *Coordinator) newAssignment(r *steps.Run, shares []*steps.Share) *assignment {
	a := &assignment{
		Coordinator: c,
		run:         r,
		shares:      shares,
		roles:       c.newObjectSet(c.target),
		progress:    make(chan *report, 2*len(shares)),
		watchdogs:   map[int]*time.Timer{},
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastAssignment++
	a.number = c.lastAssignment
	c.assignments[a.number] = a
	return a
}

// distribute gives the workers their rights and their shares.
// It claims each name before a worker can create the object, so that clean-up finds the object whichever process is killed.
func (a *assignment) distribute(ctx context.Context) (err error) {
	permissions := map[steps.Permission]bool{}
	for _, share := range a.shares {
		maps.Copy(permissions, share.Permissions)
		for _, object := range share.Creates {
			if err := a.run.Client.Reserve(ctx, object.Kind, object.Namespace, object.Name); err != nil {
				return err
			}
		}
	}
	runID := a.options.RunID
	roleName := fmt.Sprint(Namespace(runID), "-", a.number)
	if err := a.roles.grant(ctx, runID, roleName, slices.Collect(maps.Keys(permissions))); err != nil {
		return err
	}
	var target *access
	if a.runElsewhere() {
		target, err = accessTo(ctx, a.options.Target.Cluster.Config(), runID)
		if err != nil {
			return err
		}
	}
	var sending sync.WaitGroup
	for worker, share := range a.shares {
		a.startWatchdog(worker)
		first := order{Share: share, Permissions: slices.Collect(maps.Keys(share.Permissions)), Access: target}
		sending.Go(func() { a.send(worker, first) })
	}
	sending.Wait()
	return nil
}

func (a *assignment) startWatchdog(worker int) {
	a.receiving.Lock()
	defer a.receiving.Unlock()
	a.watchdogs[worker] = time.AfterFunc(maxSilence, func() {
		a.lose(fmt.Errorf("worker %d has not been heard from for %s", worker, maxSilence))
	})
}

// broadcast sends an order to every worker that has a share.
func (a *assignment) broadcast(o order) {
	var sending sync.WaitGroup
	for worker := range a.shares {
		sending.Go(func() { a.send(worker, o) })
	}
	sending.Wait()
}

// send counts a worker as lost if the order cannot be sent.
func (a *assignment) send(worker int, o order) {
	o.Assignment = a.number
	if err := a.orders[worker].send(a.intact, &o); err != nil {
		a.lose(fmt.Errorf("worker %d is out of reach: %w", worker, err))
	}
}

// follow takes the workers' progress until enough holds, all shares are done, or a worker is lost.
// It stops the shares if ctx ends, or if one share fails in a way that ends the others.
func (a *assignment) follow(ctx context.Context, enough func() bool) {
	var overdue <-chan time.Time
	stop := func() {
		if a.stopped {
			return
		}
		a.stopped = true
		overdue = time.After(stopLimit)
		a.running.Go(func() { a.broadcast(order{Stop: true}) })
	}
	interrupted := ctx.Done()
	for a.done < len(a.shares) && !enough() {
		select {
		case r := <-a.progress:
			mustStop := a.merge(r)
			if mustStop {
				stop()
			}
		case <-interrupted:
			interrupted = nil
			stop()
		case <-overdue:
			a.lose(fmt.Errorf("%d did not stop within %s", len(a.shares)-a.done, stopLimit))
		case <-a.intact.Done():
			return
		}
	}
}

// merge counts a report that is Ready or Done, and adds its results to the assignment's.
func (a *assignment) merge(r *report) (mustStop bool) {
	if r.Ready {
		a.ready++
		return false
	}
	a.done++
	a.refusal = cmp.Or(a.refusal, r.Refusal.err())
	mustStop = r.Refusal != nil
	for i, part := range r.Results {
		if i == len(a.results) {
			a.results = append(a.results, steps.LoadResult{})
		}
		whole, err := &a.results[i], part.Failure.err()
		whole.Merge(&part.Result)
		if whole.Err == nil || errors.Is(err, kube.ErrNoAnswer) {
			whole.Err = err
		}
		mustStop = mustStop || a.shares[0].StopsAll(err)
	}
	return mustStop
}

// await is the assignment's [steps.AwaitLoad].
func (a *assignment) await(ctx context.Context) ([]steps.LoadResult, error) {
	a.follow(ctx, func() bool { return false })
	a.close()
	if a.done < len(a.shares) {
		return nil, context.Cause(a.intact)
	}
	// Every worker has reported its own claims, so the claims that distribute made can be withdrawn.
	for _, share := range a.shares {
		for _, object := range share.Creates {
			a.options.Target.Register.EndCreate(object.Namespace, object.Name, "")
		}
	}
	return a.results, a.refusal
}

// close takes the workers' rights back, which also ends the load of a worker that is out of reach.
func (a *assignment) close() {
	a.mu.Lock()
	delete(a.assignments, a.number)
	a.mu.Unlock()

	a.receiving.Lock()
	for worker, watchdog := range a.watchdogs {
		watchdog.Stop()
		sent.Requests.Announce(a.run.Env, sent.Request{Batch: &sent.Batch{Source: a.source(worker), Lost: true}})
	}
	clear(a.watchdogs)
	a.receiving.Unlock()

	ctx, cancel := a.run.Ending(stopLimit)
	defer cancel()
	_ = a.roles.remove(objects.Timed(ctx, nil)) // Stop tries again
}

// source numbers a worker's share. The numbers are above those of the run's own loads, and leave room for the share's loads.
func (a *assignment) source(worker int) uint64 { return uint64(a.number*Max+worker) << 32 }

// receive takes a worker's report on an assignment, unless the assignment or the worker's share has ended.
func (c *Coordinator) receive(worker int, r *report) {
	c.mu.Lock()
	a := c.assignments[r.Assignment]
	c.mu.Unlock()
	if a == nil {
		return
	}
	a.receiving.Lock()
	defer a.receiving.Unlock()
	watchdog := a.watchdogs[worker]
	if watchdog == nil {
		return
	}
	if err := a.recordCreates(r.Creates); err != nil {
		c.lose(err)
		return
	}
	a.announce(worker, r)
	if r.Done {
		watchdog.Stop()
		delete(a.watchdogs, worker)
	} else {
		watchdog.Reset(maxSilence)
	}
	if r.Ready || r.Done {
		a.progress <- r
	}
}

// recordCreates enters a worker's creates in the run's record.
func (a *assignment) recordCreates(creates []create) error {
	register := a.options.Target.Register
	for _, c := range creates {
		if c.Kind == nil {
			register.EndCreate(c.Namespace, c.Name, c.UID)
			continue
		}
		if err := register.BeginCreate(c.Kind, c.Namespace, c.Name); err != nil {
			return err
		}
	}
	return nil
}

// announce passes a worker's evidence on, as the step would have in the run's own process.
func (a *assignment) announce(worker int, r *report) {
	for _, w := range r.Writes {
		a.run.Wrote(w.Kind, &objects.Meta{Namespace: w.Namespace, Name: w.Name, ResourceVersion: w.ResourceVersion, Labels: w.Labels})
	}
	r.Batch.Source = a.source(worker)
	r.Batch.Last = r.Done
	sent.Requests.Announce(a.run.Env, sent.Request{Batch: &r.Batch})
	for _, pace := range r.Paces {
		pace.Load += a.source(worker)
		sent.Paces.Announce(a.run.Env, pace)
	}
	for _, line := range r.Logs {
		a.run.Logf("worker %d: %s", worker, line)
	}
	for _, line := range r.Warnings {
		a.run.Warnf("%s", line)
	}
}
