package workers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
	"github.com/plimsoll/plimsoll/scenarios/internal/sweep"
)

// Max is the most workers of a run.
const Max = 500

// How long workers get to start: if a pod is stuck, if the Job has not made all its pods, and in any case.
const stuckLimit, missingLimit, startLimit = 10 * time.Second, time.Minute, 5 * time.Minute

// Options say which workers a run wants.
type Options struct {
	RunID, Image string
	Count        int
	// Target gets the load, and the workers run in Home, which may be the same.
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

// Coordinator is the run's side of its workers, and a [steps.Workers].
type Coordinator struct {
	Options
	// These clients tell the measurements of nothing. The ledger does not hear of messages, which go with their namespace.
	target, home, mail *objects.Client
	orders             []*pipe[order]
	job                *objects.Meta

	// whole ends when a worker is lost, or the crew is dismissed.
	whole   context.Context
	end     context.CancelCauseFunc
	running sync.WaitGroup
	pods    atomic.Int64
	stuck   atomic.Bool

	mu      sync.Mutex
	started bool
	kits    []*kit
	deals   map[int]*deal
	dealt   int
}

// New sends no request. Stop the crew, whether or not it could be hired.
func New(options Options) (c *Coordinator, err error) {
	c = &Coordinator{Options: options, deals: map[int]*deal{}}
	connect := func(g Cluster) *objects.Client {
		client, failure := objects.New(g.Cluster.Config(), objects.Options{RunID: c.RunID, Register: g.Register})
		err = errors.Join(err, failure)
		return client
	}
	c.target, c.home, c.mail = connect(c.Target), connect(c.Home), connect(Cluster{Cluster: c.Home.Cluster})
	c.whole, c.end = context.WithCancelCause(context.Background())
	return c, err
}

// Size implements [steps.Workers].
func (c *Coordinator) Size() int { return c.Count }

func (c *Coordinator) apart() bool { return c.Home.Name != c.Target.Name }

func (c *Coordinator) newKit(client *objects.Client) *kit {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.kits = append(c.kits, &kit{client: client})
	return c.kits[len(c.kits)-1]
}

func (c *Coordinator) lose(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.whole.Err() != nil {
		return
	}
	if c.started {
		err = inconclusive(fmt.Errorf("a worker was lost: %w", err))
		c.Lost(err)
	}
	c.end(err)
}

// Start returns once every worker has reported for work.
func (c *Coordinator) Start(ctx context.Context) error {
	if err := c.makeJob(ctx); err != nil {
		return err
	}
	arrived := make(chan struct{}, c.Count)
	c.running.Go(func() { c.lose(c.watchPods(c.whole)) })
	for i := range c.Count {
		orders, reports := pipes(c.mail, c.RunID, i)
		c.orders = append(c.orders, orders)
		c.running.Go(func() {
			c.lose(reports.receive(c.whole, func(r *report) {
				switch {
				case r.Deal != 0:
					c.hear(i, r)
				case r.Protocol == protocol:
					arrived <- struct{}{}
				default:
					c.lose(fmt.Errorf("image %s holds another version of Plimsoll: build it from this one", c.Image))
				}
			}))
		})
	}
	began, review := time.Now(), time.NewTicker(time.Second)
	defer review.Stop()
	for n := 0; n < c.Count; {
		select {
		case <-arrived:
			n++
		case <-review.C:
			if waited := time.Since(began); waited > startLimit || waited > missingLimit && int(c.pods.Load()) < c.Count || waited > stuckLimit && c.stuck.Load() {
				cause := cmp.Or(c.causes(ctx), "neither the Job nor its pods give a cause")
				return fmt.Errorf("%d of %d are not running after %s: %s", c.Count-n, c.Count, waited.Round(time.Second), cause)
			}
		case <-c.whole.Done():
			return context.Cause(c.whole)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.started = true
	return context.Cause(c.whole)
}

func (c *Coordinator) makeJob(ctx context.Context) error {
	image, err := ImageName(c.Image)
	if err != nil {
		return err
	}
	if err := c.loadImage(ctx); err != nil {
		return err
	}
	namespace := Namespace(c.RunID)
	identity := func() []piece {
		return []piece{
			{objects.Namespaces, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}},
			{objects.ServiceAccounts, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: account}}},
		}
	}
	if c.apart() {
		if err := c.newKit(c.target).create(ctx, identity()...); err != nil {
			return err
		}
	}
	var mail []steps.Need
	for _, verb := range []string{"create", "delete", "get", "list", "watch"} {
		mail = append(mail, steps.Need{Namespace: namespace, Resource: secrets.Plural, Verb: verb})
	}
	home := c.newKit(c.home)
	if err := home.create(ctx, identity()...); err != nil {
		return err
	}
	if err := home.grant(ctx, c.RunID, "messages", mail); err != nil {
		return err
	}
	c.job, err = c.home.Create(ctx, jobs, job(c.RunID, image, c.Count))
	return err
}

// loadImage gives the image to the nodes of a kind cluster. One that is not on this machine is left for them to find.
func (c *Coordinator) loadImage(ctx context.Context) error {
	loader, isKind := c.Home.Cluster.(interface {
		LoadImages(context.Context, []string) error
	})
	if !isKind && IsArchive(c.Image) {
		return fmt.Errorf("%s is an archive, which only a kind cluster can load: push the image, and give its name", c.Image)
	} else if !isKind {
		return nil
	}
	err := loader.LoadImages(ctx, []string{c.Image})
	if err != nil && !IsArchive(c.Image) {
		c.Logf("%s was not loaded, so the nodes must have it or pull it: %s", c.Image, strings.TrimPrefix(err.Error(), clusters.ErrUnavailable.Error()+": "))
		return nil
	}
	return err
}

// Stop waits until the pods are gone, so that nothing is created behind the run's clean-up, and then removes the rest.
func (c *Coordinator) Stop(ctx context.Context) error {
	c.mu.Lock()
	c.end(errors.New("the workers have been dismissed"))
	c.mu.Unlock()
	c.running.Wait()
	var problems []error
	if c.job != nil {
		err := c.home.Delete(ctx, jobs, c.job.Namespace, jobName, objects.Deletion{UID: c.job.UID, Foreground: true})
		if err == nil {
			// A pod on a dead node stays, and must not use up the time for taking its rights away.
			waiting, cancel := context.WithTimeout(ctx, silence/2)
			_, err = sweep.Gone(waiting, c.home, jobs, c.job.Namespace, objects.Selector{Name: jobName}, []*objects.Meta{c.job})
			cancel()
		}
		problems = append(problems, err)
	}
	for _, k := range c.kits {
		problems = append(problems, k.remove(ctx))
	}
	for _, client := range []*objects.Client{c.target, c.home, c.mail} {
		client.Close()
	}
	return errors.Join(problems...)
}
