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

// homeName is what the ledger calls the workers' own cluster. No scenario can.
const homeName = "(workers)"

// staff is the run's workers. The zero value has none.
type staff struct {
	// home is set if they run in a cluster of their own, which is none of the run's sites.
	home *site
	crew *workers.Crew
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

func (r *run) checkWorkers() error {
	o, first := r.options, r.plan.Clusters[0]
	dealt := func(step *plan.Step) bool { return step.Cluster == first.Name && steps.Dealt(step.Action) }
	switch {
	case o.Workers == 0 && o.WorkerImage+o.WorkerContext == "":
		return nil
	case o.Workers < 1 || o.Workers > workers.Max:
		return fmt.Errorf("--workers must be from 1 to %d", workers.Max)
	case o.WorkerImage == "":
		return errors.New("--workers needs --worker-image: make image builds one")
	case !slices.ContainsFunc(slices.Concat(r.plan.Setup, r.plan.Steps), dealt):
		return fmt.Errorf("--workers: scenario %s has no phases, requests or churn on cluster %s for them to send", r.plan.Name, first.Name)
	}
	if _, err := workers.NameOf(o.WorkerImage); err != nil {
		return fmt.Errorf("--worker-image: %w", err)
	}
	if r.handedIn(0) != nil {
		return nil
	}
	return r.checkWorkersReach(provision.Foresee(first))
}

// checkWorkersReach takes the provider of the cluster that gets the load.
func (r *run) checkWorkersReach(provider string) error {
	switch {
	case r.options.Workers > 0 && provider == clusters.Local:
		return errors.New("--workers: a local cluster runs no real pods, and none can reach it: use --cluster kind")
	case r.options.WorkerContext != "" && provider == clusters.Kind:
		return errors.New("--worker-context: no other cluster can reach a kind cluster, so let the workers run in it")
	}
	return nil
}

// openHome comes before the other clusters, so that the clean-up after a kill comes to the workers first.
func (r *run) openHome(ctx context.Context) (err error) {
	if r.options.WorkerContext == "" {
		return nil
	}
	spec := clusters.Spec{Name: homeName, Provider: clusters.Existing, Kubeconfig: kubeconfig.Absolute(r.plan.Clusters[0].Kubeconfig), Context: r.options.WorkerContext}
	home := &site{Site: steps.Site{Name: homeName}}
	if home.Cluster, err = provision.Start(ctx, spec, r.options.Provider); err != nil {
		return fmt.Errorf("--worker-context: %w", err)
	}
	home.Alive, home.kill = context.WithCancel(context.Background())
	r.staff.home = home
	if home.Client, err = objects.New(home.Cluster.Config(), objects.Options{RunID: r.id, Register: r.ledger.Register(homeName, true)}); err != nil {
		return err
	}
	return r.ledger.AddCluster(ledger.Cluster{Spec: spec, Server: home.Cluster.Config().Host})
}

// hireWorkers reports whether the run has all the workers that it wants.
func (r *run) hireWorkers(ctx context.Context) bool {
	if r.options.Workers == 0 {
		return true
	}
	r.Statusf("starting %d workers", r.options.Workers)
	ground := func(s *site) workers.Ground {
		return workers.Ground{Name: s.Name, Cluster: s.Cluster, Register: r.ledger.Register(s.Name, !s.Disposable)}
	}
	options := workers.Options{
		RunID: r.id, Image: r.options.WorkerImage, Count: r.options.Workers, Target: ground(r.sites[0]), Home: ground(r.sites[0]), Logf: r.Logf,
		Lost: func(err error) {
			r.staff.lost.Store(true)
			r.Logf("%v", err)
			r.record.interrupted(err)
			r.abort(err)
		},
	}
	if r.staff.home != nil {
		options.Home = ground(r.staff.home)
	}
	crew, err := workers.New(options)
	if err == nil {
		r.staff.crew, r.sites[0].Dealer = crew, crew
		err = crew.Hire(ctx)
	}
	if err == nil {
		r.Logf("%d workers are running in namespace %s", r.options.Workers, workers.Namespace(r.id))
	} else if ctx.Err() == nil {
		reason := "the workers could not start: " + err.Error()
		r.record.problem(reports.Inconclusive, reason)
		r.Logf("%s  %s", reports.Inconclusive, reason)
	}
	return err == nil
}

// dismissWorkers removes them even from a run that keeps its objects.
func (r *run) dismissWorkers() {
	if r.staff.crew == nil {
		return
	}
	r.Statusf("removing the workers")
	limit := closeTimeout
	if r.sites[0].Alive.Err() != nil {
		limit = signOfLife
	}
	ctx, cancel := r.Ending(limit)
	defer cancel()
	if err := r.staff.crew.Dismiss(ctx); err != nil {
		r.Warnf("the workers in namespace %s are left to the clean-up: %v", workers.Namespace(r.id), err)
	}
}

// excuseLostLoad takes back a failure that is gathered after a worker was lost, as the missing load may be its cause.
func (r *run) excuseLostLoad(result *reports.Result) {
	if r.staff.lost.Load() && result.Verdict == reports.Fail {
		result.Verdict, result.Reason, result.Checks = reports.Inconclusive, "with a worker lost, this may not be the cluster's doing: "+result.Reason, nil
		result.Entry = 0 // the journal does not tell of the loss, so a replay must keep this result
	}
}
