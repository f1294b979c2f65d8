package workers

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/sweep"
)

// Max is the most workers of a run.
const Max = 500

// Options say which workers a run wants.
type Options struct {
	RunID, Image string
	Count        int
	// Target gets the load. The workers run in Home, which may be the same cluster.
	Target, Home Cluster
	Logf         func(format string, args ...any)
	// Lost is called when the first worker is lost, after all had started.
	Lost func(error)
}

// Cluster is a cluster, with the run's record of what it creates there.
type Cluster struct {
	Name     string
	Cluster  clusters.Cluster
	Register objects.Register
}

// Coordinator is the run's side of its workers. It implements the interface Workers of package steps.
type Coordinator struct {
	options Options
	// These clients tell the measurements of no request. The run's record leaves out the messages, which go with their namespace.
	target, home, messages *objects.Client
	// orders has the pipe to each worker.
	orders []*pipe[order]
	job    *objects.Meta

	// intact ends when a worker is lost, or the workers are stopped.
	intact  context.Context
	end     context.CancelCauseFunc
	running sync.WaitGroup

	mu      sync.Mutex
	started bool
	// created has all that Stop must remove, apart from the Job.
	created []*objectSet
	// assignments has those that are under way, by their numbers. lastAssignment is the highest number so far.
	assignments    map[int]*assignment
	lastAssignment int
}

// New returns a coordinator, and sends no request. Call Stop whether or not Start succeeds.
func New(options Options) (*Coordinator, error) {
	connect := func(cluster clusters.Cluster, register objects.Register) (*objects.Client, error) {
		return objects.New(cluster.Config(), objects.Options{RunID: options.RunID, Register: register})
	}
	target, targetErr := connect(options.Target.Cluster, options.Target.Register)
	home, homeErr := connect(options.Home.Cluster, options.Home.Register)
	messages, messagesErr := connect(options.Home.Cluster, nil)
	if err := errors.Join(targetErr, homeErr, messagesErr); err != nil {
		return nil, err
	}
	c := &Coordinator{options: options, target: target, home: home, messages: messages, assignments: map[int]*assignment{}}
	c.intact, c.end = context.WithCancelCause(context.Background())
	return c, nil
}

// Size returns the number of workers.
func (c *Coordinator) Size() int { return c.options.Count }

// runElsewhere reports whether the workers run in another cluster than the one that gets the load.
func (c *Coordinator) runElsewhere() bool { return c.options.Home.Name != c.options.Target.Name }

// newObjectSet returns a set whose objects Stop will remove.
func (c *Coordinator) newObjectSet(client *objects.Client) *objectSet {
	c.mu.Lock()
	defer c.mu.Unlock()
	set := &objectSet{client: client}
	c.created = append(c.created, set)
	return set
}

// lose ends all work, because a worker can no longer do its part. Only the first call counts.
func (c *Coordinator) lose(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.intact.Err() != nil {
		return
	}
	if c.started {
		err = inconclusive(fmt.Errorf("a worker was lost: %w", err))
		c.options.Lost(err)
	}
	c.end(err)
}

// Stop removes the workers, and then all that was created for them.
func (c *Coordinator) Stop(ctx context.Context) error {
	c.mu.Lock()
	c.end(errors.New("the workers have been stopped"))
	c.mu.Unlock()
	c.running.Wait()

	problems := []error{c.deleteJob(ctx)}
	for _, set := range c.created {
		problems = append(problems, set.remove(ctx))
	}
	for _, client := range []*objects.Client{c.target, c.home, c.messages} {
		client.Close()
	}
	return errors.Join(problems...)
}

// deleteJob waits until the Job's pods are gone, so that no worker creates anything after the run's clean-up.
func (c *Coordinator) deleteJob(ctx context.Context) error {
	if c.job == nil {
		return nil
	}
	if err := c.home.Delete(ctx, jobs, c.job.Namespace, jobName, objects.Deletion{UID: c.job.UID, Foreground: true}); err != nil {
		return err
	}
	// A pod on a dead node stays, and must not use up the time for taking its rights away.
	ctx, cancel := context.WithTimeout(ctx, maxSilence/2)
	defer cancel()
	deleted := sweep.Batch{Kind: jobs, Namespace: c.job.Namespace, Selector: objects.Selector{Name: jobName}, Objects: []*objects.Meta{c.job}}
	_, err := deleted.AwaitGone(ctx, c.home)
	return err
}
