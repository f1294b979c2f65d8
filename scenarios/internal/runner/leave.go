package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/provision"
	"github.com/plimsoll/plimsoll/internal/cachedir"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/ledger"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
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
func ledgerRoot(options clusters.Options) (string, error) {
	return cachedir.Path(options.CacheDir, "runs")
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

// leave lets go of every cluster, and removes what the run made.
func (r *run) leave() {
	r.measurements.releaseAll()
	// The last proofs take their time beside the clean-up.
	stopMeasuring := sync.OnceFunc(r.stopMeasuring)
	go stopMeasuring()
	wantLogs := r.options.ReportDir != "" && r.caller.Err() == nil && r.record.verdict() != reports.Pass
	_ = steps.Each(r.sites, func(_ int, s *site) error {
		if wantLogs {
			r.collectLogs(s)
		}
		r.sweepSite(s)
		stopMeasuring()
		r.stopProcesses(s)
		r.closeSite(s)
		return nil
	})
	stopMeasuring()
	if home := r.staff.home; home != nil {
		r.sweepSite(home)
		r.closeSite(home)
	}
	if err := os.RemoveAll(r.private); err != nil {
		r.Warnf("%v", err)
	}

	left := r.record.leftOver()
	for _, line := range left {
		r.Logf("left over: %s", line)
	}
	var err error
	if r.keptObjects() {
		r.Logf("the run's objects are kept; to remove them, name their cluster to: plimsoll cleanup %s", r.id)
	}
	if len(left) > 0 {
		r.Logf("to remove what this run left: plimsoll cleanup %s", r.id)
		err = r.ledger.Close()
	} else {
		err = r.ledger.Remove()
	}
	if err != nil {
		r.Logf("warning: %v", err)
	}
}

func (r *run) stopMeasuring() {
	ctx, release := steps.WithGrace(r.caller, hastyGather)
	defer release()
	r.Prove(ctx)
	for _, s := range r.sites {
		if s.Env != nil {
			r.record.trust(s.Env.Trust())
		}
	}
	for _, s := range r.sites {
		if s.Env != nil {
			s.Env.Close()
		}
		s.stopPrometheus()
	}
	r.closeRecording()
}

// keptObjects reports whether the run left objects, on purpose, in a cluster that it did not make.
func (r *run) keptObjects() bool {
	for _, s := range r.sites {
		made := s.keptAs != "" || s.Disposable
		if !made && len(r.ledger.Scopes(s.Name)) > 0 && (r.options.Keep || !r.plan.Namespace.Delete && r.plan.Namespace.Number > 0) {
			return true
		}
	}
	return false
}

func (r *run) collectLogs(s *site) {
	collector, ok := s.Cluster.(clusters.LogCollector)
	if !ok {
		return
	}
	r.Statusf("saving the logs of cluster %s", s.Name)
	ctx, cancel := r.Ending(logsTimeout)
	defer cancel()
	dir := r.logDir(s.Name)
	if err := collector.CollectLogs(ctx, dir); err != nil {
		r.Warnf("the logs of cluster %s could not be saved: %v", s.Name, err)
		return
	}
	r.Logf("the logs of cluster %s are in %s", s.Name, dir)
}

func (r *run) sweepSite(s *site) {
	scopes := r.ledger.Scopes(s.Name)
	if len(scopes) == 0 || s.Disposable || r.options.Keep {
		return
	}
	r.Statusf("cleaning up")
	options := sweepOptions(cmp.Or(r.options.CleanupTimeout, r.plan.Namespace.DeleteTimeout), func(line string) { r.Logf("%s", line) })
	if !r.plan.Namespace.Delete {
		options.Spare = r.plan.Namespace.Names()
	}
	options.Lost = r.beyondReach(s)
	ctx, cancel := r.Ending(options.Timeout + defaultCleanupTimeout) // the deletions take time too
	defer cancel()
	for _, line := range sweep.Run(ctx, s.Client, scopes, options).Left {
		r.leftOver(s, line)
	}
}

// stopProcesses comes after the sweep, during which an operator has finalizers to remove.
func (r *run) stopProcesses(s *site) {
	if s.Env == nil {
		return
	}
	ctx, cancel := r.Ending(closeTimeout)
	defer cancel()
	if err := s.Processes().Close(ctx); err != nil && !s.Disposable {
		r.leftOver(s, err.Error())
	}
}

// beyondReach spares clean-up its patience with a cluster that has died, unless the program that died left the API working.
func (r *run) beyondReach(s *site) error {
	if s.Alive.Err() == nil {
		return nil
	}
	ctx, cancel := r.Ending(signOfLife)
	defer cancel()
	_, err := s.Client.Get(ctx, objects.Namespaces, "", metav1.NamespaceDefault)
	if errors.Is(err, objects.ErrNoAnswer) || err != nil && ctx.Err() != nil {
		return steps.ErrClusterDied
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
		line = fmt.Sprintf("on %s, %s", s.Name, line)
	}
	r.record.trust(reports.Trust{LeftOver: []string{line}})
}

// announceKept says how to reach a kept cluster. Its kubeconfig stays out of the report's folder, which CI tends to publish.
func (r *run) announceKept(s *site) {
	if path, err := provision.SaveKubeconfig(s.Cluster, s.keptAs, r.options.Provider); err != nil {
		r.Warnf("the kubeconfig of cluster %s could not be written: %v", s.Name, err)
	} else {
		r.Logf("cluster %s is kept; reach it with: export KUBECONFIG=%s", s.Name, path)
	}
	r.Logf("delete it with: plimsoll cluster down --name %s", s.keptAs)
}

func (r *run) closeSite(s *site) {
	if s.Client != nil {
		s.Client.Close()
	}
	s.kill()
	if s.borrowed {
		return
	}
	if s.keptAs != "" {
		r.announceKept(s)
	}
	r.Statusf("closing cluster %s", s.Name)
	// Not even an interruption may leave a cluster running.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.caller), closeTimeout)
	defer cancel()
	if err := s.Cluster.Close(ctx); err != nil {
		r.leftOver(s, fmt.Sprintf("cluster %s: %v", s.Name, err))
	}
}
