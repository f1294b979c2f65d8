package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll/plimsoll/framework/clusters/provision"
	"github.com/plimsoll/plimsoll/internal/kube"
	"github.com/plimsoll/plimsoll/internal/times"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
	"github.com/plimsoll/plimsoll/scenarios/internal/sweep"
)

const (
	defaultCleanupTimeout = 10 * time.Minute
	// stuckAfter ends a wait on finalizers that make no progress, unless the user chose a limit.
	stuckAfter = time.Minute
	// reactionTime is how long processes get to see the last deletions, so that a crash in handling those is not missed.
	reactionTime = time.Second
	// deadClusterTimeout is how long a cluster that has died gets to show that its API still answers.
	deadClusterTimeout = 3 * time.Second
)

// close removes what the run made, and lets go of every cluster.
func (r *run) close() {
	r.measurer.closeAll()
	// The logs of a prepared cluster are those of all its trials.
	wantLogs := r.options.ReportDir != "" && r.prepared == nil && r.caller.Err() == nil && !r.reporter.onCourseToPass()
	// The last proofs take their time beside the clean-up.
	var measuring, closing sync.WaitGroup
	measuring.Go(r.stopMeasuring)
	for _, c := range r.clusters {
		closing.Go(func() {
			if wantLogs {
				r.saveLogs(c)
			}
			r.removeObjects(c)
			measuring.Wait()
			r.stopProcesses(c)
			r.closeCluster(c)
		})
	}
	closing.Wait()
	measuring.Wait()
	if c := r.workers.cluster; c != nil {
		r.removeObjects(c)
		r.closeCluster(c)
	}
	if err := os.RemoveAll(r.privateDir); err != nil {
		r.Warnf("%v", err)
	}
	r.closeLedger()
}

func (r *run) stopMeasuring() {
	ctx, release := steps.WithGrace(r.caller, briefGatherTimeout)
	defer release()
	r.prove(ctx)
	for _, c := range r.clusters {
		if c.Env != nil {
			r.reporter.addTrust(c.Env.Trust())
		}
	}
	for _, c := range r.clusters {
		if c.Env != nil {
			c.Env.Close()
		}
		if c.prometheus != nil {
			c.prometheus.Close()
		}
	}
	// Reading the recording back and rendering the report would otherwise come on top of the measurements' memory.
	if r.preparer == nil { // it would slow the trials that run beside this one
		debug.FreeOSMemory()
	}
	r.closeRecording()
}

func (r *run) removeObjects(c *cluster) {
	scopes := r.ledger.Scopes(c.Name)
	if len(scopes) == 0 || c.Disposable || r.options.Keep {
		return
	}
	r.Statusf("cleaning up")
	options := sweepOptions(cmp.Or(r.options.CleanupTimeout, r.plan.Namespace.DeleteTimeout), r.logLine)
	if !r.plan.Namespace.Delete {
		options.Spare = r.plan.Namespace.Names()
	}
	if c.dead() && !r.stillAnswers(c) {
		options.Lost = steps.ErrClusterDied
	}
	ctx, cancel := r.ending(options.Timeout + defaultCleanupTimeout) // the deletions take time too
	defer cancel()
	for _, line := range sweep.Run(ctx, c.Client, scopes, options).Left {
		r.leftOver(c, line)
	}
	if c.Env != nil && len(c.Processes().Names()) > 0 {
		times.Sleep(r.caller, reactionTime)
	}
}

// stillAnswers reports whether the program that died has left the cluster's API working.
func (r *run) stillAnswers(c *cluster) bool {
	ctx, cancel := r.ending(deadClusterTimeout)
	defer cancel()
	_, err := c.Client.Get(ctx, objects.Namespaces, "", metav1.NamespaceDefault)
	timedOut := err != nil && ctx.Err() != nil
	return !timedOut && !errors.Is(err, kube.ErrNoAnswer)
}

func sweepOptions(timeout time.Duration, progress func(string)) sweep.Options {
	options := sweep.Options{Timeout: cmp.Or(timeout, defaultCleanupTimeout), Progress: progress}
	if options.Timeout == defaultCleanupTimeout {
		options.StuckAfter = stuckAfter
	}
	return options
}

// stopProcesses comes after the objects are removed, as an operator may have finalizers on them.
func (r *run) stopProcesses(c *cluster) {
	if c.Env == nil {
		return
	}
	ctx, cancel := r.ending(closeTimeout)
	defer cancel()
	if err := c.Processes().Close(ctx); err != nil && !c.Disposable {
		r.leftOver(c, err.Error())
	}
}

func (r *run) closeCluster(c *cluster) {
	if c.Client != nil {
		c.Client.Close()
	}
	c.markDead()
	if c.borrowed {
		return
	}
	if c.Kept {
		r.announceKept(c)
	}
	r.Statusf("closing cluster %s", c.Name)
	// Not even an interruption may leave a cluster running.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.caller), closeTimeout)
	defer cancel()
	if err := c.Cluster.Close(ctx); err != nil {
		r.leftOver(c, fmt.Sprintf("cluster %s: %v", c.Name, err))
	}
}

// announceKept says how to reach a kept cluster. Its kubeconfig stays out of the report's folder, which CI tends to publish.
func (r *run) announceKept(c *cluster) {
	path, err := provision.SaveKubeconfig(c.Cluster, c.keptAs, r.options.Provider)
	if err != nil {
		r.Warnf("the kubeconfig of cluster %s could not be written: %v", c.Name, err)
	} else {
		r.Logf("cluster %s is kept; reach it with: export KUBECONFIG=%s", c.Name, path)
	}
	r.Logf("delete it with: plimsoll cluster down --name %s", c.keptAs)
}

// closeLedger keeps the ledger only if the cleanup command has something to do with it.
func (r *run) closeLedger() {
	left := r.reporter.leftOvers()
	for _, line := range left {
		r.Logf("left over: %s", line)
	}
	if r.keptObjects() {
		r.Logf("the run's objects are kept; to remove them, name their cluster to: plimsoll cleanup %s", r.id)
	}
	var err error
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

// keptObjects reports whether the run left objects, on purpose, in a cluster that it did not make.
func (r *run) keptObjects() bool {
	keepsNamespaces := !r.plan.Namespace.Delete && r.plan.Namespace.Number > 0
	if !r.options.Keep && !keepsNamespaces {
		return false
	}
	for _, c := range r.clusters {
		if !c.Kept && !c.Disposable && len(r.ledger.Scopes(c.Name)) > 0 {
			return true
		}
	}
	return false
}
