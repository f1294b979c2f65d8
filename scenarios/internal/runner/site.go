package runner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"sync"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/kubeconfig"
	"github.com/plimsoll/plimsoll/framework/clusters/prometheus"
	"github.com/plimsoll/plimsoll/framework/clusters/provision"
	"github.com/plimsoll/plimsoll/framework/processes"
	"github.com/plimsoll/plimsoll/scenarios/internal/ledger"
	"github.com/plimsoll/plimsoll/scenarios/internal/load"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

// site is one cluster of the run, with all that the run holds on it.
type site struct {
	steps.Site
	// borrowed marks a cluster that the caller handed in, and will close.
	borrowed bool
	keptAs   string
	// kill ends Alive.
	kill context.CancelFunc
	// prometheus is nil unless the run started one for this cluster.
	prometheus *prometheus.Server
}

func (r *run) site(name string) *site {
	return r.sites[slices.IndexFunc(r.sites, func(s *site) bool { return s.Name == name })]
}

// placeOf returns a cluster's index in the scenario, or -1.
func placeOf(scenario *plan.Scenario, cluster string) int {
	return slices.IndexFunc(scenario.Clusters, func(spec clusters.Spec) bool { return spec.Name == cluster })
}

// handedIn returns the caller's own cluster for the scenario's i-th, or nil.
func (r *run) handedIn(i int) clusters.Cluster {
	if i == 0 && r.options.Cluster != nil {
		return r.options.Cluster
	}
	return r.options.Clusters[r.plan.Clusters[i].Name]
}

func (r *run) checkClusters() error {
	for _, name := range slices.Sorted(maps.Keys(r.options.Clusters)) {
		if placeOf(r.plan, name) < 0 {
			return fmt.Errorf("scenario %s has no cluster named %q", r.plan.Name, name)
		}
	}
	return nil
}

// openSites starts or reaches all clusters side by side. Those that it got are in r.sites even after an error.
func (r *run) openSites(ctx context.Context) error {
	if err := r.openHome(ctx); err != nil {
		return err
	}
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	var first error
	var once sync.Once
	sites := make([]*site, len(r.plan.Clusters))
	_ = steps.Each(r.plan.Clusters, func(i int, spec clusters.Spec) (err error) {
		if sites[i], err = r.openSite(ctx, spec, r.handedIn(i)); err != nil {
			once.Do(func() { first = fmt.Errorf("cluster %s: %w", spec.Name, err) })
			giveUp()
		}
		return nil
	})
	r.sites = slices.DeleteFunc(sites, func(s *site) bool { return s == nil })
	if first != nil {
		return first
	}
	for _, s := range r.sites {
		if err := r.connect(s); err != nil {
			return fmt.Errorf("cluster %s: %w", s.Name, err)
		}
	}
	return r.checkAbilities()
}

func (r *run) openSite(ctx context.Context, spec clusters.Spec, handedIn clusters.Cluster) (*site, error) {
	s := &site{Site: steps.Site{Name: spec.Name, Cluster: handedIn}, borrowed: handedIn != nil}
	s.Alive, s.kill = context.WithCancel(context.Background())
	spec.Kubeconfig = kubeconfig.Absolute(spec.Kubeconfig)
	if s.borrowed {
		spec = clusters.Spec{Name: spec.Name}
	} else {
		options := r.options.Provider
		options.KeepAs, options.Progress = "", func(line string) { r.Logf("%s", line) }
		if r.options.ReportDir != "" {
			options.LogDir = r.logDir(spec.Name)
		}
		if r.options.Keep && spec.Provider != clusters.Existing {
			s.keptAs = fmt.Sprintf("run-%s-%d", r.id[len(r.id)-6:], 1+placeOf(r.plan, spec.Name))
			options.KeepAs = s.keptAs
		}
		r.Statusf("getting cluster %s", spec.Name)
		// A run may be killed while its cluster is being made.
		err := r.ledger.AddCluster(ledger.Cluster{Spec: spec, Disposable: s.keptAs == "" && spec.Provider != clusters.Existing, KeptAs: s.keptAs})
		if err != nil {
			return nil, err
		}
		if s.Cluster, err = provision.Start(ctx, spec, options); err != nil {
			return nil, err
		}
	}
	s.Disposable = !s.borrowed && s.Cluster.Disposable()
	info := s.Cluster.Info()
	info.Name = s.Name
	r.record.cluster(info)
	return s, r.ledger.AddCluster(ledger.Cluster{Spec: spec, Server: s.Cluster.Config().Host, Disposable: s.Disposable, KeptAs: s.keptAs})
}

