package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/internal/cachedir"
	"github.com/plimsoll/plimsoll/internal/provision"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/ledger"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/sweep"
)

const (
	defaultCleanupTimeout = 10 * time.Minute
	// stuckAfter ends a wait on finalizers that make no progress, unless the user chose a limit.
	stuckAfter = time.Minute
	// signOfLife is how long a cluster that has died gets to show that its API still answers.
	signOfLife = 3 * time.Second
)

// ledgerRoot is the folder that holds the runs' ledgers.
func ledgerRoot(options clusters.Options) (string, error) { return cachedir.Path(options, "runs") }

// openLedger does without a file where there is nowhere to keep one, as in a pod with a read-only file system.
func (r *run) openLedger() {
	identity := ledger.Run{ID: r.id, Scenario: r.plan.Name, Started: time.Now(), FirstCluster: r.plan.Clusters[0].Name}
	root, err := ledgerRoot(r.options.Provider)
	if err == nil {
		r.ledger, err = ledger.Create(root, identity)
	}
	if err != nil {
		r.ledger = ledger.InMemory(identity)
		r.logf("no record of this run is kept (%v): if it is killed, cleanup can remove its objects but not undo its faults", err)
	}
}

// leave lets go of every cluster, and removes what the run made.
func (r *run) leave() {
	for _, s := range r.sites {
		if s.env != nil {
			r.record.trust(s.env.Trust())
		}
	}
	for _, s := range r.sites {
		if s.fleet != nil {
			s.fleet.Close()
		}
		if s.env != nil {
			s.env.Close()
		}
	}
	wantLogs := r.options.ReportDir != "" && r.caller.Err() == nil && r.record.verdict() != reports.Pass
	_ = each(r.sites, func(_ int, s *site) error {
		if wantLogs {
			r.collectLogs(s)
		}
		r.sweepSite(s)
		r.closeSite(s)
		return nil
	})
	r.commands.removeKubeconfigs()

	left := r.record.leftOver()
	for _, line := range left {
		r.logf("left over: %s", line)
	}
	var err error
	if r.keptObjects() {
		r.logf("the run's objects are kept; to remove them, name their cluster to: plimsoll cleanup %s", r.id)
	}
	if len(left) > 0 {
		r.logf("to remove what this run left: plimsoll cleanup %s", r.id)
		err = r.ledger.Close()
	} else {
		err = r.ledger.Remove()
	}
	if err != nil {
		r.logf("warning: %v", err)
	}
}

// keptObjects reports whether the run left objects, on purpose, in a cluster that it did not make.
func (r *run) keptObjects() bool {
	for _, s := range r.sites {
		made := s.keptAs != "" || s.disposable()
		if !made && len(r.ledger.Scopes(s.name)) > 0 && (r.options.Keep || !r.plan.Namespace.Delete && r.plan.Namespace.Number > 0) {
			return true
		}
	}
	return false
}

func (r *run) collectLogs(s *site) {
	collector, ok := s.cluster.(clusters.LogCollector)
	if !ok {
		return
	}
	r.statusf("saving the logs of cluster %s", s.name)
	ctx, cancel := r.fresh(logsTimeout)
	defer cancel()
	dir := filepath.Join(r.options.ReportDir, "logs", fileNameOf(s.name))
	if err := collector.CollectLogs(ctx, dir); err != nil {
		r.warnf("the logs of cluster %s could not be saved: %v", s.name, err)
		return
	}
	r.logf("the logs of cluster %s are in %s", s.name, dir)
}

func (r *run) sweepSite(s *site) {
	scopes := r.ledger.Scopes(s.name)
	if len(scopes) == 0 || s.disposable() || r.options.Keep {
		return
	}
	r.statusf("cleaning up")
	options := sweepOptions(cmp.Or(r.options.CleanupTimeout, r.plan.Namespace.DeleteTimeout), func(line string) { r.logf("%s", line) })
	if !r.plan.Namespace.Delete {
		options.Spare = r.plan.Namespace.Names()
	}
	options.Lost = r.beyondReach(s)
	ctx, cancel := r.fresh(options.Timeout + defaultCleanupTimeout) // the deletions take time too
	defer cancel()
	for _, line := range sweep.Run(ctx, s.client, scopes, options).Left {
		r.leftOver(s, line)
	}
}

// beyondReach spares clean-up its patience with a cluster that has died, unless the program that died left the API working.
func (r *run) beyondReach(s *site) error {
	if s.alive.Err() == nil {
		return nil
	}
	ctx, cancel := r.fresh(signOfLife)
	defer cancel()
	_, err := s.client.Get(ctx, objects.Namespaces, "", metav1.NamespaceDefault)
	if errors.Is(err, objects.ErrNoAnswer) || err != nil && ctx.Err() != nil {
		return errClusterDied
	}
	return nil
}

func sweepOptions(timeout time.Duration, progress func(string)) sweep.Options {
	options := sweep.Options{Timeout: cmp.Or(timeout, defaultCleanupTimeout), Progress: progress}
	if options.Timeout == defaultCleanupTimeout {
		options.StuckAfter = stuckAfter
	}
	return options
}

func (r *run) leftOver(s *site, line string) {
	if len(r.plan.Clusters) > 1 {
		line = fmt.Sprintf("on %s, %s", s.name, line)
	}
	r.record.trust(reports.Trust{LeftOver: []string{line}})
}

// announceKept says how to reach a kept cluster. Its kubeconfig stays out of the report's folder, which CI tends to publish.
func (r *run) announceKept(s *site) {
	if path, err := provision.SaveKubeconfig(s.cluster, s.keptAs, r.options.Provider); err != nil {
		r.warnf("the kubeconfig of cluster %s could not be written: %v", s.name, err)
	} else {
		r.logf("cluster %s is kept; reach it with: export KUBECONFIG=%s", s.name, path)
	}
	r.logf("delete it with: plimsoll cluster down --name %s", s.keptAs)
}

func (r *run) closeSite(s *site) {
	if s.client != nil {
		s.client.Close()
	}
	s.kill()
	if s.borrowed {
		return
	}
	if s.keptAs != "" {
		r.announceKept(s)
	}
	r.statusf("closing cluster %s", s.name)
	// Not even an interruption may leave a cluster running.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.caller), closeTimeout)
	defer cancel()
	if err := s.cluster.Close(ctx); err != nil {
		r.leftOver(s, fmt.Sprintf("cluster %s: %v", s.name, err))
	}
}
