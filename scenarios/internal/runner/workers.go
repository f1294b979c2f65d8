package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync/atomic"

	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/kubeconfig"
	"github.com/plimsoll/plimsoll/framework/clusters/provision"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/ledger"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
	"github.com/plimsoll/plimsoll/scenarios/internal/workers"
)

// workersClusterName is what the ledger calls the workers' own cluster. No scenario can use that name.
const workersClusterName = "(workers)"

// workerPool is the run's workers. The zero value has none.
type workerPool struct {
	// cluster is set if they run in a cluster of their own, which is none of the scenario's.
	cluster     *cluster
	coordinator *workers.Coordinator
	// lost is set once a worker has gone, and its share of the load with it.
	lost atomic.Bool
}

// Work is one of a run's workers, in its pod.
func Work(ctx context.Context, runID string) error {
	index, err := strconv.Atoi(os.Getenv("JOB_COMPLETION_INDEX"))
	if err != nil || !runIDForm.MatchString(runID) {
		return errors.New("a worker runs only in the Job that plimsoll run --workers makes")
	}
	config, err := rest.InClusterConfig()
	if err != nil {
		return err
	}
	return workers.Worker{RunID: runID, Index: index, Home: config, CPU: ownCPU}.Serve(ctx)
}

func ownCPU() float64 {
	seconds, _ := ownUsage()
	return seconds
}

func (o Options) checkWorkers(scenario *plan.Scenario) error {
	first := scenario.Clusters[0]
	isTheirs := func(step *plan.Step) bool { return step.Cluster == first.Name && steps.RunsOnWorkers(step.Action) }
	switch {
	case o.Workers == 0 && o.WorkerImage == "" && o.WorkerContext == "":
		return nil
	case o.Workers < 1 || o.Workers > workers.Max:
		return fmt.Errorf("--workers must be from 1 to %d", workers.Max)
	case o.WorkerImage == "":
		return errors.New("--workers needs --worker-image: make image builds one")
	case !slices.ContainsFunc(slices.Concat(scenario.Setup, scenario.Steps), isTheirs):
		return fmt.Errorf("--workers: scenario %s has no phases, requests or churn on cluster %s for them to send", scenario.Name, first.Name)
	}
	if _, err := workers.ImageName(o.WorkerImage); err != nil {
		return fmt.Errorf("--worker-image: %w", err)
	}
	if o.borrowed(scenario, 0) != nil {
		return nil
	}
	return o.checkWorkersReach(provision.Foresee(first))
}

// checkWorkersReach takes the provider of the cluster that gets the load.
func (o Options) checkWorkersReach(provider string) error {
	switch {
	case o.Workers > 0 && provider == clusters.Local:
		return errors.New("--workers: a local cluster runs no real pods, and none can reach it: use --cluster kind")
	case o.WorkerContext != "" && provider == clusters.Kind:
		return errors.New("--worker-context: no other cluster can reach a kind cluster, so let the workers run in it")
	}
	return nil
}

// openWorkersCluster comes before the other clusters, so that the clean-up after a kill stops the workers first.
func (r *run) openWorkersCluster(ctx context.Context) (err error) {
	if r.options.WorkerContext == "" {
		return nil
	}
	spec := clusters.Spec{
		Name:       workersClusterName,
		Provider:   clusters.Existing,
		Kubeconfig: kubeconfig.Absolute(r.plan.Clusters[0].Kubeconfig),
		Context:    r.options.WorkerContext,
	}
	reached, err := provision.Start(ctx, spec, r.options.Provider)
	if err != nil {
		return fmt.Errorf("--worker-context: %w", err)
	}
	r.plan.Redactor.AddConfig(reached.Config())
	c := newCluster(spec.Name)
	c.Cluster = reached
	r.workers.cluster = c
	c.Client, err = objects.New(reached.Config(), objects.Options{RunID: r.id, Register: r.ledger.Register(c.Name, true)})
	if err != nil {
		return err
	}
	return r.ledger.AddCluster(ledger.Cluster{Spec: spec, Server: reached.Config().Host})
}

// startWorkers reports whether the run has all the workers that it wants.
func (r *run) startWorkers(ctx context.Context) bool {
	if r.options.Workers == 0 {
		return true
	}
	r.Statusf("starting %d workers", r.options.Workers)
	coordinator, err := workers.New(r.workersOptions())
	if err == nil {
		r.workers.coordinator = coordinator
		r.clusters[0].Workers = coordinator
		err = coordinator.Start(ctx)
	}
	if err == nil {
		r.Logf("%d workers are running in namespace %s", r.options.Workers, workers.Namespace(r.id))
	} else if ctx.Err() == nil {
		found := reports.Finding{Verdict: reports.Inconclusive, Reason: "the workers could not start: " + err.Error()}
		r.reporter.addFinding(found)
		r.logFinding(found)
	}
	return err == nil
}

func (r *run) workersOptions() workers.Options {
	describe := func(c *cluster) workers.Cluster {
		return workers.Cluster{Name: c.Name, Cluster: c.Cluster, Register: r.ledger.Register(c.Name, !c.Disposable)}
	}
	target, home := r.clusters[0], r.clusters[0]
	if r.workers.cluster != nil {
		home = r.workers.cluster
	}
	return workers.Options{
		RunID:  r.id,
		Image:  r.options.WorkerImage,
		Count:  r.options.Workers,
		Target: describe(target),
		Home:   describe(home),
		Logf:   r.Logf,
		Lost: func(err error) {
			r.workers.lost.Store(true)
			r.cutShort(err)
		},
	}
}

// stopWorkers removes them even from a run that keeps its objects.
func (r *run) stopWorkers() {
	if r.workers.coordinator == nil {
		return
	}
	r.Statusf("removing the workers")
	limit := closeTimeout
	if r.clusters[0].dead() {
		limit = deadClusterTimeout
	}
	ctx, cancel := r.ending(limit)
	defer cancel()
	if err := r.workers.coordinator.Stop(ctx); err != nil {
		r.Warnf("the workers in namespace %s are left to the clean-up: %v", workers.Namespace(r.id), err)
	}
}