func (r *run) logDir(cluster string) string {
	return filepath.Join(r.options.ReportDir, "logs", steps.FileNameOf(cluster))
}

func (r *run) connect(s *site) (err error) {
	options := framework.EnvOptions{
		Name: s.Name, Cluster: s.Cluster, Beside: r.sites[0].Env,
		OutputDir: r.options.ReportDir, PrometheusURL: r.options.PrometheusURL,
		PrivateDir: r.ledger.Dir(), NamespacePrefix: r.plan.Namespace.Prefix,
		Processes: processes.NewSet(s.Cluster, processes.Options{
			Dir: r.plan.Dir, LogDir: r.options.ReportDir, PrivateDir: r.ledger.Dir(), Namespace: r.plan.Namespace.Prefix + "-1",
		}),
	}
	if err := r.startPrometheus(s, &options); err != nil {
		return err
	}
	if s.Env, err = framework.NewEnv(s.Cluster.Config(), options); err != nil {
		return err
	}
	s.Meter = load.NewMeter(s.Env, ownCPU)
	s.Client, err = objects.New(s.Cluster.Config(), objects.Options{
		BeforeRemovingKind: r.Prove,
		RunID:              r.id,
		Lax:                !r.plan.Strict,
		Register:           r.ledger.Register(s.Name, !s.Disposable),
		Wrote:              s.Wrote,
		Warn:               func(text string) { r.Warnf("%s", text) },
	})
	return err
}

// checkAbilities refuses, before anything is touched, what the clusters turn out not to be able to do.
func (r *run) checkAbilities() error {
	if info := r.sites[0].Cluster.Info(); slices.Contains(r.plan.Requires, "realNodes") && info.Nodes <= info.SimulatedNodes {
		return fmt.Errorf("scenario %s requires real nodes, and cluster %s has none: use --cluster kind", r.plan.Name, r.sites[0].Name)
	}
	if err := r.checkWorkersReach(r.sites[0].Cluster.Info().Provider); err != nil {
		return err
	}
	return checkProviders(r.plan, func(i int) string { return r.sites[i].Cluster.Info().Provider })
}

// CheckProviders refuses the steps that can be ruled out without reaching a cluster.
func CheckProviders(scenario *plan.Scenario) error {
	return checkProviders(scenario, func(i int) string { return provision.Foresee(scenario.Clusters[i]) })
}

// checkProviders refuses the steps that their clusters cannot take. providerOf takes a cluster's place in the scenario.
func checkProviders(scenario *plan.Scenario, providerOf func(int) string) error {
	var problems []error
	for _, step := range scenario.AllSteps() {
		if choosy, ok := step.Action.(steps.Choosy); ok {
			problems = append(problems, step.At.Wrap(choosy.Supported(providerOf(placeOf(scenario, step.Cluster)))))
		}
	}
	if failure := scenario.ChaosMonkey.NodeFailure; failure != nil {
		problems = append(problems, failure.At.Wrap(scenario.ChaosMonkey.Supported(providerOf(0))))
	}
	return errors.Join(problems...)
}

// watchSites ends the run if a cluster dies, until stop is called.
func (r *run) watchSites() (stop func()) {
	stopped := make(chan struct{})
	var watchers sync.WaitGroup
	for _, s := range r.sites {
		supervised, ok := s.Cluster.(clusters.Supervised)
		if !ok {
			continue
		}
		watchers.Go(func() {
			select {
			case cause := <-supervised.Died():
				s.kill()
				err := fmt.Errorf("cluster %s died: %w", s.Name, cause)
				r.Logf("%v", err)
				r.record.interrupted(err)
				r.abort(err)
			case <-stopped:
			}
		})
	}
	return func() {
		close(stopped)
		watchers.Wait()
	}
}
