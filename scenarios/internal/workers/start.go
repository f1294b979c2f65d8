package workers

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

// How long the workers get to start.
const (
	// stuckLimit applies while a pod is stuck.
	stuckLimit = 10 * time.Second
	// missingLimit applies while the Job has not made all its pods.
	missingLimit = time.Minute
	// startLimit applies in any case.
	startLimit = 5 * time.Minute
)

// Start creates the Job, and returns once every worker has sent its first report.
func (c *Coordinator) Start(ctx context.Context) error {
	if err := c.createJob(ctx); err != nil {
		return err
	}
	pods := newPodWatcher(c.home, Namespace(c.options.RunID))
	c.running.Go(func() { c.lose(pods.untilOneIsLost(c.intact)) })
	arrived := make(chan struct{}, c.options.Count)
	for worker := range c.options.Count {
		c.listenTo(worker, arrived)
	}
	if err := c.awaitArrivals(ctx, arrived, pods); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.started = true
	return context.Cause(c.intact)
}

// listenTo takes a worker's reports in the background. It signals the first on arrived.
func (c *Coordinator) listenTo(worker int, arrived chan<- struct{}) {
	orders, reports := pipes(c.messages, c.options.RunID, worker)
	c.orders = append(c.orders, orders)
	handle := func(r *report) {
		switch {
		case r.Assignment != 0:
			c.receive(worker, r)
		case r.Protocol == protocol:
			arrived <- struct{}{}
		default:
			c.lose(fmt.Errorf("image %s holds another version of Plimsoll: build it from this one", c.options.Image))
		}
	}
	c.running.Go(func() { c.lose(reports.receive(c.intact, handle)) })
}

func (c *Coordinator) awaitArrivals(ctx context.Context, arrived <-chan struct{}, pods *podWatcher) error {
	began := time.Now()
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for missing := c.options.Count; missing > 0; {
		select {
		case <-arrived:
			missing--
		case <-ticker.C:
			if waited := time.Since(began); waited > c.timeToStart(pods) {
				cause := cmp.Or(c.causes(ctx), "neither the Job nor its pods give a cause")
				return fmt.Errorf("%d of %d are not running after %s: %s", missing, c.options.Count, waited.Round(time.Second), cause)
			}
		case <-c.intact.Done():
			return context.Cause(c.intact)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// timeToStart returns the limit that applies to the pods as they are now.
func (c *Coordinator) timeToStart(pods *podWatcher) time.Duration {
	switch {
	case pods.anyStuck.Load():
		return stuckLimit
	case int(pods.count.Load()) < c.options.Count:
		return missingLimit
	}
	return startLimit
}

// createJob also creates the workers' namespace and account, and gives them the right to exchange messages.
func (c *Coordinator) createJob(ctx context.Context) error {
	image, err := ImageName(c.options.Image)
	if err != nil {
		return err
	}
	if err := c.loadImage(ctx); err != nil {
		return err
	}
	runID := c.options.RunID
	if c.runElsewhere() {
		if err := c.newObjectSet(c.target).create(ctx, identity(runID)...); err != nil {
			return err
		}
	}
	home := c.newObjectSet(c.home)
	if err := home.create(ctx, identity(runID)...); err != nil {
		return err
	}
	var messaging []steps.Permission
	for _, verb := range []string{"create", "delete", "get", "list", "watch"} {
		messaging = append(messaging, steps.Permission{Namespace: Namespace(runID), Resource: secrets.Plural, Verb: verb})
	}
	if err := home.grant(ctx, runID, "messages", messaging); err != nil {
		return err
	}
	c.job, err = c.home.Create(ctx, jobs, job(runID, image, c.options.Count))
	return err
}

// identity returns the workers' namespace and ServiceAccount.
func identity(runID string) []typedObject {
	namespace := Namespace(runID)
	return []typedObject{
		{objects.Namespaces, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}},
		{objects.ServiceAccounts, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: account}}},
	}
}

// imageLoader is a kind cluster.
type imageLoader interface {
	LoadImages(context.Context, []string) error
}

// loadImage gives the image to the nodes of a kind cluster. If the image is not on this machine, the nodes have to find it.
func (c *Coordinator) loadImage(ctx context.Context) error {
	image := c.options.Image
	loader, isKind := c.options.Home.Cluster.(imageLoader)
	if !isKind {
		if isArchive(image) {
			return fmt.Errorf("%s is an archive, which only a kind cluster can load: push the image, and give its name", image)
		}
		return nil
	}
	err := loader.LoadImages(ctx, []string{image})
	if err != nil && !isArchive(image) {
		why := strings.TrimPrefix(err.Error(), clusters.ErrUnavailable.Error()+": ")
		c.options.Logf("%s was not loaded, so the nodes must have it or pull it: %s", image, why)
		return nil
	}
	return err
}

// blank is a fold that measures nothing. It gives access to the search for causes.
type blank struct{}

func (blank) Attach(*fold.Sources, struct{}) error { return nil }

func (blank) Write(*fold.Sheet, struct{}) {}

// causes says what holds the Job up, as a measurement would.
func (c *Coordinator) causes(ctx context.Context) string {
	env, err := framework.NewEnv(c.options.Home.Cluster.Config(), framework.EnvOptions{})
	if err != nil {
		return err.Error()
	}
	defer env.Close()
	m := fold.New("workers", struct{}{}, blank{})
	if err := m.Start(ctx, env); err != nil {
		return err.Error()
	}
	return strings.Join(fold.Causes(ctx, m, "", func() []fold.Ref {
		return []fold.Ref{{APIVersion: jobs.APIVersion, Kind: jobs.Kind, Namespace: Namespace(c.options.RunID), Name: jobName}}
	}), "; ")
}
