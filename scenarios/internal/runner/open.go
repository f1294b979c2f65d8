package runner

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/kubeconfig"
	"github.com/plimsoll/plimsoll/framework/clusters/prometheus"
	"github.com/plimsoll/plimsoll/framework/clusters/provision"
	"github.com/plimsoll/plimsoll/framework/processes"
	"github.com/plimsoll/plimsoll/internal/cachedir"
	"github.com/plimsoll/plimsoll/internal/kube"
	"github.com/plimsoll/plimsoll/scenarios/internal/ledger"
	"github.com/plimsoll/plimsoll/scenarios/internal/load"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

// cluster is one cluster of the run, with all that the run holds on it.
type cluster struct {
	steps.Connection
	// borrowed marks a cluster that the caller handed in, and will close.
	borrowed bool
	// keptAs is the name under which a cluster that the run made outlives it.
	keptAs string
	// markDead ends Alive.
	markDead context.CancelFunc
	// prometheus is nil unless the run started one for this cluster.
	prometheus *prometheus.Server
}

func newCluster(name string) *cluster {
	c := &cluster{Connection: steps.Connection{Name: name}}
	c.Alive, c.markDead = context.WithCancel(context.Background())
	return c
}

func (c *cluster) dead() bool { return c.Alive.Err() != nil }

// ledgerRoot is the folder that holds the runs' ledgers.
func ledgerRoot(options clusters.Options) (string, error) {
	return cachedir.Path(options.CacheDir, "runs")
}

// openRecords claims the report's folder and starts the ledger. It touches no cluster.
func (r *run) openRecords() (err error) {
	r.reporter, err = newReporter(r.plan, r.options, r.id)
	if err != nil {
		return err
	}
	if r.prepared != nil {
		r.reporter.inherit(r.prepared.report, r.preparer.plan.Claims)
	}
	r.Logf("run %s: %s", r.id, r.plan.Name)
	r.openLedger()
	r.settings = &steps.Settings{
		ID:            r.label,
		Seed:          r.plan.Seed,
		Strict:        r.plan.Strict,
		Dir:           r.plan.Dir,
		ReportDir:     r.options.ReportDir,
		CommandOutput: r.options.CommandOutput,
		Ledger:        r.ledger,
		Evidence:      &r.reporter.evidence,
		PrivateDir:    sync.OnceValues(r.makePrivateDir),
	}
	return nil
}

// openLedger does without a file where there is nowhere to keep one, as in a pod with a read-only file system.
func (r *run) openLedger() {
	identity := ledger.Run{ID: r.id, Scenario: r.plan.Name, Started: time.Now(), FirstCluster: r.plan.Clusters[0].Name}
	root, err := ledgerRoot(r.options.Provider)
	if err == nil {
		r.ledger, err = ledger.Create(root, identity)
	}
	if err != nil {
		r.ledger = ledger.InMemory(identity)
		r.Logf("no record of this run is kept (%v): if it is killed, cleanup can remove its objects but not undo its faults", err)
	}
}

func (r *run) makePrivateDir() (_ string, err error) {
	r.privateDir, err = os.MkdirTemp(r.ledger.Dir(), "plimsoll-private-")
	return r.privateDir, err
}

// openClusters starts or reaches all clusters side by side. Those that it got are in r.clusters even after an error.
func (r *run) openClusters(ctx context.Context) error {
	if err := r.openWorkersCluster(ctx); err != nil {
		return err
	}
	opened := make([]*cluster, len(r.plan.Clusters))
	group, ctx := errgroup.WithContext(ctx)
	for i, spec := range r.plan.Clusters {
		group.Go(func() (err error) {
			opened[i], err = r.openCluster(ctx, i)
			return inCluster(spec.Name, err)
		})
	}
	err := group.Wait()
	r.clusters = slices.DeleteFunc(opened, func(c *cluster) bool { return c == nil })
	if err != nil {
		return err
	}
	for _, c := range r.clusters {
		if err := r.connect(c); err != nil {
			return inCluster(c.Name, err)
		}
	}
	return r.checkAbilities()
}

func inCluster(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cluster %s: %w", name, err)
}

// openCluster gets the cluster at that index in the scenario.
func (r *run) openCluster(ctx context.Context, index int) (*cluster, error) {
	spec := r.plan.Clusters[index]
	spec.Kubeconfig = kubeconfig.Absolute(spec.Kubeconfig)
	c := newCluster(spec.Name)
	c.Cluster = r.options.borrowed(r.plan, index)
	c.borrowed = c.Cluster != nil
	if c.borrowed {
		spec = clusters.Spec{Name: spec.Name}
		c.Disposable = r.prepared != nil // a reset takes the place of clean-up
	} else if err := r.provide(ctx, c, spec); err != nil {
		return nil, err
	}
	r.plan.Redactor.AddConfig(c.Cluster.Config())
	r.plan.Redactor.AddConfig(kube.LoadConfig(c.Cluster))
	r.plan.Redactor.AddConfig(kube.ObserverConfig(c.Cluster))
	info := c.Cluster.Info()
	info.Name = c.Name
	r.reporter.describeCluster(index, info)
	return c, r.ledger.AddCluster(ledger.Cluster{Spec: spec, Server: c.Cluster.Config().Host, Disposable: c.Disposable, KeptAs: c.keptAs})
}

// provide has the cluster's provider start it, or reach it.
func (r *run) provide(ctx context.Context, c *cluster, spec clusters.Spec) (err error) {
	isNew := spec.Provider != clusters.Existing
	c.Kept = isNew && r.options.Keep
	if c.Kept {
		c.keptAs = fmt.Sprintf("run-%s-%d", r.id[len(r.id)-6:], 1+r.plan.ClusterIndex(c.Name))
	}
	options := r.options.Provider
	options.KeepAs, options.Progress = c.keptAs, r.logLine
	options.Pods = r.plan.PeakPods[r.plan.ClusterIndex(c.Name)]
	if r.options.ReportDir != "" {
		options.LogDir = r.logDir(c)
	}
	r.Statusf("getting cluster %s", c.Name)
	// The ledger comes first, as a run may be killed while its cluster is being made.
	if err := r.ledger.AddCluster(ledger.Cluster{Spec: spec, Disposable: isNew && !c.Kept, KeptAs: c.keptAs}); err != nil {
		return err
	}
	c.Cluster, err = provision.Start(ctx, spec, options)
	if err != nil {
		return err
	}
	c.Disposable = c.Cluster.Disposable()
	return nil
}

// connect makes the run's clients for a cluster.
func (r *run) connect(c *cluster) (err error) {
	options := framework.EnvOptions{
		Name:            c.Name,
		Cluster:         c.Cluster,
		Beside:          r.clusters[0].Env,
		OutputDir:       r.options.ReportDir,
		PrivateDir:      r.ledger.Dir(),
		NamespacePrefix: r.plan.Namespace.Prefix,
		PrometheusURL:   r.options.PrometheusURL,
		Redactor:        r.plan.Redactor,
		Processes: processes.NewSet(c.Cluster, processes.Options{
			Dir:        r.plan.Dir,
			LogDir:     r.options.ReportDir,
			PrivateDir: r.ledger.Dir(),
			Namespace:  r.plan.Namespace.Prefix + "-1",
			Redactor:   r.plan.Redactor,
		}),
	}
	if !c.Disposable {
		options.Processes.Follow(func(request processes.Request) { r.recordIfCreated(c, request) })
	}
	if err := r.startPrometheus(c, &options); err != nil {
		return fmt.Errorf("starting Prometheus: %w", err)
	}
	c.Env, err = framework.NewEnv(kube.ObserverConfig(c.Cluster), options)
	if err != nil {
		return err
	}
	c.Meter = load.NewMeter(c.Env, ownCPU)
	c.Client, err = objects.New(kube.LoadConfig(c.Cluster), objects.Options{
		BeforeRemovingKind: r.prove,
		RunID:              r.label,
		Lax:                !r.plan.Strict,
		Register:           r.register(c),
		Wrote:              c.Wrote,
		Warn:               func(text string) { r.Warnf("%s", text) },
	})
	return err
}

// recordIfCreated lets clean-up know a process's object, even if the object's field managers do not show who made it.
func (r *run) recordIfCreated(c *cluster, request processes.Request) {
	created := request.Verb == "create" || request.Code == http.StatusCreated // a server-side apply is a patch
	if created && request.Taken && request.DoesWork() && request.Resource == request.Base() {
		r.ledger.RecordProcessObject(c.Name, request.UID)
	}
}

// checkAbilities refuses, before anything is touched, what the clusters turn out not to be able to do.
func (r *run) checkAbilities() error {
	first := r.clusters[0].Cluster.Info()
	if slices.Contains(r.plan.Requires, plan.RealNodes) && first.Nodes <= first.SimulatedNodes {
		return fmt.Errorf("scenario %s requires real nodes, and cluster %s has none: use --cluster kind", r.plan.Name, r.clusters[0].Name)
	}
	if err := r.options.checkWorkersReach(first.Provider); err != nil {
		return err
	}
	return r.plan.CheckProviders(func(i int) string { return r.clusters[i].Cluster.Info().Provider })
}

// superviseClusters ends the run if a cluster dies, until stop is called.
func (r *run) superviseClusters() (stop func()) {
	stopped := make(chan struct{})
	var watchers sync.WaitGroup
	for _, c := range r.clusters {
		supervised, ok := c.Cluster.(clusters.Supervised)
		if !ok {
			continue
		}
		watchers.Go(func() {
			select {
			case cause := <-supervised.Died():
				c.markDead()
				r.cutShort(fmt.Errorf("cluster %s died: %w", c.Name, cause))
			case <-stopped:
			}
		})
	}
	return func() {
		close(stopped)
		watchers.Wait()
	}
}
